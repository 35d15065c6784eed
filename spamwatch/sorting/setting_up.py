"""Noting what a Maildir already holds: it is training material, and never moves."""

import time
from contextlib import suppress
from itertools import islice

from spamwatch.folders.folder import OpenFolder, Stamp
from spamwatch.sorting.mailbox import Mailbox
from spamwatch.storage.places import Place

_TELLING = 20  # with so many files on record and none of them there, this is another Maildir


def set_up(mailbox: Mailbox, *, at_init: bool = False) -> None:
    """A Maildir that turns up after `init` was perhaps made by its first delivery, so its `new` is not included."""
    ledger = mailbox.ledger
    if not mailbox.layout.inbox.is_maildir:
        return
    before = ledger.database.fact("set up")
    if before and not _was_replaced(mailbox):
        return
    places = []
    with OpenFolder(mailbox.layout.inbox) as inbox:
        inbox.descriptor("cur")  # other folders may be closed to us, but without this one the record would be wrong
    for folder in mailbox.layout.folders():
        with suppress(PermissionError), OpenFolder(folder) as opened:
            for key, name in opened.names().items():
                if at_init or not name.startswith("new/"):
                    stamp = opened.stamp(name) or Stamp(0, 0, 0)
                    places.append(Place(folder.name, key, name, folder.role.name, *stamp, None))
    with ledger.transaction(durable=True):
        if ledger.database.fact("set up") == before:
            ledger.places.put(places)
            ledger.database.set_fact("set up", time.time())


def _was_replaced(mailbox: Mailbox) -> bool:
    recorded = 0
    for folder in mailbox.layout.folders():
        with suppress(PermissionError), OpenFolder(folder) as opened:
            outline = mailbox.ledger.places.outline(folder.name)
            while names := [name for _, name, *_ in islice(outline, 100)]:
                if any(map(opened.status, names)) or any(map(opened.find, names)):
                    return False
                recorded += len(names)
    return recorded >= _TELLING
