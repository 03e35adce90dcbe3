#!/bin/sh
# Puts redis-server, valkey-server and kvrocks in .venv/servers, unless they are on the path. Needs
# no root.
set -eu
cd "$(dirname "$0")/.."
servers=$PWD/.venv/servers
mkdir -p "$servers"

# The tests use options and samples of Redis 7.
is_usable() {
    "$1" --version 2>/dev/null | grep -Eq ' v=([7-9]|[1-9][0-9])\.|^kvrocks version'
}

from_conda() {
    for conda in micromamba mamba conda; do
        command -v "$conda" >/dev/null &&
            "$conda" create --yes --quiet --prefix "$folder/conda" \
                --override-channels --channel conda-forge "$program" &&
            ln -s "$program.files/conda/bin/$program" "$servers/$program" &&
            return
    done
    return 1
}

# With package lists of its own, since the system's may be missing or out of date.
own_apt() {
    apt-get --quiet -o Dir::State::Lists="$folder/lists" -o Dir::Cache="$folder/cache" "$@"
}

from_debian() (
    command -v apt-get >/dev/null &&
        mkdir -p "$folder/lists/partial" "$folder/cache/archives/partial" &&
        cd "$folder" &&
        own_apt update &&
        plan=$(own_apt install --simulate --reinstall --no-install-recommends "$program" "$tools") &&
        own_apt download $(echo "$plan" | awk '$1 == "Inst" { print $2 }') || exit
    for package in *.deb; do
        dpkg -x "$package" debian || exit
    done
    rm -rf lists cache ./*.deb
    cat >"$servers/$program" <<'END'
#!/bin/sh
for libraries in "$0".files/debian/usr/lib/*-linux-* "$0".files/debian/lib/*-linux-*; do
    export LD_LIBRARY_PATH="$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done
exec "$0.files/debian/usr/bin/${0##*/}" "$@"
END
    chmod +x "$servers/$program"
)

provide() {
    program=$1 tools=${1%-server}-tools folder=$servers/$1.files
    if is_usable "$program"; then
        rm -f "$servers/$program" # or the tests would prefer it
        return
    fi
    is_usable "$servers/$program" && return
    echo "Installing $program in .venv/servers"
    for source in from_conda from_debian; do
        rm -rf "$folder" "${servers:?}/$program"
        "$source" >>"$servers/$program.log" 2>&1 && is_usable "$servers/$program" && return
    done
    rm -rf "$folder" "${servers:?}/$program"
    echo "Neither conda-forge nor apt-get gave a recent $program: see .venv/servers/$program.log." >&2
    echo "Put $program or micromamba on the path, and run this again." >&2
    return 1
}

provide redis-server
for optional in valkey-server kvrocks; do
    if ! provide "$optional"; then
        [ -z "${REQUIRE_SERVERS:-}" ] || exit 1
        echo "The tests that need $optional will be skipped." >&2
    fi
done
