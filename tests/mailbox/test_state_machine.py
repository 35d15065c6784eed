"""A user, their programs and the filter act in any order, on every store.

No mail is lost, our own moves never teach, rescued mail stays, and the person's last act wins.
`RUNS=5000 SEED=2 pytest tests/mailbox/test_state_machine.py` tries more.
"""

import os
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import pytest
import worlds
from fickle import Fickle
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test
from imap_server import ImapServer
from support import letter

from spamwatch.config import settings as config
from spamwatch.daemon.metrics import Tally
from spamwatch.daemon.once import file_once
from spamwatch.daemon.session import Session
from spamwatch.errors import SpamwatchError
from spamwatch.mail.message import parse
from spamwatch.mailbox.follow import changes
from spamwatch.mailbox.follow.folders import refresh_folders
from spamwatch.mailbox.follow.intents import recover
from spamwatch.mailbox.follow.setup import set_up
from spamwatch.mailbox.follow.tracker import Tracker
from spamwatch.mailbox.inventory import find_mailboxes

LISTS = "allow: example.org\nblock: example.com\n"  # so that the verdicts are known
PICK = st.integers(0, 99)
is_account = precondition(lambda self: self.world.keeps_ham_in == "inbox")


@cache
def numbered(kind, number):
    raw = letter(kind, number, Received=f"by mx id {number}")
    return raw, parse(raw).identity.digest


@dataclass
class Mail:
    raw: bytes
    digest: bytes
    folder: str | None  # where the user keeps it, once we have looked
    labels: set = field(default_factory=lambda: {None})  # any of these is right
    extras: list = field(default_factory=list)  # the folders of its filing copies and restored ones
    junked: bool = False  # its way here led through Junk
    unseen: bool = True  # something has happened to it since we last looked


def take_turn(box):
    """As the daemon does it, with an event for every name."""
    session = Session(box.mailbox, Tally(), lasting=False)
    set_up(box)
    recover(box)
    for folder in refresh_folders(box):
        with suppress(PermissionError):
            for names in changes.by_listing(box, folder.name, thorough=True):
                session.queue.add_listed(folder.name, names)
    while not session.queue.due:
        session.step(box)


