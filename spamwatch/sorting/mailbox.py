"""All the state of one mailbox. Mailboxes share nothing but the site model, which they only read."""

import fcntl
import os
import time
from contextlib import suppress
from functools import cached_property

from spamwatch.config import Config
from spamwatch.errors import LedgerError, SpamwatchError
from spamwatch.folders.layouts import Layout, find_layouts, is_pattern
from spamwatch.sorting.building import build_from_ledger
from spamwatch.storage import examples
from spamwatch.storage.database import make_private
from spamwatch.storage.ledger import Ledger
from spamwatch.storage.models import Model, ModelFile

_LOCK_PATIENCE = 0.5  # seconds, for the workers of a killed daemon to follow it


def site_model_file(config: Config) -> ModelFile:
    return ModelFile(config.state / "site.model")


class Mailbox:
    def __init__(self, name: str, layout: Layout, config: Config, site: ModelFile, *, writable: bool) -> None:
        self.name, self.layout, self.config = name, layout, config
        self.state = config.state / "mailboxes" / name
        self.model_file = ModelFile(self.state / "model")
        self.local = not config.poll_seconds
        self.patience = 30.0  # seconds to wait for another writer of the ledger
        self.needs_model = False  # the stored one was found missing or damaged
        self.moves_open = False  # a fault came between the start of some moves and their confirmation
        self._found = time.monotonic()
        self._site = site
        self._writable = writable
        self._rebuilt: Model | None = None
        self._locks: list[int] = []

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.state / "ledger.sqlite", create=self._writable, patience=self.patience)

    def own_model(self) -> Model:
        """The stored model or, until a retrain replaces one that is missing or damaged, one built in memory."""
        if stored := self.model_file.current():
            self._rebuilt = None
            return stored
        if not self._rebuilt or not self._rebuilt.summary.mark:
            self._rebuilt = build_from_ledger(self.ledger) if examples.mark(self.ledger) else Model()
            self.needs_model = bool(self._rebuilt.summary.mark)
        return self._rebuilt

    def model(self) -> Model:
        """The model that judges this mailbox's mail."""
        own = self.own_model()
        return (self._site.current() or own) if own.summary.lack and self.config.site_ham else own

    def rest(self) -> None:
        """Free the ledger's connection and the model. They come back when they are needed."""
        if ledger := vars(self).pop("ledger", None):
            ledger.database.close()
        self.model_file.release()
        self._rebuilt = None

    def follow_ledger(self) -> None:
        """Let go of a ledger that was moved away or restored while it was open."""
        if "ledger" in vars(self) and self.ledger.database.was_replaced():
            raise LedgerError(f"{self.ledger.database.path}: the ledger was replaced; opening it again")

    def claim(self, *, inbox_too: bool = True) -> None:
        """Become the one process that files this mailbox's mail, under this config or any other."""
        make_private(self.state)
        self._locks = [os.open(self.state / "lock", os.O_RDWR | os.O_CREAT, 0o600)]
        if inbox_too:
            with suppress(OSError):
                self._locks.append(os.open(self.layout.inbox.path, os.O_RDONLY | os.O_DIRECTORY))
        while not all(_try_lock(descriptor, fcntl.LOCK_EX) for descriptor in self._locks):
            if time.monotonic() > self._found + _LOCK_PATIENCE:
                self.release()
                raise SpamwatchError(
                    f"{self.layout.inbox.path}: spamwatch is already running on it; stop that one first"
                )
            time.sleep(0.02)

    def release(self) -> None:
        self.rest()
        while self._locks:
            os.close(self._locks.pop())

    def is_claimed(self) -> bool:
        with suppress(FileNotFoundError), (self.state / "lock").open("rb") as lock:
            return not _try_lock(lock.fileno(), fcntl.LOCK_SH)
        return False

    def path_of(self, digest: bytes) -> str | None:
        """Where a message was last seen."""
        paths = {folder.name: folder.path for folder in self.layout.folders()}
        place = self.ledger.places.one_of(digest)
        return f"{paths[place.folder]}/{place.name}" if place and place.folder in paths else None


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:  # NFS cannot lock a directory; the lock in the state folder still holds
        pass
    return True


def find_mailboxes(config: Config, wanted: str | None = None, *, writable: bool) -> list[Mailbox]:
    """Every mailbox of the config, or the one that is wanted."""
    site = site_model_file(config)
    found = {
        name: Mailbox(name, layout, config, site, writable=writable) for name, layout in find_layouts(config).items()
    }
    if config.maildir and not found and not is_pattern(config.maildir):
        raise SpamwatchError(f"{config.maildir}: not a Maildir; it has neither cur/ nor INBOX/cur/")
    if wanted is None:
        return list(found.values())
    if (name := match_name(wanted, list(found))) is None:
        raise SpamwatchError(f"no mailbox is named {wanted}; `spamwatch status` lists them")
    return [found[name]]


def match_name(wanted: str, names: list[str]) -> str | None:
    """The mailbox that a name or an address means: `ann@example.org` is `example.org/ann`. It is never a path."""
    wanted = wanted.rstrip("/")
    if wanted in names:
        return wanted
    user, at, domain = wanted.lower().rpartition("@")
    spellings = {wanted.lower(), f"{domain}/{user}"} if at else {wanted.lower()}
    matches = [name for name in names if name.lower() in spellings]
    return matches[0] if len(matches) == 1 else None
