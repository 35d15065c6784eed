"""Noting what a Maildir already holds: it is training material, and never moves."""

import time
from contextlib import suppress
from itertools import islice
from math import inf

from spamwatch.config import Config
from spamwatch.folders.folder import OpenFolder, Stamp
from spamwatch.folders.layouts import ONLY_MAILBOX
from spamwatch.sorting.mailbox import Mailbox
from spamwatch.storage.database import make_private
from spamwatch.storage.places import Place

_TELLING = 20  # with so many files on record and none of them there, this is another Maildir


def set_up(mailbox: Mailbox, *, at_init: bool = False) -> None:
    ledger = mailbox.ledger
    if not mailbox.layout.inbox.is_maildir:
        return
    with OpenFolder(mailbox.layout.inbox) as inbox:
        inbox.last_change()  # fails if it is closed to us or a symlink; other folders may be, but not this one
    before = ledger.database.fact("set up")
    if before and not _was_replaced(mailbox):
        return
    # A Maildir that turns up later was perhaps made by a delivery, so what came to its `new` since then is new mail.
    later = before or (mailbox.name != ONLY_MAILBOX and not at_init)
    new_since = set_up_time(mailbox.config) if later else inf
    places = []
    for folder in mailbox.layout.folders():
        with suppress(PermissionError), OpenFolder(folder) as opened:
            for key, name in opened.names().items():
                stamp = opened.stamp(name) or Stamp(0, 0, 0)
                if not (name.startswith("new/") and stamp.mtime > new_since):
                    places.append(Place(folder.name, key, name, folder.role.name, *stamp, None))
    with ledger.transaction(durable=True):
        if ledger.database.fact("set up") == before:
            ledger.places.put(places)
            ledger.database.set_fact("set up", time.time())


def set_up_time(config: Config) -> int:
    """When this state folder was first used."""
    mark = config.state / "set-up"
    if not mark.exists():
        make_private(config.state)
        mark.touch(0o600)
    return mark.stat().st_mtime_ns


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