class Machine(RuleBasedStateMachine):
    def __init__(self, make_world):
        super().__init__()
        self.root = Path(tempfile.mkdtemp(dir="/dev/shm" if os.path.isdir("/dev/shm") else None))
        self.world, self.mail, self.backup, self.mailbox = make_world(self.root), [], [], None
        self.folders = {"inbox", *self.world.targets}
        (self.root / "c.yaml").write_text(self.world.settings + LISTS)

    def teardown(self):
        try:
            if not sys.exception():
                self.restart()
        finally:
            if self.mailbox:
                self.mailbox.close()
            self.world.close()
            shutil.rmtree(self.root)

    def add(self, kind, to, folder, label=None, read=False):
        raw, digest = numbered(kind, len(self.mail))
        self.world.put(raw, to, read)
        self.mail.append(Mail(raw, digest, folder, {label}, junked=folder == "junk"))

    def pick(self, number):
        """What happens to a message twice while we are away cannot be seen, so we look in between."""
        kept = [mail for mail in self.mail if mail.folder in self.folders]
        mail = kept[-1 - number % len(kept)] if kept else None
        if mail and mail.unseen:
            self.turn()
        if mail:
            mail.unseen = True
        return mail

    def check(self):
        expected = Counter((m.digest, folder) for m in self.mail for folder in (m.folder, *m.extras) if folder)
        digests = {mail.raw: mail.digest for mail in self.mail}
        assert Counter((digests[raw], f) for f in self.folders for raw in self.world.contents(f)) == expected
        entries = self.mailbox.ledger.labels.of(list(digests.values()))
        for mail in self.mail:
            entry = entries.get(mail.digest)
            label = entry.label if entry and entry.is_label else None
            assert label in mail.labels
            mail.labels, mail.unseen = {label}, False

    @initialize()
    def set_up(self):
        for _ in range(2):
            self.add("ham", self.world.keeps_ham_in, self.world.keeps_ham_in, "ham", read=True)
            self.add("spam", "junk", "junk", "spam", read=True)
        for folder in self.folders:
            self.world.contents(folder)
        self.restart()

    @rule()
    def restart(self):
        if self.mailbox:
            self.mailbox.close()
        self.mailbox = find_mailboxes(config.load(self.root / "c.yaml"))[0].open()
        self.run(file_once)

    @rule()
    def turn(self):
        self.run(take_turn)

    def run(self, work):
        work(self.mailbox)
        self.check()

    @rule(kind=st.sampled_from(["ham", "spam"]))
    def deliver(self, kind):
        self.add(kind, "inbox", "junk" if kind == "spam" else self.world.keeps_ham_in)

    @is_account
    @rule()
    def import_read_spam(self):
        self.add("spam", "inbox", "inbox", read=True)

    @is_account
    @rule(kind=st.sampled_from(["ham", "spam"]), folder=st.sampled_from(["junk", "good"]))
    def another_filter_delivers(self, kind, folder):
        self.add(kind, folder, folder)

    @rule(which=PICK, where=PICK, how=st.sampled_from(["move", "copy", "copy, and delete later"]), read=st.booleans())
    def move(self, which, where, how, read):
        target = self.world.targets[where % len(self.world.targets)]
        if not (mail := self.pick(which)) or target in (mail.folder, *mail.extras):
            return
        if how != "move" and target == "inbox" and mail.labels == {None} and not mail.junked:
            return  # a copy of what a filter has just filed cannot be told from that filter's own
        if how == "move":
            self.world.move(mail.raw, mail.folder, target, read)
        else:
            self.world.copy(mail.raw, mail.folder, target, read)
            if how != "copy":
                mail.extras.append(target)
                if target == "junk" or self.world.keeps_ham_in != "inbox":  # such a copy may teach at once
                    mail.labels.add("spam" if target == "junk" else "ham")
                self.turn()
                mail.extras.remove(target)
            self.world.delete(mail.raw, mail.folder)
        if target == "junk":
            mail.labels = mail.labels | {"spam"} if mail.junked else {"spam"}
        elif target == "good" or (target == "inbox" and mail.junked):
            mail.labels = {"ham"}
        elif "good" in mail.extras:  # the filing copy is now the one that is kept
            mail.labels.add("ham")
        if target in ("trash", "Roskakori") and "junk" in mail.extras:  # just as a client that copies to Junk does it
            mail.labels.add("spam")
        mail.junked = target == "junk" or (mail.junked and target not in ("inbox", "good"))
        mail.folder, mail.unseen = target, True

    @is_account
    @rule(which=PICK, read=st.booleans())
    def file_a_copy(self, which, read):
        if (mail := self.pick(which)) and mail.folder != "good" and not mail.extras:
            self.world.copy(mail.raw, mail.folder, "good", read)
            mail.extras.append("good")

    @rule(which=PICK)
    def delete(self, which):
        if mail := self.pick(which):
            self.world.delete(mail.raw, mail.folder)
            mail.folder = None
            mail.labels |= {"ham"} if "good" in mail.extras else set()

    @rule(name=st.sampled_from(["Old", "Archives"]))
    def rename_junk(self, name):
        self.turn()
        folder = name if self.world.keeps_ham_in == "inbox" else f"junk/{name}"
        if folder in self.folders or any(other.startswith("junk/") for other in self.folders):
            return
        self.world.rename_junk(name)
        self.folders.add(folder)
        for mail in self.mail:
            mail.extras = [folder if extra == "junk" else extra for extra in mail.extras]
            mail.folder = folder if mail.folder == "junk" else mail.folder
        self.turn()

    @rule(how=st.sampled_from(["resync", "rewrite_all"]))
    def replace_every_file(self, how):
        self.turn()
        if 2 * sum(bool(mail.folder) for mail in self.mail) > len(self.mail):  # or it would pass for someone else's
            getattr(self.world, how)()
        for mail in self.mail:
            mail.unseen = True

    @rule()
    def back_up_junk(self):
        self.turn()
        self.world.back_up("junk")
        self.backup = [mail for mail in self.mail if mail.folder == "junk"]

    @is_account
    @rule()
    def copy_the_backup_over_junk(self):
        self.turn()
        for mail in self.backup:
            if "junk" not in (mail.folder, *mail.extras) and self.world.restore(mail.raw, "junk"):
                mail.extras.append("junk")
                mail.unseen = True


