"""The model's file: a checksum, a line of JSON and the table of weights. A shared database holds the same bytes.

It is replaced whole, and one that is missing, damaged or of another format is simply rebuilt from the ledger.
"""

import json
import os
import threading
import time
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from io import BytesIO
from math import inf
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

lazy import numpy as np

from spamwatch.errors import OutageError
from spamwatch.labels import LABELS, MINIMUM, SPAM
from spamwatch.ledger.sqlite.database import make_private
lazy from spamwatch.bayes.model import Blend, Weights
lazy from spamwatch.ledger.postgres.tables import SharedTables

_MAGIC = b"spamwatch model 2 "
_START = len(_MAGIC) + 8
_HALF_AND_HALF = 300  # spam examples
_TRUSTED_SECONDS = 1.0  # a copy of a shared model, before the database is asked again


@dataclass(frozen=True)
class Summary:
    mark: str = ""  # of the examples that it was trained on
    trained: float | None = None
    cut: float = inf
    examples: dict[str, int] = field(default_factory=lambda: dict.fromkeys(LABELS, 0))
    own_verdicts: int = 0  # among the examples
    misplaced: list[tuple[str, str, float]] = field(default_factory=list)  # digest in hex, label and held-out score
    slots: int = 0
    pooled: float = 0
    last_junking: float = 0  # when the latest correction to spam among the examples was made
    servers: list[int] = field(default_factory=list)  # see `rules/senders.py`
    names: dict[str, list[int]] = field(default_factory=dict)

    @property
    def lack(self) -> str:
        """What is missing before anything is junked, or nothing."""
        short = [f"{n} more {label}" for label in LABELS if (n := MINIMUM[label] - self.examples[label]) > 0]
        return " and ".join(short) or ("other kinds of ham" if self.cut == inf else "")


@dataclass(frozen=True)
class Model:
    summary: Summary = field(default_factory=Summary)
    table: bytes = b"\0\0\0\0\xff\xff\xff\xff"  # the end marker alone

    @cached_property
    def weights(self) -> Weights:
        return Weights(np.frombuffer(self.table, "<u8"), self.summary.slots, self.summary.pooled)


@dataclass(frozen=True)
class Blended(Model):
    """A mailbox's own model and the site's. Ten labels make a far worse model than the site's, so that fades slowly."""

    site: Model = field(default_factory=Model)
    share: float = 1  # of the mailbox's own

    @classmethod
    def of(cls, own: Model, site: Model) -> Blended:
        share = own.summary.examples[SPAM] / (own.summary.examples[SPAM] + _HALF_AND_HALF)
        cut = share * own.summary.cut + (1 - share) * site.summary.cut
        return cls(replace(own.summary, cut=cut), own.table, site, share)

    @cached_property
    def weights(self) -> Weights:
        return Blend(np.frombuffer(self.table, "<u8"), self.summary.slots, 0, self.site.weights, self.share)


def _read(file: BinaryIO) -> Model | None:
    header = file.readline(1 << 20)
    table = file.read()
    is_whole = header[:_START] == _prefix(header[_START:], table)
    return Model(Summary(**json.loads(header[_START:])), table) if is_whole else None


def _pieces(model: Model) -> list[bytes]:
    summary = json.dumps(asdict(model.summary)).encode() + b"\n"
    return [_prefix(summary, model.table), summary, model.table]


def _write(path: Path, pieces: list[bytes]) -> None:
    make_private(path.parent)
    for leftover in path.parent.glob(f"{path.name}.*"):
        with suppress(FileNotFoundError):
            if leftover.stat().st_mtime < time.time() - 600:
                leftover.unlink()
    draft = path.with_suffix(f".{threading.get_native_id()}")
    try:
        draft.touch(0o600)
        with draft.open("wb") as file:
            file.writelines(pieces)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _prefix(summary: bytes, table: bytes) -> bytes:
    return b"%s%08x" % (_MAGIC, crc32(table, crc32(summary)))


class ModelFile:
    """A model that follows its file, whichever process replaces it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._seen: object = None
        self._model: Model | None = None

    def current(self) -> Model | None:
        try:
            status = os.stat(self.path)
        except OSError:
            return None
        seen = status.st_ino, status.st_ctime_ns, status.st_size
        if seen != self._seen:
            self._seen, self._model = seen, None
            with suppress(OSError), self.path.open("rb") as file:
                self._model = _read(file)
        return self._model

    def mark(self) -> str:
        """That of the stored model, or nothing."""
        return model.summary.mark if (model := self.current()) else ""

    def save(self, model: Model) -> None:
        _write(self.path, _pieces(model))

    def fetch(self) -> None:
        """Bring the file up to date, if it is a copy."""

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)

    def training(self) -> AbstractContextManager[None]:
        """To be held while a new model is made."""
        return nullcontext()


class SharedModel(ModelFile):
    """A model in the shared database. The file is this host's copy, which serves while the database is away."""

    def __init__(self, path: Path, tables: SharedTables, *, writable: bool) -> None:
        super().__init__(path)
        self._tables, self._writable = tables, writable
        self._unsaved: Model | None = None
        self._trusted_until = 0.0

    def current(self) -> Model | None:
        if time.monotonic() > self._trusted_until:
            with suppress(OutageError):
                self.fetch()
        return self._unsaved or super().current()

    def fetch(self) -> None:
        ours = self._unsaved or super().current()
        if data := self._tables.model(other_than=ours.summary.mark if ours else None):
            self._keep(data)
        self._trusted_until = time.monotonic() + _TRUSTED_SECONDS

    def mark(self) -> str:
        """A crash or a restore of the database may have lost the model that this host has a copy of."""
        return super().mark() if self._tables.has_model() else ""

    def _keep(self, data: bytes) -> None:
        self._unsaved = _read(BytesIO(data))
        if self._unsaved and self._writable:
            with suppress(OSError):  # a full disk only costs the copy
                _write(self.path, [data])
                self._unsaved = None

    def save(self, model: Model) -> None:
        data = b"".join(_pieces(model))
        self._tables.put_model(model.summary.mark, data)
        self._keep(data)

    def discard(self) -> None:
        self.save(Model())  # which replaces every host's copy

    def training(self) -> AbstractContextManager[None]:
        self._trusted_until = 0
        return self._tables.training()
