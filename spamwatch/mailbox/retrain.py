"""Bringing a mailbox's labels and model up to date."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from spamwatch.batch.reader import Progress, no_progress, read_folders, read_sources
from spamwatch.batch.workers import spread
from spamwatch.errors import SpamwatchError, describe
from spamwatch.labels import Label
from spamwatch.ledger.models import Summary
from spamwatch.mail import TOKENIZER
from spamwatch.mail.identity import id_of
from spamwatch.mailbox.follow import changes
from spamwatch.mailbox.follow.scan import Scanned, scan
from spamwatch.mailbox.follow.tracker import Tracker
from spamwatch.mailbox.learn.imports import Imports, import_sources
from spamwatch.mailbox.learn.teacher import FEW, Learnt
from spamwatch.mailbox.mailbox import Mailbox, OpenMailbox
from spamwatch.mailbox.model import update_model
from spamwatch.rules.correspondents import with_sender
from spamwatch.rules.places import State
from spamwatch.rules.roles import Role
from spamwatch.stores.imports import named_sources

_NAMED = 5  # of the misplaced messages
_MANY = 10  # mailboxes; among fewer, one often holds most of the mail, and is better off with every CPU in its turn


@dataclass
class Report:
    summary: Summary
    retrained: bool
    learnt: Learnt = field(default_factory=Learnt)
    left: list[str] = field(default_factory=list)  # files that are newly left in place, and the cause
    imports: Imports = field(default_factory=Imports)
    misplaced: list[tuple[str, str, str]] = field(default_factory=list)  # address, label and ID


def retrain(
    box: OpenMailbox, named: Mapping[Label, Sequence[str]] | None = None, progress: Progress = no_progress
) -> Report:
    """Learn from the folders and from the named paths, and rebuild the model if that changed anything."""
    for path in (path for paths in (named or {}).values() for path in paths):
        if path and box.config.state.is_relative_to(os.path.realpath(path)):
            raise SpamwatchError(f"{path}: holds spamwatch's own state; name a folder that holds only mail")
    sources = {label: named_sources(paths) for label, paths in (named or {}).items() if paths}
    box.ledger.check()
    tracker, imports = Tracker(box), Imports()
    scanned = Scanned()
    if box.config.folders:
        scanned = scan(tracker, progress)
        _renew_tokens(box)
    tracker.teacher.next_round()
    for label in sorted(sources):  # ham first
        import_sources(box, tracker.teacher, label, sources[label], imports, progress)
    report = refresh_model(box)
    doubts = {bytes.fromhex(digest): label for digest, label, _ in report.summary.misplaced[:_NAMED]}
    paths = {digest: imports.paths[digest] for digest in doubts if digest in imports.paths}
    paths |= {p.digest: box.store.address(p.folder, p.name) for p in box.ledger.places.holding(list(doubts))}
    misplaced = [(paths[digest], label, id_of(digest)) for digest, label in doubts.items() if digest in paths]
    imports.paths.clear()
    return Report(
        report.summary, report.retrained or scanned.retrained, tracker.teacher.learnt, scanned.left, imports, misplaced
    )


def is_at_rest(box: OpenMailbox) -> bool:
    """Whether nothing has happened that `retrain` would learn from."""
    ledger, folders = box.ledger, [folder for folder in box.folders().values() if folder.role is not Role.IGNORE]
    return (
        all(changes.is_as_recorded(box, folder.name) for folder in folders if folder.exists)
        and not any(ledger.places.in_state(state, 1) for state in (State.UNFETCHED, State.FAILED))
        and not box.is_behind()
        and (int(ledger.labels.facts["tokenizer"] or 0) == TOKENIZER or not ledger.labels.count())
    )


def are_best_together(mailboxes: Sequence[Mailbox]) -> bool:
    """Not if a login may prompt, or a ledger that has lost its name could be taken up twice."""
    return len(mailboxes) >= _MANY and not any(
        m.store.is_remote or (m.config.folders and m.site.unowned) for m in mailboxes
    )


def retrain_together(mailboxes: Sequence[Mailbox]) -> Iterator[Report | SpamwatchError]:
    """Several at once, each on one CPU."""

    def work(number: int) -> Report | SpamwatchError:
        try:
            with mailboxes[number].open() as box:
                return retrain(box)
        except (OSError, SpamwatchError) as error:
            return SpamwatchError(describe(error))

    return spread(work, range(len(mailboxes)))


def refresh_model(box: OpenMailbox) -> Report:
    retrained = update_model(box.ledger, box.model_file)
    return Report(box.own_model().summary, retrained)


def forget_messages(box: OpenMailbox, named: Sequence[str]) -> tuple[int, list[str]]:
    """Each is an ID or a path. Return how many messages were forgotten, and the errors."""
    labels = box.ledger.labels
    by_id = {what: digest for what in named if not os.path.lexists(what) and (digest := labels.with_id(what))}
    sources = named_sources([what for what in named if what not in by_id])
    box.ledger.check()
    scan(tracker := Tracker(box))  # or the next one would learn a message that is new there
    with box.ledger.transaction(durable=True):
        count, errors = tracker.teacher.forget(list(by_id.values())), []
    for batch in read_sources(sources):
        digests = [identity.digest for identity in labels.known_as([one.reading.identity for one in batch.named])]
        in_bulk = len(sources) > FEW or any(one.in_mbox or one.source.below for one in batch.named)
        with box.ledger.transaction(durable=True):
            count += tracker.teacher.forget(digests, in_bulk=in_bulk)
        errors += [f"{source.shown}: {why.cause}" for source, why in batch.skipped if not source.below]
    refresh_model(box)
    return count, errors


def _renew_tokens(box: OpenMailbox) -> None:
    """After a change of tokenizer, mail that still exists is read again. The rest keeps its old tokens."""
    ledger = box.ledger
    if int(ledger.labels.facts["tokenizer"] or 0) == TOKENIZER:
        return
    unread, digests, folders = defaultdict(list), {}, box.folders()
    for place in ledger.places.holding(ledger.labels.with_old_tokens()):
        unread[folders[place.folder]].append(place.name)
        digests[place.folder, place.name] = place.digest
    for batch in read_folders(box.store, unread):
        Tracker(box).arrive(batch.folder, batch.found)
        readings = {digests[batch.folder.name, sighting.name]: reading for sighting, reading in batch.found}
        is_account = box.store.inbox.role is Role.INBOX
        read_on = {digests[batch.folder.name, at.name]: at.read_on * is_account for at, _ in batch.found}
        with ledger.transaction():
            for digest, entry in ledger.labels.of(list(readings)).items():
                tokens = readings[digest].tokens_as(entry.label) if entry.is_label else readings[digest].tokens
                ledger.labels.write([(with_sender(entry, readings[digest].identity, entry, read_on[digest]), tokens)])
            ledger.labels.note_change()
    with ledger.transaction():
        ledger.labels.facts["tokenizer"] = TOKENIZER
