"""Noting what a mail account already holds: it is training material, and never moves."""

import time
from collections.abc import Sequence
from math import inf

from spamwatch.config.settings import Config
from spamwatch.ledger.sqlite.database import make_private
from spamwatch.mailbox.follow.changes import UNSEEN
from spamwatch.mailbox.follow.folders import refresh_folders, unfetched_places
from spamwatch.mailbox.follow.owner import set_aside_if_foreign, take_up_own
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.rules.moves.arrival import SOON
from spamwatch.rules.places import Place
from spamwatch.rules.roles import Folder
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
        places: list[Place] = []
        horizons: dict[str, str] = {}
        made = facts["made"]
        if identity and not facts["set up"]:
            # A mailbox that turns up later was perhaps made by a delivery, so what came to it since then is new mail.
            later = replaced or (is_pattern(box.config.maildir) and not at_init)
            made = max(set_up_time(box.config), box.store.time_of_birth() - SOON) if later else None
            new_since = made or inf
            places, horizons = _old_mail(box, refresh_folders(box))
            places = [p for p in places if not (p.stamp.date > new_since and box.store.is_unlisted(p.name))]
        with ledger.transaction(durable=True):
            _record(box, places, horizons)
            facts["set up"] = (facts["set up"] or time.time()) if identity else None
            facts["identity"], facts["made"] = identity, made
            if is_ours and box.config.database:
                ledger.labels.facts["store"] = identity


def finish_set_up(box: OpenMailbox, folders: Sequence[Folder]) -> None:
    """Try again the folders that a server refused at set-up."""
    if unseen := [f for f in folders if box.store.is_remote and box.ledger.folders.horizon(f.name) == UNSEEN]:
        with box.places_lock:
            found = _old_mail(box, unseen)
            with box.ledger.transaction(durable=True):
                _record(box, *found)


def _old_mail(box: OpenMailbox, folders: Sequence[Folder]) -> tuple[list[Place], dict[str, str]]:
    """Its places, and each folder's horizon. Without the inbox there is no set-up, or its old mail would be judged."""
    places, horizons = [], {}
    for folder in folders:
        try:
            places += unfetched_places(box, folder)
            horizons[folder.name] = box.store.horizon(folder.name)
        except PermissionError:
            if folder.is_inbox:
                raise
            horizons[folder.name] = UNSEEN
    return places, horizons


def _record(box: OpenMailbox, places: list[Place], horizons: dict[str, str]) -> None:
    box.ledger.places.put(places)
    for name, horizon in horizons.items():
        box.ledger.folders.set_horizon(name, horizon)


def set_up_time(config: Config) -> int:
    """When this state folder was first used."""
    mark = config.state / "set-up"
    if not mark.exists():
        make_private(config.state)
        mark.touch(0o600)
    return mark.stat().st_mtime_ns
