import fcntl
import os

import pytest

from spamwatch.errors import SpamwatchError
from spamwatch.stores.disk import files, rename
from spamwatch.stores.disk.directory import Directory, OpenDirectory


def opened(path):
    return OpenDirectory(Directory(str(path)))


@pytest.mark.parametrize("linux", [True, False])
def test_a_move_never_overwrites(tmp_path, monkeypatch, linux):
    if not linux:
        monkeypatch.setattr(rename, "_renameat2", None)
    (tmp_path / "a").write_text("a")
    (tmp_path / "b").write_text("b")
    with opened(tmp_path) as folder:
        with pytest.raises(rename.TakenError):
            rename.move(folder, "a", folder, "b", leases=True, is_whole=False)
        rename.move(folder, "a", folder, "c", leases=True, is_whole=False)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"b": "b", "c": "a"}


def test_a_move_to_another_file_system_keeps_bytes_and_time(tmp_path, elsewhere):
    (tmp_path / "a").write_text("mail")
    os.utime(tmp_path / "a", (5, 5))
    with opened(tmp_path) as source, opened(elsewhere) as target:
        rename.move(source, "a", target, "a", leases=True, is_whole=False)
    assert not os.listdir(tmp_path)
    assert [(p.name, p.read_text(), p.stat().st_mtime) for p in elsewhere.iterdir()] == [("a", "mail", 5)]


def test_no_copy_is_made_where_a_late_write_cannot_be_ruled_out(tmp_path, elsewhere):
    (tmp_path / "a").write_text("mail")
    with opened(tmp_path) as source, opened(elsewhere) as target, pytest.raises(SpamwatchError, match="late write"):
        rename.move(source, "a", target, "a", leases=False, is_whole=False)
    assert (os.listdir(tmp_path), os.listdir(elsewhere)) == (["a"], [])


@pytest.mark.parametrize(("copy", "left"), [("mail", ["b"]), ("else", ["a", "b"])])
def test_after_a_crash_only_a_true_copy_replaces_its_source(tmp_path, copy, left):
    for name, text in (("a", "mail"), ("b", copy)):
        (tmp_path / name).write_text(text)
        os.utime(tmp_path / name, (5, 5))
    with opened(tmp_path) as folder:
        rename.finish_copy(folder, "a", folder, "b")
    assert sorted(os.listdir(tmp_path)) == left


def test_without_leases_a_file_must_settle(tmp_path, monkeypatch):
    monkeypatch.delattr(fcntl, "F_SETSIG", raising=False)
    (tmp_path / "a").write_text("mail")
    with opened(tmp_path) as folder:
        assert files.read_file(folder, "a", leases=True, arrives_whole=False) == files.UNSETTLED
        monkeypatch.setattr(files, "SETTLE_SECONDS", 0)
        assert files.read_file(folder, "a", leases=True, arrives_whole=False)[0] == b"mail"


def test_a_lease_that_nfs_refuses_is_no_sign_of_a_writer(tmp_path, monkeypatch):
    device = tmp_path.stat().st_dev
    (tmp_path / "mounts").write_text(f"36 25 {os.major(device)}:{os.minor(device)} / /mail rw - nfs4 host:/mail rw\n")
    monkeypatch.setattr(files, "SETTLE_SECONDS", 0)
    with opened(tmp_path) as folder, (tmp_path / "a").open("w") as writer:  # which makes the kernel refuse a lease
        print("mail", file=writer, flush=True)
        assert files.read_file(folder, "a", leases=True, arrives_whole=True) == files.STILL_OPEN
        monkeypatch.setattr(files, "MOUNTS", tmp_path / "mounts")
        monkeypatch.setattr(files, "is_remote", files.is_remote.__wrapped__)
        assert files.read_file(folder, "a", leases=True, arrives_whole=True)[0] == b"mail\n"


def test_a_file_that_is_written_to_while_it_is_copied_stays(tmp_path, elsewhere, monkeypatch):
    (tmp_path / "a").write_text("mail")
    monkeypatch.setattr(os, "fsync", lambda _: (tmp_path / "a").write_text("mail, and more"))
    with opened(tmp_path) as source, opened(elsewhere) as target, pytest.raises(SpamwatchError, match="changed"):
        rename.move(source, "a", target, "a", leases=True, is_whole=False)
    assert (os.listdir(tmp_path), os.listdir(elsewhere)) == (["a"], [])


def test_a_copy_and_its_folder_are_on_disk_before_the_original_goes(tmp_path, elsewhere, monkeypatch):
    (tmp_path / "a").write_text("mail")
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_ino, (tmp_path / "a").exists())))
    with opened(tmp_path) as source, opened(elsewhere) as target:
        rename.move(source, "a", target, "a", leases=True, is_whole=False)
    assert synced == [((elsewhere / "a").stat().st_ino, True), (elsewhere.stat().st_ino, True)]


def test_a_file_that_becomes_a_symlink_at_the_last_moment_is_not_read(tmp_path, monkeypatch):
    (tmp_path / "secret").write_text("another user's mail")
    (tmp_path / "a").symlink_to("secret")
    monkeypatch.setattr(OpenDirectory, "status", lambda *_: (tmp_path / "secret").stat())
    with opened(tmp_path) as folder, pytest.raises(OSError, match="symbolic links"):
        files.read_file(folder, "a", leases=True, arrives_whole=True)


def test_a_folder_that_is_a_symlink_is_not_entered(tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/secret").touch()
    (tmp_path / "new").symlink_to("theirs")
    with opened(tmp_path) as folder:
        assert folder.listing("new") == []
