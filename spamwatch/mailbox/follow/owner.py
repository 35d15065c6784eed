"""Keeping a ledger with its mail, when a mailbox gets another name or its name another owner. None is ever deleted."""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from spamwatch.batch.reader import read_fetched
from spamwatch.errors import LedgerError
from spamwatch.ledger.ledger import FILE_NAME, Ledger
from spamwatch.ledger.models import SharedModel
from spamwatch.ledger.sqlite.database import make_private
from spamwatch.log import log
from spamwatch.mailbox.locks import Claim
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.rules.names import shared_name
from spamwatch.rules.owner import TELLING, is_same_mailbox
from spamwatch.rules.places import Delivery
lazy from spamwatch.ledger.postgres.tables import SharedTables

_SAMPLE = 200  # messages of each folder


def set_aside_if_foreign(box: OpenMailbox) -> bool:
    """For a store that is not the one on record: unless it holds the ledger's mail, it is someone else's.

    Return False if it is neither, but a stray: the mailbox lives on another host now.
    """
    ledger = box.ledger
    if _is_ledger_of(ledger, _sample(box)):
        return True
    if ledger.is_taken_over():
        ledger.clear(labels=False)
        return False
    if ledger.labels.count():
        folder = box.state / f"set-aside-{time.time_ns()}"
        make_private(folder)
        ledger.copy_to(folder / "draft")
        (folder / "draft").rename(folder / FILE_NAME)
        log(f"most of the mail that it had is not there, so what it had learnt is now in {folder}", mailbox=box.name)
    box.model_file.discard()
    ledger.clear()
    return True


def take_up_own(box: OpenMailbox, identity: str) -> None:
    """For a mailbox that is not set up: take over the ledger that it had under another name, or before it was away."""
    candidates = list(dict.fromkeys([*_set_aside(box), *box.site.unowned]))
    for folder, ledger in _opened(box, candidates):
        if ledger.store_facts["identity"] == identity:
            return _take_up(box, folder, ledger, places=True)
    sample = _sample(box) if candidates else {}
    for folder, ledger in _opened(box, candidates if sample else []):
        if _is_ledger_of(ledger, sample):
            return _take_up(box, folder, ledger, places=False)
    return None


def take_up_if_back(box: OpenMailbox, digests: Sequence[bytes]) -> bool:
    """A restore or a sync may fill a mailbox long after it was found empty. These have just turned up in it."""
    for folder, ledger in _opened(box, _set_aside(box) if box.ledger.store_facts["set up"] else []):
        if ledger.labels.of(digests) and _is_ledger_of(ledger, _sample(box)):
            _take_up(box, folder, ledger, places=False)
            return True
    return False


def _set_aside(box: OpenMailbox) -> list[Path]:
    """The ledgers of those who had this mailbox's name before."""
    return list(box.state.glob("set-aside-*"))


def _opened(box: OpenMailbox, folders: Sequence[Path]) -> Iterator[tuple[Path, Ledger]]:
    for folder in folders:
        if (folder / FILE_NAME).exists() and not Claim(folder).is_taken():
            with suppress(LedgerError), closing(Ledger(folder, writable=False, shared=_shared(box, folder))) as ledger:
                yield folder, ledger


def _shared(box: OpenMailbox, folder: Path) -> SharedTables | None:
    name = str(folder.relative_to(box.site.states))
    return None if folder.name.startswith("set-aside-") else box.site.shared_tables(name)


def _sample(box: OpenMailbox) -> dict[Delivery, int]:
    """Some of the mail in every folder, and how many messages each stands for."""
    sample: dict[Delivery, int] = {}
    for folder in box.store.folders():
        with suppress(PermissionError):
            names = sorted(box.store.names(folder.name).values())
            step = 1 + len(names) // _SAMPLE
            for _, reading in read_fetched(folder, box.store.fetch(folder.name, names[::step]), None).found:
                identity = reading.identity
                sample |= {(digest, identity.route): step for digest in (identity.digest, identity.former_digest)}
    return sample


def _is_ledger_of(ledger: Ledger, sample: dict[Delivery, int]) -> bool:
    had, folders = ledger.places.deliveries(held=True), ledger.folders.all()
    if len(had) < TELLING:  # the daemon may have watched the whole mailbox being removed
        had = ledger.places.deliveries(held=False)
    return is_same_mailbox({delivery: folders[name].role for delivery, name in had}, sample, ledger.labels.count())


def _take_up(box: OpenMailbox, folder: Path, older: Ledger, *, places: bool) -> None:
    older.copy_to(folder / f"taken-up-{time.time_ns()}.sqlite")
    box.ledger.absorb(older, places=places)
    with suppress(FileNotFoundError):
        shutil.move(folder / "model", box.model_file.path)
    former = _shared(box, folder)
    has_own_rows = former and former.name != shared_name(box.name) and older.store_facts["database"]
    if former and has_own_rows and not older.is_taken_over():
        older.clear(places=False)  # or the next owner of that name would inherit them
        SharedModel(folder / "model", former, writable=False).discard()
    for path in sorted(folder.glob(f"{FILE_NAME}*")):
        path.unlink()
    log(f"it has the mail of the ledger in {folder}, and takes that up; a copy stays there", mailbox=box.name)
