"""Filing new mail: each message gets a verdict, and stays or moves."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from spamwatch.batch.reader import Found
from spamwatch.errors import OutageError
from spamwatch.labels import SPAM
from spamwatch.mailbox.file.verdicts import Judged, judge_all, record
from spamwatch.mailbox.follow.intents import Move, moving
from spamwatch.mailbox.follow.tracker import Tracker
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.rules.moves.core import may_be_half_of_a_rescue
from spamwatch.rules.places import Place, State
from spamwatch.rules.roles import Folder
from spamwatch.rules.verdict import Judgement, spared
from spamwatch.stores.store import Obstacle, Skipped

_MAYBE_RESCUED = Skipped(Obstacle.BUSY, "its twin in Junk may be about to leave")


class Filed(NamedTuple):
    found: Found
    judgement: Judgement
    folder: Folder
    place: Place

    @property
    def judged(self) -> Judged:
        reading = self.found.reading.known_as(self.place.digest)
        return Judged(f"{self.folder.name}/{self.place.name}", reading, self.judgement)


@dataclass
class Filing:
    filed: list[Filed] = field(default_factory=list)
    unmoved: list[tuple[str, Skipped]] = field(default_factory=list)
    outage: str = ""  # why the verdicts are not recorded, if they are not


def file_mail(tracker: Tracker, files: Sequence[Found], *, patient: bool) -> Filing:
    """File those that are new mail. A `patient` caller comes back for one that may be half of a rescue."""
    box, filing = tracker.box, Filing()
    leaving: list[Filed] = []
    with box.places_lock:
        new = tracker.arrive(box.store.inbox, files)
        readings = [one.found.reading.known_as(one.meaning.place.digest) for one in new]
        judgements, filing.outage = judge_all(readings, box.model(), box.config, box)
        for (found, arrival, meaning), judgement in zip(new, judgements, strict=True):
            if patient and judgement.verdict == SPAM and may_be_half_of_a_rescue(arrival):
                filing.unmoved.append((found.sighting.name, _MAYBE_RESCUED))
                continue
            judgement = spared(judgement) if found.sighting.seen else judgement
            plan = Filed(found, judgement, box.store.destination(judgement.verdict), meaning.place)
            (filing.filed if plan.folder.is_inbox or box.config.dry_run else leaving).append(plan)
        staying = [plan.place for plan in filing.filed]
        with moving(box, [Move(plan.found.sighting, plan.place, plan.folder.name) for plan in leaving]) as results:
            for plan, result in zip(leaving, results, strict=True):
                if isinstance(result, Skipped):
                    filing.unmoved.append((plan.place.name, result))
                else:
                    filing.filed.append(plan._replace(place=result or plan.place))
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
