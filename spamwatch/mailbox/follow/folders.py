"""Keeping the ledger's list of folders, and their roles, up to date."""

import time
from collections import Counter
from contextlib import suppress
from math import inf

from spamwatch.batch.reader import read_folders
from spamwatch.labels import HAM, SPAM, Label
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.rules.labels import Entry, withdrawn
from spamwatch.rules.moves.states import Change, after_each
from spamwatch.rules.moves.vetoes import folder_renamed, unclear_folder
from spamwatch.rules.places import COPIES, Place, State, Via
from spamwatch.rules.roles import SMALLEST_SAMPLE, Basis, Folder, Role, role_by_sample

_SAMPLE = 100
_RESAMPLE = 1.25  # when the folder or the model has grown or shrunk by this factor


def current_folders(box: OpenMailbox) -> list[Folder]:
    """The folders that exist, with what samples have shown of them. Nothing is written."""
    known = box.folders()
    now = time.time_ns() if known else 0
    folders = []
    for folder in box.store.folders():
        old = known.get(folder.name)
        if not old or not old.exists:
            folders.append(folder._replace(since=now))
        else:
            folders.append(old if old.is_guessed and folder.is_guessed else folder._replace(since=old.since))
    listed = {folder.name for folder in folders}  # a server's list may be cut short
    return folders + [f for f in known.values() if f.exists and f.name not in listed and box.store.has_folder(f.name)]


def refresh_folders(box: OpenMailbox) -> list[Folder]:
    """Record which folders have come, gone or been given another role. Return those whose mail is followed."""
    ledger = box.ledger
    with box.places_lock:
        known, folders = box.folders(), {folder.name: folder for folder in current_folders(box)}
        for folder in folders.values():
            if folder != (old := known.get(folder.name)):
                with suppress(PermissionError):  # it keeps its old role until it can be listed
                    _change(box, old if old and old.exists else folder, folder)
        appeared = [folder for name, folder in folders.items() if name not in known or not known[name].exists]
        for folder in (folder for folder in known.values() if folder.exists and folder.name not in folders):
            now, places = time.time_ns(), ledger.places.in_folder(folder.name)
            for new in appeared if box.store.is_remote else ():
                with suppress(PermissionError):
                    places = (
                        _follow_rename(box, folder, places, new) if places and new.role is not Role.IGNORE else places
                    )
            with ledger.transaction():
                ledger.folders.put([folder._replace(exists=False)])
                ledger.places.remove(places)
                ledger.places.put(after_each(Change.LEAVE, places, since=now, left=now))
                ledger.places.put(_no_longer_copies(box, folder, places))
        folders |= {name: folder for name, folder in (box.folders() if appeared else {}).items() if name in folders}
    return [folder for folder in folders.values() if folder.role not in (Role.IGNORE, Role.ALL)]


def unfetched_places(box: OpenMailbox, folder: Folder) -> list[Place]:
    """What a folder holds now, as mail that was there before we looked."""
    store, now = box.store, time.time_ns()
    stamps = store.stamps(folder.name, store.names(folder.name).values())
    return [Place(folder.name, store.key(n), n, State.UNFETCHED, Via.SET_UP, stamps[n], now) for n in stamps]


def _no_longer_copies(box: OpenMailbox, vanished: Folder, originals: list[Place]) -> list[Place]:
    """A renamed folder's mail looks copied while the old name cannot be opened. It must never count as moved."""
    folders, settled = box.folders(), []
    for copy in after_each(Change.SETTLE, box.ledger.places.copies([place.digest for place in originals])):
        is_still_spam = vanished.side == SPAM and folders[copy.folder].role not in (Role.JUNK, Role.INBOX)
        settled.append(copy._replace(via=Via.JUNK if is_still_spam else copy.via, cause=folder_renamed.__name__))
    return settled


def _follow_rename(box: OpenMailbox, old: Folder, places: list[Place], new: Folder) -> list[Place]:
    """If `new` holds most of what the vanished folder did, carry those places over, and return the others.

    A size and a date that only one message has stand for it here, which spares downloading the folder again.
    """
    now_there = {place.stamp: place for place in unfetched_places(box, new)}
    counts = Counter(place.stamp for place in places)
    found = {
        p for p in places if p.stamp in now_there and counts[p.stamp] == 1 and p.state not in (State.MOVING, *COPIES)
    }
    if 2 * len(found) <= len(places) or (old.side != SPAM and new.side == SPAM):
        return places
    carried = [
        place._replace(folder=new.name, key=now_there[place.stamp].key, name=now_there[place.stamp].name)
        for place in found
    ]
    if old.side == SPAM and new.side != SPAM:
        carried = [place._replace(via=Via.JUNK, cause=place.cause or folder_renamed.__name__) for place in carried]
    with box.ledger.transaction():
        box.ledger.places.remove(found)
        box.ledger.places.put(carried)
        if old.is_guessed and new.is_guessed:
            box.ledger.folders.put([old._replace(name=new.name, title=new.title)])
    return [place for place in places if place not in found]


