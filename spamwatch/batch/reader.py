"""The one path from bytes to a score, for messages from a store, from named paths or from a socket.

The parser and numpy are imported on first use, so a command that finds nothing to read starts without them.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from importlib import import_module
from itertools import zip_longest
from math import inf
from time import monotonic
from typing import NamedTuple

from spamwatch.batch.workers import spread
from spamwatch.labels import SPAM, Label
from spamwatch.ledger.models import Model
from spamwatch.mail.identity import Identity
from spamwatch.rules.places import Sighting
from spamwatch.rules.roles import Folder, Role
from spamwatch.stores.imports import Source, read_source
from spamwatch.stores.store import Fetched, Skipped, Store, failure
lazy from spamwatch.batch.parser import parse_safely
lazy from spamwatch.batch.scoring import score_all
lazy from spamwatch.mail.message import Message
lazy from spamwatch.mail.tokens import tokenize

_BATCH = 128
_SOURCES = 256
_BATCH_BYTES = 8 * 1024 * 1024
_AT_ONCE = 64  # messages in one call to numpy; more are no faster


type Progress = Callable[[int, int], None]  # more messages read, and more found to read


def no_progress(done: int, found: int) -> None:
    pass


class Reading(NamedTuple):
    identity: Identity
    subject: str
    limit: str  # the limit that cut the reading short, if any
    score: float
    tokens: bytes
    attached_tokens: bytes = b""
    is_by_enclosed: bool = False  # it is a bounce, and the score is that of the message in it

    def known_as(self, digest: bytes) -> Reading:
        return self if digest == self.identity.digest else self._replace(identity=self.identity._replace(digest=digest))

    def tokens_as(self, label: Label) -> bytes:
        """Where a report or a forward is called spam, it is the message inside that is meant."""
        return (label == SPAM and self.attached_tokens) or self.tokens


class Found(NamedTuple):
    """A message in a folder."""

    sighting: Sighting
    reading: Reading


class FolderBatch(NamedTuple):
    folder: Folder
    found: list[Found]
    skipped: list[tuple[str, Skipped]]


class Named(NamedTuple):
    """A message behind a path that the user gave."""

    source: Source
    in_mbox: bool
    role: Role | None
    reading: Reading


class SourceBatch(NamedTuple):
    named: list[Named]
    skipped: list[tuple[Source, Skipped]]


def read_one(raw: bytes, model: Model | None = None) -> Reading:
    return weigh([parse_safely(raw)], model)[0]


def weigh(messages: Sequence[Message], model: Model | None, *, keep_tokens: bool = True) -> list[Reading]:
    bags, readings = tokenize(messages), []
    for message, bag, scored in zip_longest(messages, bags, score_all(messages, bags, model) if model else ()):
        own = bag.stored() if keep_tokens else b""
        attached = tokenize([message.enclosed])[0].stored() if own and message.enclosed else b""
        score, is_by_enclosed = (scored.score, scored.message is not message) if scored else (0.0, False)
        subject, limit = message.subject[:80], message.contents.limit
        readings.append(Reading(message.identity, subject, limit, score, own, attached, is_by_enclosed))
    return readings


def _read[Tag](
    tagged: Iterable[tuple[Tag, bytes, bytes]], model: Model | None, keep_tokens: bool
) -> Iterator[tuple[Tag, Reading | Skipped]]:
    """Whatever one message raises, the others are read."""
    parsed = []
    for tag, raw, start in tagged:
        try:
            parsed.append((tag, parse_safely(raw, start)))
        except Exception as error:
            yield tag, failure(error)
        del raw  # it may have taken the memory that the next one needs
        if len(parsed) == _AT_ONCE:
            yield from _weigh_each(parsed, model, keep_tokens)
            parsed = []
    yield from _weigh_each(parsed, model, keep_tokens) if parsed else ()


def _weigh_each[Tag](
    parsed: list[tuple[Tag, Message]], model: Model | None, keep_tokens: bool
) -> list[tuple[Tag, Reading | Skipped]]:
    try:
        readings = weigh([message for _, message in parsed], model, keep_tokens=keep_tokens)
    except Exception as error:
        if len(parsed) == 1:
            return [(parsed[0][0], failure(error))]
        return [result for one in parsed for result in _weigh_each([one], model, keep_tokens)]
    return [(tag, reading) for (tag, _), reading in zip(parsed, readings, strict=True)]


def load_reader() -> None:
    """Import what reading needs now: before workers are forked, or before the first message is waiting."""
    import_module("spamwatch.batch.scoring")
    import_module("spamwatch.bayes.model")


def read_fetched(
    folder: Folder,
    fetched: Iterable[tuple[str, Fetched | Skipped]],
    model: Model | None,
    *,
    until: float = inf,
    keep_tokens: bool = True,
) -> FolderBatch:
    """After the time `until`, the rest are left out, so that large messages hold nothing up."""
    batch = FolderBatch(folder, [], [])

    def messages() -> Iterator[Fetched]:
        for name, result in fetched:
            if isinstance(result, Skipped):
                batch.skipped.append((name, result))
            else:
                yield result
            del result
            if monotonic() > until:
                return

    for sighting, reading in _read(messages(), model, keep_tokens):
        if isinstance(reading, Skipped):
            batch.skipped.append((sighting.name, reading))
        else:
            batch.found.append(Found(sighting, reading))
    return batch


def read_folders(
    store: Store, unread: Mapping[Folder, Sequence[str]], model: Model | None = None, tokens_of_last: float = inf
) -> Iterator[FolderBatch]:
    """Large batches spare the ledger commits, and small ones keep every worker busy to the end."""
    total = sum(map(len, unread.values()))
    size = 500 if store.is_remote else min(512, max(_BATCH, total // 24))

    def read_job(job: tuple[Folder, Iterable[tuple[str, Fetched | Skipped]], bool]) -> FolderBatch:
        return read_fetched(job[0], job[1], model, keep_tokens=job[2])

    if total:
        load_reader()
    jobs = (
        (folder, store.fetch(folder.name, names[start : start + size]), len(names) - start - size <= tokens_of_last)
        for folder, names in unread.items()
        for start in range(0, len(names), size)
    )
    if total <= 4 * _BATCH or (store.is_remote and threading.active_count() > 1):  # beside threads, no fork is safe
        return map(read_job, jobs)
    if store.is_remote:  # this process downloads while the workers read; what is ahead is lost if the connection is
        return spread(read_job, ((folder, list(fetched), keep) for folder, fetched, keep in jobs), ahead=2)
    return spread(read_job, jobs)


def read_sources(sources: Iterable[Source]) -> Iterator[SourceBatch]:
    load_reader()
    return spread(partial(read_batch, None), source_batches(sources))


def source_batches(sources: Iterable[Source]) -> Iterator[list[Source]]:
    batch: list[Source] = []
    size = 0
    for source in sources:
        batch.append(source)
        size += source.size * (8 if source.kind == "mbox" else 1)
        if len(batch) == _SOURCES or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def read_batch(model: Model | None, sources: list[Source]) -> SourceBatch:
    """With a model, the messages are scored, and their tokens are not kept."""
    batch = SourceBatch([], [])

    def messages() -> Iterator[tuple[tuple[Source, bool, Role | None], bytes, bytes]]:
        for source in sources:
            if isinstance(result := read_source(source), Skipped):
                batch.skipped.append((source, result))
            else:
                yield from (((source, in_mbox, role), data, b"") for data, in_mbox, role in result)
            del result

    for origin, reading in _read(messages(), model, model is None):
        if isinstance(reading, Skipped):
            batch.skipped.append((origin[0], reading))
        else:
            batch.named.append(Named(*origin, reading))
    return batch