class FickleMachine(Machine):
    """Each look at the mailbox is first tried while the server misbehaves, and then once it behaves."""

    def __init__(self, server, proxy):
        self.proxy = proxy
        super().__init__(partial(worlds.Imap, server, port=proxy.port))

    @initialize(number=st.integers(0, 2**32))
    def set_up(self, number):
        self.proxy.chance.seed(number)
        self.add("spam", "inbox", "inbox")  # unread and blocked, but old
        self.mail[0].labels.add("ham")
        super().set_up()

    def run(self, work):
        self.proxy.rate = self.proxy.chance.choice([0.03, 0.1, 0.3])
        for _ in range(2):
            with suppress(SpamwatchError, PermissionError):
                work(self.mailbox)
        self.proxy.rate = 0
        work(self.mailbox)
        super().run(lambda box: Tracker(box).finish_copies(everywhere=True))  # as the daemon does on reconnecting


@pytest.fixture(params=["plain", "maildir", "imap"])
def world(request):
    if request.param == "imap":
        with ImapServer() as server:
            yield partial(worlds.Imap, server)
    else:
        yield {"plain": worlds.Plain, "maildir": worlds.Maildir}[request.param]


def test_mail_that_is_archived_junked_and_rescued_within_a_minute_is_ham(world):
    machine = Machine(world)
    machine.set_up()
    for how, folder in (("move", "good"), ("copy, and delete later", "junk"), ("move", "good")):
        machine.move(which=3, where=machine.world.targets.index(folder), how=how, read=False)
    machine.teardown()
    assert machine.mail[0].labels == {"ham"}


@pytest.fixture
def refusing():
    """A machine whose server refuses, at the first two tries of each look, the commands that have these words."""
    with ImapServer() as server, closing(Fickle(server.port)) as proxy:
        machine, words = FickleMachine(server, proxy), []
        machine.set_up(0)
        proxy.chance.random = lambda: 1
        proxy.on_command = lambda line: proxy.rate and any(word in line for word in words) and "refuse"
        yield machine, words
        machine.teardown()


def test_mail_with_an_archived_copy_is_junked_while_junk_is_refused(refusing):
    machine, words = refusing
    machine.file_a_copy(which=1, read=False)
    machine.turn()
    words.append(b'"Junk"')
    machine.move(which=1, where=machine.world.targets.index("junk"), how="move", read=False)
    machine.turn()
    assert machine.mail[3].labels == {"spam"}


def test_no_copy_is_finished_while_its_original_may_be_among_unread_junk(refusing):
    machine, _ = refusing
    machine.file_a_copy(which=1, read=False)
    machine.turn()
    machine.move(which=1, where=machine.world.targets.index("junk"), how="move", read=False)
    tracker, mail = Tracker(box := machine.mailbox), machine.mail[3]
    tracker.leave("INBOX", changes.by_listing(box, "INBOX").missing)
    tracker.finish_copies()
    assert box.ledger.labels.of([mail.digest])[mail.digest].act == "found"


def test_a_message_is_not_interpreted_while_the_folder_of_its_twin_is_refused(refusing):
    machine, words = refusing
    machine.move(which=2, where=machine.world.targets.index("good"), how="move", read=True)
    words.append(b'"Junk"')
    machine.proxy.rate = 1
    take_turn(machine.mailbox)
    assert not machine.mailbox.ledger.places.in_folder("Archive")


def test_junk_is_renamed_while_its_old_name_is_refused(refusing):
    machine, words = refusing
    words.append(b'"Junk"')
    machine.rename_junk("Archives")
    machine.restart()
    assert machine.mail[2].labels == {"spam"}


def run_machine(make, runs):
    limits = settings(
        max_examples=int(os.environ.get("RUNS", runs)),
        stateful_step_count=20,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],  # shrinking takes minutes, and changes which faults the proxy plays
    )
    run_state_machine_as_test(seed(int(os.environ.get("SEED", 1)))(make), settings=limits)


def test_any_order_of_events(world):
    run_machine(lambda: Machine(world), 12)


@pytest.mark.parametrize("without", [(), ("MOVE",)], ids=["MOVE", "COPY"])
def test_any_order_of_events_on_a_server_that_misbehaves(without):
    with ImapServer(without) as server, closing(Fickle(server.port)) as proxy:
        run_machine(lambda: FickleMachine(server, proxy), 5)
    assert proxy.faults.keys() >= set(Fickle.FAULTS)
