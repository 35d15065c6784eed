"""Keeping a ledger with the mail that it knows, when a mailbox gets another name or its name another owner."""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from spamwatch.batch.reader import read_folders
from spamwatch.errors import LedgerError
from spamwatch.ledger.database import make_private
from spamwatch.ledger.ledger import FILE_NAME, Ledger
from spamwatch.ledger.models import SharedModel
from spamwatch.log import log
from spamwatch.mailbox.locks import Claim
from spamwatch.mailbox.mailbox import Mailbox
from spamwatch.mailbox.sharing import shared_name, shared_tables
from spamwatch.rules.labels import Origin
lazy from spamwatch.ledger.shared import SharedTables

_TELLING = 3  # known messages; one or two may have been sent to both owners
_SAMPLE = 50  # messages of each folder


def set_aside_if_foreign(mailbox: Mailbox) -> bool:
    """For a store that is not the one on record: unless it holds mail that the ledger knows, it is someone else's.

    Return False if it is neither, but a stray: the mailbox lives on another host now.
    """
    ledger = mailbox.ledger
    known = ledger.labels.of(_sample(mailbox))
    # Another host may already have judged the new owner's mail.
    if any(entry.origin is not Origin.VERDICT for entry in known.values()) or ledger.places.has_seen(list(known)):
        return True
    mailbox.folders.clear()
    if ledger.is_taken_over():
        ledger.clear(labels=False)
        return False
    if ledger.labels.count():
        folder = mailbox.state / f"set-aside-{time.time_ns()}"
        make_private(folder)
        draft = folder / "draft"
        ledger.copy_to(draft)
        draft.rename(folder / FILE_NAME)
        mailbox.set_aside.append(folder)
        log(f"it holds none of the mail that it had, so what it had learnt is now in {folder}", mailbox=mailbox.name)
    mailbox.model_file.discard()
    ledger.clear()
    return True


def take_up_own(mailbox: Mailbox, identity: str) -> None:
    """For a mailbox that is not set up: take over the ledger that it had under another name, or before it was away."""
    unowned = mailbox.site.unowned
    for folder, ledger in _opened(mailbox, [folder for folder, known in unowned.items() if known is None]):
        unowned[folder] = ledger.store_facts["identity"] or ""
    for folder, ledger in _opened(mailbox, [folder for folder, known in unowned.items() if known == identity]):
        return _take_up(mailbox, folder, ledger, places=True)
    sample = _sample(mailbox) if unowned or mailbox.set_aside else []
    for folder, ledger in _opened(mailbox, [*mailbox.set_aside, *unowned] if sample else []):
        # Two people's mail may have much in common, so another name's ledger must know most of it.
        if _knows(ledger, sample, 0 if folder in mailbox.set_aside else len(sample) // 2):
            return _take_up(mailbox, folder, ledger, places=False)
    return None


def take_up_if_back(mailbox: Mailbox, digests: Sequence[bytes]) -> bool:
    """A restore or a sync may fill a mailbox long after it was found empty."""
    for folder, ledger in _opened(mailbox, list(mailbox.set_aside)):
        if ledger.labels.of(digests) and _knows(ledger, [*digests, *mailbox.ledger.places.latest_digests(1000)]):
            _take_up(mailbox, folder, ledger, places=False)
            return True
    return False


def _opened(mailbox: Mailbox, folders: Sequence[Path]) -> Iterator[tuple[Path, Ledger]]:
    for folder in folders:
        if (folder / FILE_NAME).exists() and not Claim(folder).is_taken():
            shared = _shared(mailbox, folder)
            with suppress(LedgerError), closing(Ledger(folder, writable=False, shared=shared)) as ledger:
                yield folder, ledger


def _shared(mailbox: Mailbox, folder: Path) -> SharedTables | None:
    name = str(folder.relative_to(mailbox.config.state / "mailboxes"))
    return None if folder.name.startswith("set-aside-") else shared_tables(mailbox.config, name)


def _sample(mailbox: Mailbox) -> list[bytes]:
    names = {}
    for folder in mailbox.store.folders():
        with suppress(PermissionError):
            listed = sorted(mailbox.store.names(folder.name).values())
            names[folder] = listed[:: 1 + len(listed) // _SAMPLE]
    return [found.reading.identity.digest for batch in read_folders(mailbox.store, names) for found in batch.found]


def _knows(ledger: Ledger, digests: Sequence[bytes], least: int = 0) -> bool:
    return len(ledger.labels.of(digests)) >= max(1, least, min(_TELLING, ledger.labels.count()))


def _take_up(mailbox: Mailbox, folder: Path, older: Ledger, *, places: bool) -> None:
    mailbox.ledger.absorb(older, places=places)
    mailbox.folders.update(mailbox.ledger.folders.all())
    with suppress(FileNotFoundError):
        shutil.move(folder / "model", mailbox.model_file.path)
    former = _shared(mailbox, folder)
    if (
        former
        and former.name != shared_name(mailbox.name)
        and older.store_facts["database"]
        and not older.is_taken_over()
    ):
        older.clear(places=False)  # or the next owner of that name would inherit them
        SharedModel(folder / "model", former, writable=False).discard()
    for path in sorted(folder.glob(f"{FILE_NAME}*")):
        path.unlink()
    with suppress(OSError):
        folder.rmdir()
    if folder in mailbox.set_aside:
        mailbox.set_aside.remove(folder)
