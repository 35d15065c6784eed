"""Filing new mail: each message gets a verdict, and stays or moves."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from spamwatch.batch.reader import Found, read_folders
from spamwatch.errors import OutageError
from spamwatch.labels import HAM, SPAM, UNSURE
from spamwatch.mailbox.file.verdicts import Judged, cut_of, judge_all, record
from spamwatch.mailbox.follow.intents import Move, moving
from spamwatch.mailbox.follow.scan import locate
from spamwatch.mailbox.follow.tracker import Tracker
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.rules.moves.core import may_be_half_of_a_rescue
from spamwatch.rules.places import Place, State, Via
from spamwatch.rules.roles import Folder, Role
from spamwatch.rules.verdict import Judgement, spared
from spamwatch.stores.store import Obstacle, Skipped
lazy from spamwatch.bag import Bag

_AGAIN_SECONDS = 3 * 86400
_MAYBE_RESCUED = Skipped(Obstacle.BUSY, "its twin in Junk may be about to leave")


class Filed(NamedTuple):
    found: Found
    judgement: Judgement
    folder: Folder
    place: Place

    @property
    def judged(self) -> Judged:
        reading = self.found.reading.known_as(self.place.digest)
        read_on = self.found.sighting.read_on if self.folder.role is Role.INBOX else 0
        return Judged(f"{self.folder.name}/{self.place.name}", reading, self.judgement, read_on=read_on)


@dataclass
class Filing:
    filed: list[Filed] = field(default_factory=list)
    unmoved: list[tuple[str, Skipped]] = field(default_factory=list)
    outage: str = ""  # why the verdicts are not recorded, if they are not


def file_mail(tracker: Tracker, files: Sequence[Found], *, patient: bool) -> Filing:
    """File those that are new mail. A `patient` caller comes back for one that may be half of a rescue."""
    box, filing, plans = tracker.box, Filing(), []
    with box.places_lock:
        new = tracker.arrive(box.store.inbox, files)
        readings = [one.found.reading.known_as(one.meaning.place.digest) for one in new]
        judgements, filing.outage = judge_all(readings, box.model(), box.config, box)
        for (found, arrival, meaning), judgement in zip(new, judgements, strict=True):
            if patient and judgement.verdict == SPAM and may_be_half_of_a_rescue(arrival):
                filing.unmoved.append((found.sighting.name, _MAYBE_RESCUED))
            else:
                plans.append(_plan(box, found, judgement, meaning.place))
        return _carry_out(box, plans, filing)


def file_again(box: OpenMailbox) -> Filing:
    """After a correction, junk the recent unread mail that we left in the inbox, and that the new model calls spam."""
    ledger, model, inbox = box.ledger, box.model(), box.store.inbox
    correction = box.own_model().summary.last_junking
    if inbox.role is not Role.INBOX or correction <= float(ledger.store_facts["judged again"] or 0):
        return Filing()
    with box.places_lock:
        tokens = ledger.labels.tokens([entry.digest for entry in ledger.labels.passed(time.time() - _AGAIN_SECONDS)])
        scores = model.weights.score([Bag.from_stored(*stored) for stored in tokens.values()])
        spam = [digest for digest, score in zip(tokens, scores, strict=True) if score >= cut_of(model, box.config)]
        places = {
            place.name: place
            for place in locate(box, spam)[0]
            if (place.folder, place.state, place.via, place.cause) == (inbox.name, State.PRESENT, Via.DELIVERY, "")
        }
        unread = [one for batch in read_folders(box.store, {inbox: list(places)}, model) for one in batch.found]
        readings = [one.reading.known_as(places[one.sighting.name].digest) for one in unread]
        judgements, outage = judge_all(readings, model, box.config, box)
        plans = [_plan(box, one, j, places[one.sighting.name]) for one, j in zip(unread, judgements, strict=True)]
        if outage:
            return Filing()
        filing = _carry_out(box, [plan for plan in plans if plan.judgement.verdict == SPAM], Filing())
        with ledger.transaction():
            ledger.store_facts["judged again"] = correction
    return filing


def _plan(box: OpenMailbox, found: Found, judgement: Judgement, place: Place) -> Filed:
    judgement = spared(judgement) if found.sighting.seen else judgement
    if judgement.verdict != UNSURE or box.store.inbox.role is Role.DROP:
        return Filed(found, judgement, box.store.destination(judgement.verdict), place)
    folder = box.store.destination(UNSURE if judgement.is_in_doubt and not found.sighting.seen else HAM)
    # What waits in the unsure folder is no example of ham.
    return Filed(found, judgement._replace(spared=judgement.spared or not folder.is_inbox), folder, place)


def _carry_out(box: OpenMailbox, plans: list[Filed], filing: Filing) -> Filing:
    leaving: list[Filed] = []
    for plan in plans:
        (filing.filed if plan.folder.is_inbox or box.config.dry_run else leaving).append(plan)
    staying = [plan.place for plan in filing.filed]
    with moving(box, [Move(plan.found.sighting, plan.place, plan.folder.name) for plan in leaving]) as results:
        for plan, result in zip(leaving, results, strict=True):
            if isinstance(result, Skipped):
                filing.unmoved.append((plan.place.name, result))
            else:
                filing.filed.append(plan._replace(place=result))
        try:
            if filing.filed and not filing.outage:
                record(box.ledger, [one.judged for one in filing.filed], durable=bool(leaving))
        except OutageError as error:
            filing.outage = str(error)
    if staying:
        with box.ledger.transaction():
            box.ledger.places.put(staying)
    if filing.filed:
        announce_moves(box)
    return filing


def announce_moves(box: OpenMailbox) -> None:
    if not box.config.dry_run and box.ledger.places.in_state(State.FILED, 1):
        box.store.announce_moves(box.store.inbox.name)
