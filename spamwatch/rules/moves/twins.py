"""Which twins count.

Twins have the same digest and the same topmost Received header. Yet two of them can be separate deliveries: not all
mail has that header, and a server's rule can deliver one message to two folders. Such a twin is disregarded.
"""

from collections.abc import Sequence

from spamwatch.labels import SPAM
from spamwatch.mail import DIGESTED
from spamwatch.rules.moves.arrival import LATE, SOON, Arrival, side_of
from spamwatch.rules.places import HELD, By, Place, Sighting, State, Via
from spamwatch.rules.roles import Role


def gone_twin(arrival: Arrival) -> Place | None:
    """The place that the message was moved from."""
    gone = [twin for twin in arrival.twins if twin.state is State.GONE] or [
        twin for twin in arrival.twins if _went_two_ways(arrival, twin)
    ]
    gone = [twin for twin in gone if not _was_purged(arrival, twin) and not _is_sent_again(arrival, twin)]
    latest = max((twin.since for twin in gone), default=0)

    def likelihood(twin: Place) -> tuple[bool, bool, int]:
        is_resynced = twin.folder == arrival.folder.name and latest - twin.since < SOON
        return twin.stamp == arrival.sighting.stamp, is_resynced, twin.since

    return max(gone, key=likelihood, default=None)


def held_twins(arrival: Arrival) -> list[Place]:
    """The places that the message may be a copy of."""
    held = [twin for twin in arrival.twins if twin.state in HELD]
    if arrival.folder.is_inbox:
        return [twin for twin in held if not _delivered_to_both(arrival, twin) and _is_clients_copy(arrival, twin)]
    return [twin for twin in held if not _filed_by_sieve(arrival, twin)]


def rebuilt_from(sighting: Sighting, alike: Sequence[Place]) -> list[Place]:
    """Of the places with a message's alias and route but another digest, those that are its twins all the same.

    Some clients move a message by uploading a rebuilt one. And a long message may have its digest from ledger format 2.
    """
    for place in alike:
        may_have_left = place.state is State.GONE or place.via is Via.FILING
        is_clients = sighting.by is By.CLIENT or sighting.seen or _kept_its_date(sighting, place)
        has_former_digest = sighting.stamp.size == place.stamp.size > DIGESTED
        if (may_have_left and is_clients) or has_former_digest:
            return [twin for twin in alike if twin.digest == place.digest]
    return []


def _went_two_ways(arrival: Arrival, twin: Place) -> bool:
    """Thunderbird copies a message to Junk and moves the original to Trash, where we may see it first."""
    if arrival.folder.role is not Role.JUNK or twin.state is not State.MOVED or arrival.now - twin.since > SOON:
        return False
    target = arrival.folders[twin.target]
    is_filed_away = target.side != SPAM and not target.is_inbox and twin.target != twin.folder
    return is_filed_away and side_of(twin, arrival.folders) != SPAM


def _was_purged(arrival: Arrival, twin: Place) -> bool:
    """It was deleted before this one came, which is then from a backup, or a copy of one that is still there."""
    if twin.state is not State.GONE or twin.folder == arrival.folder.name or not arrival.folders[twin.folder].exists:
        return False
    has_another = any(other.state in HELD and other != arrival.old for other in arrival.twins)
    return arrival.sighting.arrived - twin.since > (0 if has_another else LATE)


def _is_sent_again(arrival: Arrival, twin: Place) -> bool:
    """A moved message keeps its date, so one that is newer than its twin's leaving is a second delivery."""
    sighting, route = arrival.sighting, arrival.identity.route
    if arrival.folder.role is Role.DROP:
        return twin.stamp.date != sighting.stamp.date or sighting.arrived > twin.left
    is_resynced = twin.folder == arrival.folder.name and (route or sighting.by is By.CLIENT)
    if sighting.by is By.UNKNOWN or sighting.seen or is_resynced:
        return False
    # A client may delete before it uploads. Only a Received header tells that from a second delivery.
    return sighting.stamp.date > twin.left + (SOON if route and twin.state is State.GONE else 0)


def _delivered_to_both(arrival: Arrival, twin: Place) -> bool:
    """A Sieve script keeps a copy, or Gmail shows new mail under a label too."""
    if twin.folder == arrival.folder.name or twin.via is not Via.DELIVERY:
        return False
    may_be_a_quick_rescue = side_of(twin, arrival.folders) == SPAM and arrival.sighting.by is not By.SERVER
    return arrival.sighting.arrived - twin.since < LATE and not may_be_a_quick_rescue


def _is_clients_copy(arrival: Arrival, twin: Place) -> bool:
    """Whether a message in the inbox is a copy of its twin, and not the same mail sent again."""
    sighting, route = arrival.sighting, arrival.identity.route
    if arrival.folder.role is Role.DROP:
        return False
    if twin.folder == arrival.folder.name:  # a resync that has yet to delete the old file
        return sighting.by is not By.SERVER
    if sighting.stamp.is_same_file(twin.stamp) or sighting.seen or (route and sighting.by is By.UNKNOWN):
        return True
    is_uploaded = bool(route) and sighting.stamp.date > twin.stamp.date + SOON
    return side_of(twin, arrival.folders) == SPAM and (is_uploaded or _kept_its_date(sighting, twin))


def _filed_by_sieve(arrival: Arrival, twin: Place) -> bool:
    """A server's rule has delivered the mail once more, so emptying Junk must not make a rescue of it."""
    is_later = arrival.sighting.by is By.SERVER and arrival.sighting.stamp.date > twin.stamp.date
    return is_later and arrival.folder.role is not Role.JUNK and twin.folder != arrival.folder.name


def _kept_its_date(sighting: Sighting, twin: Place) -> bool:
    return sighting.stamp.date <= twin.stamp.date and sighting.arrived > twin.since
