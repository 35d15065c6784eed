"""Noting what a mail account already holds: it is training material, and never moves."""

import time
from contextlib import suppress
from math import inf

from spamwatch.config.settings import Config
from spamwatch.ledger.sqlite.database import make_private
from spamwatch.mailbox.follow.folders import refresh_folders, unfetched_places
from spamwatch.mailbox.follow.owner import set_aside_if_foreign, take_up_own
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.stores.discovery import is_pattern


def is_set_up(box: OpenMailbox) -> bool:
    """Plain folders need no set-up: whatever is in their inbox is new."""
    return (box.ledger.store_facts["identity"] or "") == box.store.identity()


def set_up(box: OpenMailbox, *, at_init: bool = False) -> None:
    """Make sure that the ledger is this store's, and knows what was there first."""
    identity, ledger = box.store.identity(), box.ledger
    facts = ledger.store_facts
    with box.places_lock:
        if (facts["identity"] or "") == identity:
            return
        replaced = bool(facts["identity"] and identity)
        is_ours = not replaced or set_aside_if_foreign(box)
        if identity and not facts["set up"]:
            take_up_own(box, identity)
        places, horizons = [], {}
        if identity and not facts["set up"]:
            # A mailbox that turns up later was perhaps made by a delivery, so what came to it since then is new mail.
            later = replaced or (is_pattern(box.config.maildir) and not at_init)
            new_since = set_up_time(box.config) if later else inf
            folders = refresh_folders(box)
            places = [
                place
                for folder in folders
                for place in unfetched_places(box, folder)
                if not (place.stamp.date > new_since and box.store.is_unlisted(place.name))
            ]
            with suppress(PermissionError):
                horizons = {folder.name: box.store.horizon(folder.name) for folder in folders}
        with ledger.transaction(durable=True):
            ledger.places.put(places)
            for name, horizon in horizons.items():
                ledger.folders.set_horizon(name, horizon)
            facts["set up"] = (facts["set up"] or time.time()) if identity else None
            facts["identity"] = identity
            if is_ours and box.config.database:
                ledger.labels.facts["store"] = identity


def set_up_time(config: Config) -> int:
    """When this state folder was first used."""
    mark = config.state / "set-up"
    if not mark.exists():
        make_private(config.state)
        mark.touch(0o600)
    return mark.stat().st_mtime_ns
