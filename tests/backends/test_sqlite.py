from pathlib import Path

import pytest

from scrapy_frontiers.backends.sqlite import database, file_systems
from scrapy_frontiers.errors import StoreError
from tests.driving import open_sqlite

pytestmark = pytest.mark.once


@pytest.mark.parametrize(
    ("path", "kind"),
    [(r"\\server\share\job", "a UNC path"), (r"\\?\C:\job", None), (r"C:\job", None)],
)
def test_a_unc_path_is_on_a_network(path, kind):
    assert file_systems.network_file_system(Path(path)) == kind


def test_a_network_file_system_is_named_as_the_cause(tmp_path, monkeypatch, caplog):
    (mounts := tmp_path / "mounts").write_text(
        f"/dev/a / ext4 rw\nnas:/x {tmp_path}/my\\040nas nfs4 rw\n"
    )
    monkeypatch.setattr(file_systems, "_MOUNTS", mounts)
    open_sqlite(tmp_path / "local").close()
    assert not caplog.text
    open_sqlite(job := tmp_path / "my nas" / "job").close()
    assert "network file system (nfs4)" in caplog.text
    (job / f"{database.FILE_NAME}-wal").mkdir()  # so that SQLite cannot have its log
    with pytest.raises(StoreError, match=r"network file system \(nfs4\).*WAL"):
        open_sqlite(job)
