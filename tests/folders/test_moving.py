import fcntl
import os

import pytest

from spamwatch.errors import SpamwatchError
from spamwatch.folders import files, moving
from spamwatch.folders.folder import Folder, OpenFolder, Role


def opened(path):
    return OpenFolder(Folder("f", Role.HAM, str(path)))


@pytest.mark.parametrize("linux", [True, False])
def test_a_move_never_overwrites(tmp_path, monkeypatch, linux):
    if not linux:
        monkeypatch.setattr(moving, "_renameat2", None)
    (tmp_path / "a").write_text("a")
    (tmp_path / "b").write_text("b")
    with opened(tmp_path) as folder:
        with pytest.raises(FileExistsError):
            moving.move(folder, "a", folder, "b", local=True)
        moving.move(folder, "a", folder, "c", local=True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"b": "b", "c": "a"}


def test_a_move_to_another_file_system_keeps_bytes_and_time(tmp_path, elsewhere):
    (tmp_path / "a").write_text("mail")
    os.utime(tmp_path / "a", (5, 5))
    with opened(tmp_path) as source, opened(elsewhere) as target:
        moving.move(source, "a", target, "a", local=True)
    assert not os.listdir(tmp_path)
    assert [(p.name, p.read_text(), p.stat().st_mtime) for p in elsewhere.iterdir()] == [("a", "mail", 5)]


def test_no_copy_is_made_where_a_late_write_cannot_be_ruled_out(tmp_path, elsewhere):
    (tmp_path / "a").write_text("mail")
    with opened(tmp_path) as source, opened(elsewhere) as target, pytest.raises(SpamwatchError, match="late write"):
        moving.move(source, "a", target, "a", local=False)
    assert (os.listdir(tmp_path), os.listdir(elsewhere)) == (["a"], [])


@pytest.mark.parametrize(("copy", "left"), [("mail", ["b"]), ("else", ["a", "b"])])
def test_after_a_crash_only_a_true_copy_replaces_its_source(tmp_path, copy, left):
    for name, text in (("a", "mail"), ("b", copy)):
        (tmp_path / name).write_text(text)
        os.utime(tmp_path / name, (5, 5))
    with opened(tmp_path) as folder:
        moving.finish_copy(folder, "a", folder, "b")
    assert sorted(os.listdir(tmp_path)) == left


def test_without_leases_a_file_must_settle(tmp_path, monkeypatch):
    monkeypatch.delattr(fcntl, "F_SETSIG", raising=False)
    (tmp_path / "a").write_text("mail")
    with opened(tmp_path) as folder:
        assert files.read_file(folder, "a", 99, local=True) == files.UNSETTLED
        monkeypatch.setattr(files, "SETTLE_SECONDS", 0)
        assert files.read_file(folder, "a", 99, local=True)[0] == b"mail"
