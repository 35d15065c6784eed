"""The four rules of moves.

1. A twin that is gone means a move. Into Junk it teaches spam, and anywhere else ham. Between two folders of the same
   role, or within one, it is only a tidying.
2. A twin that is still there means a copy. It teaches nothing until its original leaves, and is then a move.
3. No twin means a delivery. In the inbox it is judged.
4. A copy is doubtful if a server may have made it, or if the user has moved the message out of that folder before.
   It becomes a move only if its original leaves within a minute.

In the plain folders ham/ and spam/ only people put mail, so there a copy or a delivery teaches at once.
The vetoes then have the last word.
"""

from collections.abc import Mapping, Sequence

from spamwatch.labels import HAM, SPAM, Label
from spamwatch.rules.labels import Act, Entry, Lesson
from spamwatch.rules.moves.arrival import SOON, Arrival, Meaning, side_of
from spamwatch.rules.moves.states import Change, after
from spamwatch.rules.moves.twins import gone_twin, held_twins
from spamwatch.rules.moves.vetoes import unclear_folder, vetoed
from spamwatch.rules.places import ABSENT, COPIES, HELD, SECOND, By, Place, State, Via
from spamwatch.rules.roles import Folder, Role

_PATIENCE = 10 * SECOND


def meaning_of(arrival: Arrival) -> Meaning:
    sighting, identity = arrival.sighting, arrival.identity
    # A client may rebuild a message as it moves it. It is then known by the digest that it had.
    digest = next((twin.digest for twin in arrival.twins if twin.digest), identity.digest)
    place = Place(
        arrival.folder.name, sighting.key, sighting.name, State.PRESENT, Via.DELIVERY, sighting.stamp, arrival.now,
        digest, identity.route, identity.alias,
    )  # fmt: skip
    if meaning := _on_record(arrival, place):
        return meaning
    if source := gone_twin(arrival):
        went_two_ways = source.state is State.MOVED  # so the other copy may yet prove to be its original
        return vetoed(arrival, _move(arrival, after(Change.DOUBT, place) if went_two_ways else place, source))
    if originals := held_twins(arrival):
        return vetoed(arrival, _copy(arrival, place, originals))
    return vetoed(arrival, _delivery(arrival, place))


def _move(arrival: Arrival, place: Place, source: Place) -> Meaning:
    folder, origin = arrival.folder, arrival.folders[source.folder]
    left_side, is_new = side_of(source, arrival.folders), folder.role is Role.DROP
    is_tidying = origin.name == folder.name or (origin.role is folder.role and left_side == origin.side)
    if is_tidying:
        was_never_read = source.via is Via.SET_UP and not source.digest
        return Meaning(place._replace(via=source.via), _found(arrival) if was_never_read else None, source, is_new)
    label: Label = SPAM if folder.side == SPAM else HAM
    if folder.role is Role.ARCHIVE and (folder.is_guessed or source.folder in arrival.emptied):
        act = Act.GUESSED
    elif label == SPAM or left_side == SPAM:
        act = Act.MOVED
    else:
        act = Act.SINGLED if folder.role is Role.HAM or origin.role is Role.UNSURE else Act.BULK
    via = Via.JUNK if act is Act.GUESSED and left_side == SPAM else Via.CLIENT
    return Meaning(place._replace(via=via), Lesson(label, act, left_side), source, is_new)


def _copy(arrival: Arrival, place: Place, originals: Sequence[Place]) -> Meaning:
    folder, sighting = arrival.folder, arrival.sighting
    if beside := next((twin for twin in originals if twin.folder == folder.name), None):
        return Meaning(place._replace(via=beside.via))
    if arrival.has_left_this_folder:
        return Meaning(after(Change.DOUBT, place))
    if folder.role in (Role.HAM, Role.SPAM):
        return Meaning(after(Change.COPY, place), _put(folder))
    looks_copied = sighting.by is By.CLIENT or any(twin.stamp.date == sighting.stamp.date for twin in originals)
    is_past_delivery = arrival.now - sighting.stamp.date > SOON
    if folder.is_inbox or (looks_copied and is_past_delivery):
        return Meaning(after(Change.COPY, place, via=Via.CLIENT))
    return Meaning(after(Change.DOUBT, place))


def _delivery(arrival: Arrival, place: Place) -> Meaning:
    folder, sighting = arrival.folder, arrival.sighting
    if arrival.was_there_first:
        return Meaning(place._replace(via=Via.SET_UP), _found(arrival))
    if folder.is_inbox:
        was_rescued = sighting.has_our_keyword and arrival.may_be_from_junk  # after another spamwatch had junked it
        return (
            Meaning(place._replace(via=Via.CLIENT), Lesson(HAM, Act.MOVED, SPAM))
            if was_rescued
            else Meaning(place, is_new=True)
        )
    if folder.role is not Role.JUNK:
        return Meaning(place, _put(folder))
    # Mail that is first seen in Junk was dragged there before we looked, or else a filter put it there.
    was_dragged = sighting.seen and sighting.by is By.CLIENT and not arrival.identity.flagged
    if was_dragged and not arrival.has_left_this_folder:
        return Meaning(place, _found(arrival))
    is_known = arrival.entry and not _we_passed(arrival.entry)
    return Meaning(place, None if is_known else Lesson(SPAM, Act.FILTERED))


