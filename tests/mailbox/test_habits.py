"""What clients, servers and people do to a Maildir, none of which may teach the wrong thing.

Each test runs with `run --once` in this process, and beside the real daemon.
"""

import bz2
import gzip
import os
import random
import shutil
import signal
from compression import zstd

import pytest
from support import deliver, fill_maildir, letter, link, mail_in, make_maildir, move

from spamwatch.daemon.once import file_once
from spamwatch.mailbox.report.status import status_of
from spamwatch.mailbox.startup import initialise


class Box:
    """A Maildir of 25 ham and 25 spam, and a filter that is asked to catch up with it."""

    def __init__(self, home, root, with_daemon):
        self.home, self.root, self.junk, self._with_daemon = home, root, root / ".Junk", with_daemon

    def start(self, maildir=None):
        initialise(self.home.config, {"maildir": str(maildir or self.root)})
        self.home.configure("block: blocked.example")
        self.once()
        if self._with_daemon:
            self.home.start()
        return self.learnt()

    def once(self):
        file_once(mailbox := self.home.mailbox())
        mailbox.close()

    def status(self):
        status = status_of(mailbox := self.home.mailbox())
        mailbox.close()
        return status

    def learnt(self):
        """Ham, spam and corrections, beyond the first mail, once everything so far has been dealt with."""
        if self._with_daemon:
            for _ in range(2):  # a turn takes 64 names of each folder, and the first one's may be half of a move
                marker = deliver(self.root, letter("spam", From="marker@blocked.example"))
                self.home.daemons[-1].wait_for(f"{marker.name} -> ")
                for path in self.root.glob(f".*/new/{marker.name}"):
                    path.unlink()
        else:
            self.once()
        status = self.status()
        return status["ham"] - 25, status["spam"] - 25, status["corrections"]

    def junked(self, count=1, **headers):
        names = [deliver(self.root, letter("spam", Received=f"by mx id {n}", **headers)).name for n in range(count)]
        self.learnt()
        return [self.junk / "new" / name for name in names]

    def fill(self, folder, ham=0, spam=0):
        for kind in ["ham"] * ham + ["spam"] * spam:
            deliver(make_maildir(self.root / folder), letter(kind), "cur", ":2,S")
        return self.root / folder


@pytest.fixture(params=["once", pytest.param("daemon", marks=pytest.mark.slow)])
def box(request, new_home, tmp_path):
    return Box(new_home(), fill_maildir(tmp_path / "mail/ann"), request.param == "daemon")


def test_folders_with_unknown_names_are_judged_by_their_mail(box):
    box.fill(".Työ", ham=20)
    box.fill(".Vanhat", spam=20)
    box.fill(".Roskakori", ham=12, spam=8)
    box.fill(".Kaikki", ham=5)
    for path in mail_in(box.root):
        link(path, box.root / ".Kaikki")
    assert box.start() == (20, 0, 0)
    roles = {folder["name"]: folder["role"] for folder in box.status()["folders"][1:]}
    assert roles == {"Junk": "junk", "Työ": "archive", "Vanhat": "unclear", "Roskakori": "unclear", "Kaikki": "ignore"}


def test_a_rescue_into_a_real_archive_counts_until_it_shows_itself_a_trash(box):
    work = box.fill(".Work", ham=20)
    box.start()
    unread, read, *others = box.junked(10)
    move(unread, work, flags="")
    assert box.learnt() == (20, 0, 0)
    move(read, work)
    assert box.learnt() == (21, 0, 1)
    for path in others + mail_in(box.junk / "cur")[:5]:
        move(path, work)
    assert box.learnt() == (20, 0, 0)


def test_a_rescue_that_the_user_has_filed_since_is_not_taken_back(box):
    work = box.fill(".Work", ham=20)
    box.start()
    first, *others = box.junked(7)
    rescued = move(first, work)
    box.learnt()
    move(rescued, box.root)
    box.learnt()
    for path in others:
        move(path, work)
    assert box.learnt() == (21, 0, 1)


def test_deleting_into_a_new_folder_teaches_nothing_but_a_way_back_does(box):
    box.start()
    deleted = [move(path, box.root / ".Poistetut") for path in mail_in(box.junk)[:3]]
    assert box.learnt() == (0, 0, 0)
    move(deleted[0], box.root)
    assert box.learnt() == (1, -1, 1)


@pytest.mark.parametrize("name", [".Last year", ".Archive.2026"])
def test_renaming_junk_teaches_nothing_even_if_the_server_makes_a_new_one(box, name):
    box.start()
    box.junked(3)
    box.junk.rename(box.root / name)
    make_maildir(box.junk)
    assert box.learnt() == (0, 0, 0)


def test_dragging_much_to_junk_teaches_all_of_it(box):
    box.start()
    paths = [deliver(box.root, letter("spam"), "cur", ":2,S") for _ in range(60)]
    box.learnt()
    for path in paths:
        move(path, box.junk)
    assert box.learnt() == (0, 60, 60)


def test_new_mail_that_a_mirror_holds_too_is_still_junked(box):
    box.start()
    raw = letter("spam", Received="by mx id 1")
    deliver(make_maildir(box.root / ".Alle Nachrichten"), raw, ending=",U=1")
    box.learnt()
    arrived = deliver(box.root, raw, ending=",U=1")
    assert box.learnt() == (0, 0, 0)
    assert not arrived.exists()


def resync(root):
    for number, path in enumerate([*mail_in(root), *mail_in(root / ".Junk")]):
        path.rename(path.parent.parent / f"cur/9.R{number}.again,U={number}:2,")