def _change(box: OpenMailbox, old: Folder, folder: Folder) -> None:
    """Labels outlast a folder's role, unless the user says that the role was wrong."""
    ledger = box.ledger
    places = ledger.places.in_folder(folder.name) if old.role is not folder.role else []
    mistaught = _mistaught(box, old, places) if folder.basis is Basis.CONFIG and _taught(old) != folder.side else []
    if old.role is folder.role or folder.role is Role.IGNORE:
        changed = []
    elif not folder.is_guessed and folder.role in (Role.JUNK, Role.ARCHIVE, Role.SENT):
        untaught = after_each(Change.WANT, filter(_was_untaught, places)) if folder.role is Role.ARCHIVE else []
        changed = unfetched_places(box, folder) + untaught
    elif folder.role is Role.ARCHIVE:
        changed = after_each(
            Change.WANT, (place for place in places if place.via is Via.SET_UP or _was_untaught(place))
        )
    else:  # a former Junk folder's mail is no better for that, and can still be rescued
        changed = [place._replace(via=Via.JUNK) for place in places if old.side == SPAM and not mistaught]
    with ledger.transaction():
        ledger.folders.put([folder])
        ledger.places.remove(places if folder.role is Role.IGNORE else ())
        ledger.places.put(changed)
        if mistaught:
            ledger.labels.update(mistaught)
            ledger.labels.note_change()


def _was_untaught(place: Place) -> bool:
    return place.cause == unclear_folder.__name__


def _taught(folder: Folder) -> Label | None:
    """A folder that is unclear now may have passed for an archive before."""
    return folder.side or (HAM if folder.is_guessed else None)


def _mistaught(box: OpenMailbox, folder: Folder, places: list[Place]) -> list[Entry]:
    """What the folder alone has taught, as withdrawn entries."""
    if not (side := _taught(folder)):
        return []
    if not folder.side:  # the rest of its mail brought its label along
        places = [place for place in places if place.via is Via.SET_UP]
    folders, digests = box.folders(), [place.digest for place in places if place.digest]
    elsewhere = (place for place in box.ledger.places.holding(digests) if place.folder != folder.name)
    vouched = {place.digest for place in elsewhere if folders[place.folder].side == side}
    entries = box.ledger.labels.of([digest for digest in digests if digest not in vouched])
    return [entry for old in entries.values() if (entry := withdrawn(old, side))]


def to_sample(box: OpenMailbox) -> dict[Folder, list[str]]:
    """The names in each folder whose role only its mail can tell, if it has enough."""
    listings = {}
    for folder in box.folders().values():
        if folder.exists and folder.is_guessed:
            with suppress(PermissionError):
                if folder.role is not Role.IGNORE:
                    listings[folder] = [name for _, name, *_ in box.ledger.places.outline(folder.name)]
                elif not box.store.is_remote:  # where a listing is a download, a mirror stays one
                    listings[folder] = sorted(box.store.names(folder.name).values())
    return {folder: names for folder, names in listings.items() if len(names) >= SMALLEST_SAMPLE}


def sample_folder(box: OpenMailbox, folder: Folder, names: list[str]) -> None:
    """Decide a folder's role by some of its mail, unless little has changed since that was last done."""
    ledger, model = box.ledger, box.model()
    evidence = len(names) * sum(model.summary.examples.values())
    if model.summary.lack or folder.sampled / _RESAMPLE < evidence < folder.sampled * _RESAMPLE:
        return
    sample = names[:: 1 + (len(names) - 1) // _SAMPLE]
    readings = [found.reading for batch in read_folders(box.store, {folder: sample}, model) for found in batch.found]
    digests = [reading.identity.digest for reading in readings]
    spam = {digest for digest, entry in ledger.labels.of(digests).items() if entry.label == SPAM}
    scores = [inf if reading.identity.digest in spam else reading.score for reading in readings]
    named = {name for name, other in box.folders().items() if not other.is_guessed}
    role, basis = role_by_sample(scores, len({p.digest for p in ledger.places.holding(digests) if p.folder in named}))
    with box.places_lock:
        _change(box, folder, folder._replace(role=role, basis=basis, sampled=evidence))