def _we_passed(entry: Entry) -> bool:
    return entry.act is Act.VERDICT and entry.label == HAM and not entry.marked


def _put(folder: Folder) -> Lesson | None:
    return Lesson(folder.side, Act.SINGLED) if folder.side and folder.role in (Role.HAM, Role.SPAM) else None


def _found(arrival: Arrival) -> Lesson | None:
    """What a message teaches by lying in a folder. One that is known keeps what is known of it."""
    side, entry = arrival.folder.side, arrival.entry
    if side and (not entry or entry.act is Act.WITHDRAWN):
        return Lesson(side, Act.FOUND)
    return Lesson(SPAM, Act.MOVED, HAM) if side == SPAM and entry and _we_passed(entry) else None


def _on_record(arrival: Arrival, place: Place) -> Meaning | None:
    """The meaning of a message that is read again where it was, or None if it is new there."""
    old = arrival.old
    if not old or old.state in ABSENT:
        return None
    if old.state is State.MOVING:  # whether our move happened is not yet known
        return Meaning(old)
    if source := _untaught_source(arrival, old):
        return vetoed(arrival._replace(old=None), _move(arrival, place, source))
    if old.state not in (State.PRESENT, *COPIES) or not old.digest:
        is_old_mail = old.via is Via.SET_UP
        return vetoed(arrival, Meaning(place._replace(via=old.via), _found(arrival))) if is_old_mail else None
    if (pair := finished_copy(arrival.twins, arrival.folders)) and pair[0] == old:
        return vetoed(arrival._replace(old=None), _move(arrival, place, pair[1]))
    was_still_written = (
        old.via is Via.FILING and old.stamp.is_same_file(place.stamp) and old.stamp.size < place.stamp.size
    )
    is_overwritten = (
        arrival.folder.role in (Role.HAM, Role.SPAM) and old.digest != place.digest and not was_still_written
    )
    if is_overwritten:
        return None
    return Meaning(old._replace(name=place.name, stamp=place.stamp, digest=place.digest, alias=place.alias))


def _untaught_source(arrival: Arrival, old: Place) -> Place | None:
    """Where a message was moved from, if that taught nothing only because its folder was not yet an archive."""
    has_label_since = arrival.entry and arrival.entry.time * SECOND > old.since
    if old.cause != unclear_folder.__name__ or arrival.folder.side != HAM or has_label_since:
        return None
    sources = (twin for twin in arrival.twins if twin.state is State.MOVED and twin.target == old.folder)
    return max(sources, key=lambda twin: twin.since, default=None)


def finished_copy(twins: Sequence[Place], folders: Mapping[str, Folder]) -> tuple[Place, Place] | None:
    """The copy that has become a move, and its original. Of several, the person's last act wins."""
    still_held_in = {twin.folder for twin in twins if twin.state in HELD}
    for copy in sorted((twin for twin in twins if twin.state in COPIES), key=lambda twin: -twin.since):
        for original in twins:
            has_left = _was_deleted(original, folders[copy.folder], folders) and original.folder not in still_held_in
            in_time = copy.state is State.COPY or original.left < copy.since + SOON
            if has_left and original.since > copy.since and in_time:
                return copy, original
    return None


def _was_deleted(original: Place, copied_to: Folder, folders: Mapping[str, Folder]) -> bool:
    """Most clients delete by moving to Trash, and a folder with an unknown name may be one."""
    if original.state is not State.MOVED:
        return original.state is State.GONE and folders[original.folder].exists  # and was not just renamed
    if side_of(original, folders) == copied_to.side:  # so the copy says nothing new
        return False
    target = folders[original.target]
    return target.role is Role.TRASH or (target.is_guessed and copied_to.role in (Role.INBOX, Role.JUNK))


def may_be_half_of_a_rescue(arrival: Arrival) -> bool:
    """Whether new mail is worth a short wait, in case its twin leaves Junk."""
    is_in_junk = any(twin.state in HELD and side_of(twin, arrival.folders) == SPAM for twin in arrival.twins)
    return is_in_junk and arrival.folder.role is Role.INBOX and arrival.now - arrival.sighting.arrived < _PATIENCE


def precedence(folder: Folder) -> tuple[bool, bool, bool]:
    """The order in which to read folders.

    Junk follows the ham, since a message that went to both is spam, and one that lay in both is ham. The folders that
    teach nothing come last, since one of them may get the original of a copy.
    """
    return folder.side is None and not folder.is_inbox, folder.side == SPAM, folder.is_inbox