def copy_back(root):
    shutil.copytree(root, root.with_name("backup"), copy_function=shutil.copyfile)
    for name in ("cur", "new", ".Junk"):
        shutil.rmtree(root / name)
    shutil.copytree(root.with_name("backup"), root, dirs_exist_ok=True, copy_function=shutil.copyfile)


def replace_root(root):
    shutil.copytree(root, root.with_name("backup"), copy_function=shutil.copyfile)
    shutil.rmtree(root)
    root.with_name("backup").rename(root)


@pytest.mark.parametrize("upheaval", [resync, copy_back, replace_root])
def test_labels_and_rescues_outlast_their_files(box, upheaval):
    box.start()
    rescued = move(box.junked(5)[0], box.root, subfolder="new").read_bytes()
    assert box.learnt() == (1, 0, 1)
    upheaval(box.root)
    assert box.learnt() == (1, 0, 1)
    assert rescued in [path.read_bytes() for path in mail_in(box.root)]


def test_an_older_backup_neither_undoes_a_rescue_nor_waits_to(box, tmp_path):
    box.start()
    [junked] = box.junked()
    os.utime(junked, (5, 5))
    shutil.copytree(box.junk, tmp_path / "backup")
    rescued = move(junked, box.root)
    box.learnt()
    shutil.copy2(tmp_path / "backup/new" / junked.name, junked)
    assert box.learnt() == (1, 0, 1)
    rescued.unlink()
    assert box.learnt() == (1, 0, 1)


def test_new_mail_is_judged_after_all_the_old_was_deleted(box):
    box.start()
    for path in mail_in(box.root) + mail_in(box.junk):
        path.unlink()
    spam = deliver(box.root, letter("spam"), "cur", ":2,")
    assert (box.learnt(), spam.exists()) == ((0, 0, 0), False)


def test_what_other_programs_put_in_junk_or_have_read_is_left_and_is_no_label(box):
    box.start()
    paths = [
        deliver(box.junk, letter("ham")),
        deliver(box.junk, letter("ham", X_Rspamd_Spam="true"), "cur", ":2,S"),
        deliver(box.junk, letter("ham", Subject="[SPAM?] lunch"), "cur", ":2,S"),
        deliver(box.junk, letter("ham"), "cur", ",U=4:2,S"),
        *(deliver(box.root, letter("spam"), "cur", f":2,{flag}") for flag in "SRF"),
    ]
    assert box.learnt() == (0, 0, 0)
    assert all(path.exists() for path in paths)


def test_a_client_that_rebuilds_what_it_moves_still_rescues_it(box):
    box.start()
    [junked] = box.junked()
    raw = junked.read_bytes()
    junked.unlink()
    rebuilt = deliver(box.root, raw.replace(b"To: ", b'To: "Ann" ') + b"\n--\n", "cur", ":2,")
    assert (box.learnt(), rebuilt.exists()) == ((1, 0, 1), True)


def test_the_last_act_wins_over_a_filing_copy(box):
    make_maildir(box.root, ".Archive")
    box.start()
    path = mail_in(box.root)[0]
    link(path, box.root / ".Archive")
    box.learnt()
    junked = link(path, box.junk)
    assert box.learnt() == (0, 0, 0)
    path.unlink()
    assert box.learnt() == (-1, 1, 1)
    junked.unlink()
    assert box.learnt() == (-1, 1, 1)


def test_compressed_mail_is_read(box):
    packers = [gzip.compress, bz2.compress, zstd.compress]
    for number, path in enumerate(mail_in(box.root) + mail_in(box.junk)):
        path.write_bytes(packers[number % 3](path.read_bytes()))
    assert box.start() == (0, 0, 0)
    spam = [deliver(box.root, packed := pack(letter("spam"))).name for pack in packers]
    box.learnt()
    assert (box.junk / "new" / spam[-1]).read_bytes() == packed
    assert len(mail_in(box.junk)) == 28


@pytest.mark.parametrize(
    ("start", "cause"), [(b"CRYPTED\x03\x07\x02", "IMAP"), (b"Dovecot-LZ4\r\n", "IMAP"), (b"\x01", "not known")]
)
def test_what_cannot_be_read_is_neither_judged_nor_learnt_and_status_says_so(box, start, cause):
    box.start()
    sealed = [deliver(box.root, start + random.Random(number).randbytes(2000)) for number in range(2)]
    box.learnt()
    sealed[0] = move(sealed[0], box.junk)
    assert box.learnt() == (0, 0, 0)
    assert cause in box.home.run("status", code=1).err
    for path in sealed:
        path.unlink()
    box.learnt()
    assert not box.status()["unreadable"]


def test_a_file_from_the_far_future_holds_nothing_up(box):
    box.start()
    os.utime(deliver(box.root, letter("ham")), (10_500_000_000,) * 2)
    assert box.junked()[0].exists()


def test_the_ledger_follows_its_mailbox_to_another_name(box):
    box.start(box.root.parent / "*")
    rescued = move(box.junked(5)[0], box.root, subfolder="new")
    before = box.learnt()
    box.home.config.write_text(box.home.config.read_text().replace("/mail/*", "/m*/*"))
    for daemon in box.home.daemons:
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for("reloaded")
    assert (box.learnt(), box.status()["mailbox"], rescued.exists()) == (before, "mail/ann", True)


def test_a_new_owner_starts_afresh_and_the_old_one_can_come_back(box, tmp_path):
    box.start(box.root.parent / "*")
    move(box.junked(5)[0], box.root)
    before = box.learnt()
    shutil.copytree(box.root, tmp_path / "backup")
    shutil.rmtree(box.root)
    make_maildir(box.root)
    assert box.learnt() == (-25, -25, 0)
    shutil.copytree(tmp_path / "backup", box.root, dirs_exist_ok=True)
    assert box.learnt() == before
