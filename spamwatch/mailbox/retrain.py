"""Bringing a mailbox's labels and model up to date."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from spamwatch.batch.reader import read_folders, read_sources
from spamwatch.batch.workers import spread
from spamwatch.errors import SpamwatchError, describe
from spamwatch.labels import Label
from spamwatch.ledger.models import Summary
from spamwatch.mail import TOKENIZER
from spamwatch.mailbox.imports import Imports, import_sources
from spamwatch.mailbox.mailbox import Mailbox
from spamwatch.mailbox.model import update_model
from spamwatch.mailbox.scan import Progress, Scanned, no_progress, scan
from spamwatch.mailbox.teacher import Learnt, forget
from spamwatch.mailbox.tracker import Tracker
from spamwatch.rules.labels import Origin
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
    misplaced: list[tuple[str, str]] = field(default_factory=list)  # address and label


def retrain(
    mailbox: Mailbox, named: Mapping[Label, Sequence[str]] | None = None, progress: Progress = no_progress
) -> Report:
    """Learn from the folders and from the named paths, and rebuild the model if that changed anything."""
    for path in (path for paths in (named or {}).values() for path in paths):
        if path and mailbox.config.state.is_relative_to(os.path.realpath(path)):
            raise SpamwatchError(f"{path}: holds spamwatch's own state; name a folder that holds only mail")
    sources = {label: named_sources(paths) for label, paths in (named or {}).items() if paths}
    mailbox.ledger.check()
    tracker, imports = Tracker(mailbox), Imports()
    scanned = Scanned([], retrained=False)
    if mailbox.config.folders:
        scanned = scan(tracker, progress)
        _renew_tokens(mailbox)
    tracker.teacher.next_round()
    for label in sorted(sources):  # ham first
        import_sources(mailbox, tracker.teacher, label, sources[label], imports, progress)
    report = refresh_model(mailbox)
    doubts = {bytes.fromhex(digest): label for digest, label, _ in report.summary.misplaced[:_NAMED]}
    paths = {digest: imports.paths[digest] for digest in doubts if digest in imports.paths}
    paths |= {p.digest: mailbox.store.address(p.folder, p.name) for p in mailbox.ledger.places.holding(list(doubts))}
    misplaced = [(paths[digest], label) for digest, label in doubts.items() if digest in paths]
    imports.paths.clear()
    return Report(
        report.summary, report.retrained or scanned.retrained, tracker.teacher.learnt, scanned.left, imports, misplaced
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
            return retrain(mailboxes[number])
        except (OSError, SpamwatchError) as error:
            return SpamwatchError(describe(error))
        finally:
            mailboxes[number].release()

    return spread(work, range(len(mailboxes)))


def catch_up(mailbox: Mailbox) -> None:
    """Learn what the user has done in the folders."""
    scan(tracker := Tracker(mailbox))
    if tracker.teacher.learnt.changed:
        refresh_model(mailbox)


def refresh_model(mailbox: Mailbox) -> Report:
    retrained = update_model(mailbox.ledger, mailbox.model_file)
    return Report(mailbox.own_model().summary, retrained)


def forget_paths(mailbox: Mailbox, paths: Sequence[str]) -> tuple[int, list[str]]:
    """Return how many messages were forgotten, and the errors."""
    sources = named_sources(paths)
    mailbox.ledger.check()
    scan(Tracker(mailbox))  # or the next one would learn a message that is new there
    count, errors = 0, []
    for batch in read_sources(sources):
        count += forget(mailbox.ledger, [named.reading.identity.digest for named in batch.named])
        errors += [f"{source.shown}: {why.cause}" for source, why in batch.skipped if not source.below]
    refresh_model(mailbox)
    return count, errors


def _renew_tokens(mailbox: Mailbox) -> None:
    """After a change of tokenizer, mail that still exists is read again. The rest keeps its old tokens."""
    ledger = mailbox.ledger
    if int(ledger.labels.facts["tokenizer"] or 0) == TOKENIZER:
        return
    unread = defaultdict(list)
    for place in ledger.places.holding(ledger.labels.with_old_tokens()):
        unread[mailbox.folders[place.folder]].append(place.name)
    for batch in read_folders(mailbox.store, unread):
        Tracker(mailbox).arrive(batch.folder, batch.found)
        readings = {found.reading.identity.digest: found.reading for found in batch.found}
        with ledger.transaction():
            renewed = [
                (
                    entry,
                    readings[digest].tokens
                    if entry.origin is Origin.VERDICT
                    else readings[digest].tokens_as(entry.label),
                )
                for digest, entry in ledger.labels.of(list(readings)).items()
            ]
            ledger.labels.write(renewed)
            ledger.labels.note_change()
    with ledger.transaction():
        ledger.labels.facts["tokenizer"] = TOKENIZER
