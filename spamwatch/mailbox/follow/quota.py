"""How much of the mail that was there at set-up is fetched, where fetching it is a download."""

from collections import Counter

from spamwatch.labels import HAM, SPAM
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.rules import examples
from spamwatch.rules.moves.states import Change, after
from spamwatch.rules.places import State
from spamwatch.rules.roles import Role

_SENT = 500  # messages, whose replies are then known


def spare_the_oldest(box: OpenMailbox, *, guessed: bool) -> None:
    """Leave only as much to be fetched as the ledger would keep, of the folders with guessed roles or of the others."""
    if not box.store.is_remote:
        return
    ledger, folders = box.ledger, box.folders()
    with box.places_lock:
        waiting = [p for p in ledger.places.in_state(State.UNFETCHED) if folders[p.folder].is_guessed == guessed]
        totals = ledger.labels.totals() if waiting else {HAM: 0, SPAM: 0}
        room = Counter(
            {HAM: examples.MAX_EXAMPLES - totals[HAM], SPAM: examples.MAX_EXAMPLES - totals[SPAM], Role.SENT: _SENT}
        )
        spared = []
        for place in sorted(waiting, key=lambda place: (place.stamp.date, place.name), reverse=True):
            kind = folders[place.folder].side or folders[place.folder].role
            room[kind] -= 1
            if room[kind] < 0:
                spared.append(after(Change.SPARE, place))
        with ledger.transaction():
            ledger.places.put(spared)
