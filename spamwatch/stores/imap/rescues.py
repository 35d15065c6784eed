"""Telling mail that was rescued before we saw it in Junk from a new delivery.

It has our keyword, or is older than a message before it. So is what a fetcher brings with the first server's dates.
Therefore Junk must also have given out a UID that came and went unseen.
"""

import time
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence

from spamwatch.rules.places import SECOND, Sighting, Stamp
from spamwatch.stores.imap.answers import uid_of
from spamwatch.stores.imap.listings import Listing
from spamwatch.stores.store import Known

_OUT_OF_ORDER = 30 * SECOND  # more than deliveries that overtake each other
_LATELY = 600 * SECOND
_NEIGHBOURS = 5


def suspects(sightings: Sequence[Sighting]) -> list[Sighting]:
    return [one for one in sightings if one.has_our_keyword or one.stamp.date < time.time_ns() - _OUT_OF_ORDER]


def has_lost_mail(junk: Listing, known: Known) -> bool:
    """Whether Junk has lately given out a UID that we have not seen there."""
    start, end = f"{junk.state.validity}-", junk.state.next_uid
    places = [place for place in known.places if place.name.startswith(start)]
    long_past = [uid_of(place.name) + 1 for place in places if place.since < time.time_ns() - _LATELY]
    first = max([uid_of(known.horizon) if known.horizon.startswith(start) else 1, *long_past])
    seen = junk.uids.keys() | {uid_of(place.name) for place in places}
    return sum(first <= uid < end for uid in seen) < end - first


def neighbours(suspects: Sequence[Sighting], inbox: Iterable[str]) -> list[str]:
    """The names from a few before the first suspect on."""
    names = sorted(inbox)
    return names[max(0, bisect_left(names, min(one.name for one in suspects)) - _NEIGHBOURS) :]


def moved_in(suspects: Sequence[Sighting], stamps: Mapping[str, Stamp]) -> set[str]:
    latest_before, latest = {}, 0
    for name, stamp in sorted(stamps.items()):
        latest_before[name] = latest
        if stamp.date < time.time_ns() + _OUT_OF_ORDER:  # a date in the future would exempt all that follows
            latest = max(latest, stamp.date)
    return {
        s.name for s in suspects if s.has_our_keyword or s.stamp.date < latest_before.get(s.name, 0) - _OUT_OF_ORDER
    }
