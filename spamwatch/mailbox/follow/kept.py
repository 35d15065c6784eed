"""What the user keeps without moving it: mail that is left in the inbox, and mail that is in Gmail's All Mail only."""

import time
from collections import defaultdict

from spamwatch.batch.reader import Found, read_folders
from spamwatch.labels import HAM
from spamwatch.mailbox.follow import changes
from spamwatch.mailbox.follow.quota import within_quota
from spamwatch.mailbox.follow.tracker import Tracker, taught_by
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.rules.examples import may_train
from spamwatch.rules.labels import UNREAD, Act, Entry, Lesson
from spamwatch.rules.moves.states import Change, after
from spamwatch.rules.places import ABSENT, DAY, SECOND, Place, State, Via
from spamwatch.rules.roles import Folder, Role

_STILL_READ = 14 * DAY  # mail that has gone unread for longer is not asked about any more


def note_what_is_kept(box: OpenMailbox) -> None:
    """Of the mail that we passed: what was deleted is no example of ham, and what was read counts for its sender."""
    ledger, folders = box.ledger, box.folders()
    entries = {entry.digest: entry for entry in ledger.labels.passed()}
    places = ledger.places.of(list(entries))
    kept = [place for place in places if place.state not in ABSENT and folders[place.folder].role is not Role.TRASH]
    deleted = {place.digest for place in places} - {place.digest for place in kept}
    unread = defaultdict(list)
    for place in kept:
        is_recent = place.since > time.time_ns() - _STILL_READ
        if entries[place.digest].read_on == UNREAD and is_recent and folders[place.folder].is_inbox:
            unread[place.folder].append(place)
    changed = [entries[digest]._replace(read_on=0) for digest in deleted]
    for folder, there in unread.items():
        read = box.store.read_among(folder, [place.name for place in there])
        changed += [entries[p.digest]._replace(read_on=max(1, p.stamp.date // DAY)) for p in there if p.key in read]
    if changed:
        with ledger.transaction():
            now = ledger.labels.of([entry.digest for entry in changed])  # the user may have labelled one meanwhile
            changed = [entry for entry in changed if now.get(entry.digest) == entries[entry.digest]]
            ledger.labels.write([(entry, b"") for entry in changed if entry.digest in deleted])
            ledger.labels.update(changed)
            habits = ledger.labels.habits()
            if any(may_train(entry, habits) for entry in changed):
                ledger.labels.note_change()


def learn_from_all_mail(tracker: Tracker, folder: Folder) -> None:
    """All Mail shows every message. One that is in no other folder has been archived."""
    box, ledger = tracker.box, tracker.box.ledger
    with box.places_lock:
        _note_mirrored(tracker, folder)
        mirrored, others = ledger.places.in_state(State.MIRRORED), box.folders().keys() - {folder.name}
        # A message with the size and the date of one elsewhere is that one, so it needs no download.
        stamps = (
            {place.stamp.roughly for name in others for place in ledger.places.in_folder(name)} if mirrored else set()
        )
        digests = [place.digest for place in mirrored if place.digest]
        has_left = ledger.labels.of(digests).keys() - {place.digest for place in ledger.places.holding(digests)}
        alone = [
            place
            for place in mirrored
            if place.folder == folder.name
            and place.stamp.roughly not in stamps
            and (not place.digest or place.digest in has_left)
        ]
        waiting = {place.name: place for place in within_quota(box, alone)}
    for batch in read_folders(box.store, {folder: sorted(waiting)}):
        with box.places_lock:
            _adopt(tracker, folder, [(waiting[found.sighting.name], found) for found in batch.found])


def _note_mirrored(tracker: Tracker, folder: Folder) -> None:
    box, places = tracker.box, tracker.box.ledger.places
    found, now = changes.by_listing(box, folder.name), time.time_ns()
    tracker.leave(folder.name, found.missing)
    gone = places.at(folder.name, map(box.store.key, found.missing)).values()
    set_up = float(box.ledger.store_facts["set up"]) * SECOND
    new = [
        Place(
            folder.name,
            box.store.key(name),
            name,
            State.PRESENT,
            Via.SET_UP if stamp.date < set_up else Via.DELIVERY,
            stamp,
            now,
        )
        for name, stamp in box.store.stamps(folder.name, found.new).items()
    ]
    with box.ledger.transaction():
        places.remove(place for place in gone if place.state is State.MIRRORED)
        places.put(after(Change.MIRROR, place) for place in new)


def _adopt(tracker: Tracker, folder: Folder, pairs: list[tuple[Place, Found]]) -> None:
    ledger, taught, places = tracker.box.ledger, [], []
    identities = ledger.labels.known_as([found.reading.identity for _, found in pairs])
    digests = [identity.digest for identity in identities]
    entries, elsewhere = ledger.labels.of(digests), {place.digest for place in ledger.places.holding(digests)}
    for (place, found), (digest, route, alias, *_) in zip(pairs, identities, strict=True):
        place = place._replace(digest=digest, route=route, alias=alias)
        is_new_mail = place.via is not Via.SET_UP and digest not in entries  # which a sync may yet bring to the inbox
        places.append(place if digest in elsewhere or is_new_mail else after(Change.ADOPT, place))
        if places[-1].state is State.PRESENT and _was_archived(entries.get(digest), seen=found.sighting.seen):
            taught.append(taught_by(folder, found, digest, Lesson(HAM, Act.FOUND)))
    with ledger.transaction():
        ledger.places.put(places)
        tracker.teacher.teach(taught)


def _was_archived(entry: Entry | None, *, seen: bool) -> bool:
    """By default Gmail also archives what a client deletes, so mail that we let through must have been read."""
    return not entry or (entry.act is Act.VERDICT and entry.label == HAM and seen)
