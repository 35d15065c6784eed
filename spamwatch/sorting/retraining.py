"""Bringing a mailbox's model, or the site's, up to date."""

import os
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from heapq import heappush, heappushpop

from spamwatch.config import Config
from spamwatch.errors import SpamwatchError
from spamwatch.folders.sources import Source, find_sources
from spamwatch.labels import HAM, LABELS, SPAM, Label
from spamwatch.mail import TOKENIZER
from spamwatch.sorting.building import build, build_from_ledger
from spamwatch.sorting.looking import Look, Progress, no_progress
from spamwatch.sorting.mailbox import Mailbox, site_model_file
from spamwatch.sorting.reading import read_folders, read_sources
from spamwatch.sorting.teaching import FEW, Lesson, forget
from spamwatch.storage import examples, models
from spamwatch.storage.examples import Stored
from spamwatch.storage.ledger import Origin
from spamwatch.storage.models import Summary


@dataclass
class Report:
    summary: Summary
    retrained: bool
    learnt: Mapping[str, int] = field(default_factory=dict)
    corrections: list[tuple[str, str]] = field(default_factory=list)  # name and label
    in_both: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)  # path and cause
    unread_named: list[str] = field(default_factory=list)  # the same, for the paths that the user named
    paths: dict[str, str] = field(default_factory=dict)  # of the summary's misplaced messages


def retrain(
    mailbox: Mailbox, named: Mapping[Label, Sequence[str]] | None = None, progress: Progress = no_progress
) -> Report:
    """Learn from the folders and from the named paths, and rebuild the model if that changed anything."""
    for path in (path for paths in (named or {}).values() for path in paths):
        if path and mailbox.config.state.is_relative_to(os.path.realpath(path)):
            raise SpamwatchError(f"{path}: holds spamwatch's own state; name a folder that holds only mail")
    sources = {label: [s for path in paths for s in find_sources(path)] for label, paths in (named or {}).items()}
    mailbox.ledger.database.check()
    look = Look(mailbox, mailbox.layout.folders(), progress)
    look.everywhere()
    _renew_tokens(look)
    unread = [f"{folder.path}/{name}: {why.why}" for folder, name, why in look.skipped]
    look.teacher.next_round()
    paths: dict[bytes, str] = {}
    errors: list[str] = []
    for label in LABELS:
        if named and sources.get(label):
            paths |= _teach(look, label, sources[label], set(named[label]), errors.append, progress)
    report = update_model(mailbox)
    report.learnt, report.in_both, report.unread = look.teacher.learnt, look.teacher.in_both, unread
    report.unread_named = errors
    report.corrections = [(event.name, event.label) for event in look.teacher.corrections]
    for digest in (bytes.fromhex(digest) for digest, _ in report.summary.misplaced):
        if where := mailbox.path_of(digest) or paths.get(digest):
            report.paths[digest.hex()] = where
    return report


def forget_paths(mailbox: Mailbox, paths: Sequence[str]) -> tuple[int, list[str]]:
    """Return how many messages were forgotten, and the errors."""
    sources = [source for path in paths for source in find_sources(path)]
    mailbox.ledger.database.check()
    Look(mailbox, mailbox.layout.folders()).everywhere()  # or the next look would learn one that is new there
    errors: list[str] = []
    count = sum(
        forget(mailbox.ledger, [named.reading for named in batch]) for batch in read_sources(sources, errors.append)
    )
    update_model(mailbox)
    return count, errors


def update_model(mailbox: Mailbox) -> Report:
    """Rebuild the model if it is stale. The second try covers another process's older model landing on ours."""
    examples.trim(mailbox.ledger, time.time())
    retrained = False
    for _ in range(2):
        model, mark = mailbox.model_file.current(), examples.mark(mailbox.ledger)
        if mark == (model.summary.mark if model else ""):
            break
        models.save(mailbox.model_file.path, build_from_ledger(mailbox.ledger))
        retrained = True
    return Report(mailbox.own_model().summary, retrained)


def _teach(
    look: Look,
    label: Label,
    sources: list[Source],
    paths: set[str],
    on_error: Callable[[str], None],
    progress: Progress,
) -> dict[bytes, str]:
    """Return where each message came from."""
    progress(0, len(sources))
    origins = {}
    numbers: Counter[str] = Counter()
    for batch in read_sources(sources, on_error):
        for named in batch:
            numbers[named.path] += 1
            origins[named.reading.identity.digest] = (
                f"{named.path}#{numbers[named.path]}" if named.in_mbox else named.path
            )
        with look.mailbox.ledger.transaction():
            # A forgotten message comes back only if it is named itself, not with a folder or an mbox.
            for by_name in (True, False):
                chosen = [n for n in batch if (n.path in paths and not n.in_mbox) == by_name]
                lessons = [
                    Lesson(n.path, n.reading, label, n.mtime, alone=by_name and len(sources) <= FEW) for n in chosen
                ]
                look.teacher.teach(lessons, keep=() if by_name else (Origin.FORGOTTEN,))
        progress(len({n.path for n in batch}), 0)
    return origins


def _renew_tokens(look: Look) -> None:
    """After a change of tokenizer, mail that still exists is read again. The rest keeps its old tokens."""
    ledger = look.mailbox.ledger
    if ledger.database.fact("tokenizer") == TOKENIZER:
        return
    stale = ledger.places.with_old_tokens(TOKENIZER)
    unread = {folder: [place.name for place in stale if place.folder == folder.name] for folder in look.folders}
    for batch in read_folders(unread, None, look.mailbox.local):
        tokens = {found.reading.identity.digest: found.reading.tokens for found in batch.found}
        with ledger.transaction():
            ledger.write([(entry, tokens[digest]) for digest, entry in ledger.entries(list(tokens)).items()], TOKENIZER)
            ledger.note_change()
    with ledger.transaction():
        ledger.database.set_fact("tokenizer", TOKENIZER)


def retrain_site(config: Config, progress: Progress = no_progress) -> Report:
    """The site model has no ledger: it is whatever the operator's folders hold now."""
    paths = {HAM: config.site_ham, SPAM: config.site_spam}
    sources = {label: [s for path in paths[label] for s in find_sources(str(path))] for label in LABELS}
    mark = sha256(repr((TOKENIZER, sources)).encode()).hexdigest()
    file = site_model_file(config)
    if (model := file.current()) and model.summary.mark == mark:
        return Report(model.summary, retrained=False)
    unread: list[str] = []
    stored: dict[bytes, Stored] = {}
    for label in (SPAM, HAM):
        progress(0, len(sources[label]))
        newest: list[tuple[float, bytes, bytes]] = []
        for batch in read_sources(sources[label], unread.append):
            for named in batch:
                push = heappush if len(newest) < examples.MAX_EXAMPLES else heappushpop
                push(newest, (named.mtime, named.reading.identity.digest, named.reading.tokens))
            progress(len({named.path for named in batch}), 0)
        stored |= {digest: Stored(digest, label, Origin.PLACED, tokens) for _, digest, tokens in newest}
    model = build(sorted(stored.values()), mark)
    models.save(file.path, model)
    return Report(model.summary, retrained=True, unread=unread)
