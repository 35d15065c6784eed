"""Catching up with every folder of a mailbox. New mail in the inbox is left for filing."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from spamwatch.batch.reader import Progress, no_progress, read_folders
from spamwatch.mailbox.follow import changes
from spamwatch.mailbox.follow.folders import refresh_folders, sample_folder, to_sample
from spamwatch.mailbox.follow.intents import recover
from spamwatch.mailbox.follow.kept import learn_from_all_mail, note_what_is_kept
from spamwatch.mailbox.follow.quota import within_quota
from spamwatch.mailbox.follow.setup import finish_set_up, set_up
from spamwatch.mailbox.follow.tracker import Sighted, Tracker
from spamwatch.mailbox.learn.imports import import_mbox
from spamwatch.mailbox.learn.teacher import FEW
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.mailbox.model import update_model
from spamwatch.rules.moves.core import precedence
from spamwatch.rules.places import HELD, Place, State
from spamwatch.rules.roles import Folder, Role
from spamwatch.stores.disk.files import SETTLE_SECONDS, UNSETTLED
from spamwatch.stores.store import Obstacle, Skipped, failure

_FLOOD = 1000  # new messages in the inbox, among which filing will find any rescues


@dataclass
class Scanned:
    left: list[str] = field(default_factory=list)  # the address of each file that is newly left in place, and the cause
    unfiled: list[Sighted] = field(default_factory=list)  # the new mail that was read
    retrained: bool = False


def catch_up(tracker: Tracker) -> Scanned:
    """Learn what has come, gone or moved since the last look."""
    scanned = Scanned()
    _read(tracker, {folder: found.new for folder, found in _look(tracker, scanned).items()}, scanned, wait=False)
    tracker.finish_copies()
    return scanned


def scan(tracker: Tracker, progress: Progress = no_progress) -> Scanned:
    """Catch up, read the mail that was there at set-up, and find out what folders with unknown names are for."""
    box, scanned = tracker.box, Scanned()
    listed = _look(tracker, scanned, thorough=True)
    # New mail in the inbox can be a rescue only if something has left.
    if not box.ledger.places.in_state(State.GONE, 1):
        listed[box.store.inbox].new.clear()
    _read(
        tracker,
        {f: found.new if f.is_guessed else found.stale + found.new for f, found in listed.items()},
        scanned,
        progress,
    )

    for folder in box.folders().values():
        if folder.exists and folder.role is Role.ALL:
            with suppress(PermissionError):
                learn_from_all_mail(tracker, folder)

    # The other folders are judged by what these have taught, and only then is their old mail read.
    if unsampled := to_sample(box):
        scanned.retrained = update_model(box.ledger, box.model_file)
        for folder, names in unsampled.items():
            sample_folder(box, folder, names)
    _spare(box, guessed=True)
    folders = box.folders()
    guessed = [f for f in (folders[folder.name] for folder in listed) if f.is_guessed and f.role is not Role.IGNORE]
    _read(tracker, {f: changes.by_listing(box, f.name, thorough=True).stale for f in guessed}, scanned, progress)
    tracker.finish_copies(everywhere=True)
    note_what_is_kept(box)
    return scanned


def _spare(box: OpenMailbox, *, guessed: bool) -> None:
    """Of the old mail in the folders with guessed roles, or in the others."""
    if box.store.is_remote:
        with box.places_lock:
            folders, unfetched = box.folders(), box.ledger.places.in_state(State.UNFETCHED)
            within_quota(box, [place for place in unfetched if folders[place.folder].is_guessed == guessed])


def _look(tracker: Tracker, scanned: Scanned, *, thorough: bool = False) -> dict[Folder, changes.Changes]:
    """List every folder, and record what has left."""
    box, listed = tracker.box, {}
    set_up(box)
    recover(box)
    folders = refresh_folders(box)
    if thorough:
        finish_set_up(box, folders)
        _spare(box, guessed=False)
    for folder in folders:
        try:
            listed[folder] = found = changes.by_listing(box, folder.name, thorough=thorough)
        except PermissionError as error:
            if folder.is_inbox:
                raise
            scanned.left.append(f"{box.store.address(folder.name)}: {failure(error).cause}")
            continue
        tracker.leave(folder.name, found.missing)
        if folder.is_inbox and len(found.new) >= _FLOOD:
            found.new.clear()
    return listed


def _read(
    tracker: Tracker,
    unread: Mapping[Folder, Sequence[str]],
    scanned: Scanned,
    progress: Progress = no_progress,
    *,
    wait: bool = True,
) -> None:
    store, total = tracker.box.store, sum(map(len, unread.values()))
    progress(0, total)
    mboxes, unsettled = [], defaultdict(list)
    order = -1 if store.is_remote else 1  # a download may be cut short, so it starts with the newest
    for folder, found, skipped in read_folders(store, {f: unread[f][::order] for f in sorted(unread, key=precedence)}):
        scanned.unfiled += tracker.arrive(folder, found, alone=total <= FEW)
        lasting = []
        for name, why in skipped:
            if why.obstacle is Obstacle.MBOX and folder.side:
                mboxes.append((folder, name))
            elif why == UNSETTLED and wait and not folder.is_inbox:
                unsettled[folder].append(name)
            else:
                lasting.append((name, why))
        scanned.left += [f"{store.address(folder.name, name)}: {why}" for name, why in tracker.skip(folder, lasting)]
        progress(len(found) + len(skipped), 0)
    for folder, name in mboxes:
        if import_mbox(tracker.box, tracker.teacher, folder, name):
            tracker.skip(folder, [(name, Skipped(Obstacle.MBOX))])
    if unsettled:
        time.sleep(SETTLE_SECONDS)
        _read(tracker, unsettled, scanned, progress, wait=False)


def locate(box: OpenMailbox, digests: Sequence[bytes]) -> tuple[list[Place], bool]:
    """Where the ledger has these messages, under their present names, and whether all of them were still there."""
    by_folder, found = defaultdict(list), []
    for place in box.ledger.places.holding(digests):
        if place.state in HELD:
            by_folder[place.folder].append(place)
    for folder, places in by_folder.items():
        with suppress(PermissionError):
            names = box.store.find(folder, [place.name for place in places])
            found += [place._replace(name=names[place.key]) for place in places if place.key in names]
    return found, len(found) == sum(map(len, by_folder.values()))
