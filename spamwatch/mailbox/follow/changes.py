"""How a folder differs from the ledger's record of it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.rules.places import ABSENT, State

UNSEEN = "?"  # the horizon of a folder that was there at set-up, and could not be listed
_TO_READ = (State.UNFETCHED, State.FAILED)


class Changes(NamedTuple):
    new: list[str]  # names that the ledger does not know
    stale: list[str]  # names to read again, or for the first time since set-up
    missing: list[str]  # names to ask the store about: old ones that are not there, and what they may have become


def by_listing(box: OpenMailbox, folder: str, *, thorough: bool = False) -> Changes:
    """Only a `thorough` look finds what is stale."""
    store, ledger = box.store, box.ledger
    horizon = ledger.folders.horizon(folder) if store.is_remote else ""
    if horizon == UNSEEN:
        return Changes([], [], [])
    version, recorded = store.version(folder), ledger.folders.version(folder)
    may_be_rewritten = thorough and not store.is_remote
    if version and version == recorded and not may_be_rewritten:
        unread = [place for state in _TO_READ if thorough for place in ledger.places.in_state(state)]
        return Changes([], sorted(place.name for place in unread if place.folder == folder), [])
    names = store.names(folder)
    if store.is_remote and box.writable:
        _keep_horizon(box, folder, horizon, names)
    stamps = store.stamps(folder, names.values()) if may_be_rewritten else {}
    stale, missing, is_moving, is_empty = [], [], False, not names
    for key, old_name, state, stamp in ledger.places.outline(folder):
        name = names.pop(key, None)
        is_moving |= state == State.MOVING
        if name != old_name:
            missing += [old_name, name] if name else [old_name]
        if name and (state == State.MOVING or (thorough and (state in _TO_READ or stamps.get(name, stamp) != stamp))):
            stale.append(name)
    matching = "" if names or missing or is_moving or not store.has_listed_all(folder) else version
    is_worth_noting = store.is_remote or not is_empty  # an empty directory is listed sooner than that is written
    if matching != recorded and (recorded or is_worth_noting) and box.writable:
        with ledger.transaction():
            ledger.folders.set_version(folder, matching)
    return Changes(sorted(names.values()), stale, missing)


def is_as_recorded(box: OpenMailbox, folder: str) -> bool:
    """Whether a folder can be seen at a glance to have nothing new."""
    if (version := box.store.version(folder)) and version == box.ledger.folders.version(folder):
        return True
    return not any(box.ledger.places.outline(folder)) and not box.store.names(folder)


def _keep_horizon(box: OpenMailbox, folder: str, horizon: str, names: Collection[str]) -> None:
    """When a server numbers a folder anew, nothing tells old mail from new. Formats 1 and 2 had no horizon."""
    now = box.store.horizon(folder)
    if horizon.partition("-")[0] != now.partition("-")[0]:
        known = box.ledger.places.at(folder, names)
        is_renumbered = bool(horizon) and folder == box.store.inbox.name
        with box.ledger.transaction():
            box.ledger.folders.set_horizon(folder, now if is_renumbered else min(known, default=now.partition("-")[0]))


def by_hints(box: OpenMailbox, folder: str, names: Sequence[str]) -> Changes:
    """The differences among names that events have pointed to."""
    store = box.store
    known, stamps = box.ledger.places.at(folder, map(store.key, names)), store.stamps(folder, names)
    changes = Changes([], [], [])
    for name in names:
        place, stamp = known.get(store.key(name)), stamps.get(name)
        if not place or place.state in ABSENT:
            changes.new.extend([name] if stamp else [])
            continue
        if not stamp or place.name != name:
            changes.missing.append(name)
        if stamp and (stamp != place.stamp or place.state in (State.FAILED, State.MOVING)):
            changes.stale.append(name)
    return changes
