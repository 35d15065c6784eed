"""How much of the mail that was there at set-up is fetched, where fetching it is a download."""

from collections import defaultdict

from spamwatch.labels import LABELS
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.rules import examples
from spamwatch.rules.moves.states import Change, after_each
from spamwatch.rules.places import Place, Via
from spamwatch.rules.roles import Role

_SENT = 500  # messages, whose replies and recipients are then known


def within_quota(box: OpenMailbox, waiting: list[Place]) -> list[Place]:
    """As much of this mail as the ledger would keep. The rest is spared."""
    if not box.store.is_remote or not waiting:
        return waiting
    ledger, folders, kinds = box.ledger, box.folders(), defaultdict(list)
    for place in waiting:
        kinds[folders[place.folder].side or folders[place.folder].role].append(place)
    totals = ledger.labels.totals()
    rooms: dict[str, int] = {
        label: max(examples.MAX_EXAMPLES - totals[label], examples.MAX_EXAMPLES // 10) for label in LABELS
    }
    wanted = {place for place in waiting if place.via is not Via.SET_UP}
    for kind, places in kinds.items():
        newest = sorted(places, key=lambda place: -place.stamp.date)[:_SENT]
        wanted |= set(newest) if kind is Role.SENT else examples.worth_fetching(places, rooms.get(kind, 0))
    with ledger.transaction():
        ledger.places.put(after_each(Change.SPARE, set(waiting) - wanted))
    return list(wanted)
