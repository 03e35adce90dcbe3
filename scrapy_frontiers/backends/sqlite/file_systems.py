"""Tell whether a folder is on a network file system."""

from __future__ import annotations

import re
from pathlib import Path, PureWindowsPath

_MOUNTS = Path("/proc/self/mounts")
_NETWORK = re.compile(
    r"nfs\d?|cifs|smb\w*|9p|afs|ceph|lustre|(fuse\.)?(glusterfs|sshfs|s3fs|gcsfuse)"
)


def network_file_system(folder: Path) -> str | None:
    """Its kind, where that can be told: from a UNC path, or from Linux's table of mounts."""
    if re.fullmatch(r"\\\\(?![?.]\\\w:).+", PureWindowsPath(folder).drive):
        return "a UNC path"
    if not _MOUNTS.exists():
        return None
    lines = (line.split() for line in _MOUNTS.read_text(errors="replace").splitlines())
    kinds = {Path(place.replace("\\040", " ")): kind for _, place, kind, *_ in lines}
    path = folder.resolve()
    kind = next((kinds[place] for place in (path, *path.parents) if place in kinds), "")
    return kind if _NETWORK.fullmatch(kind) else None
