"""Filing new mail: each message gets a verdict, and stays or moves."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from spamwatch.batch.reader import Found
from spamwatch.errors import DatabaseAwayError
from spamwatch.labels import SPAM
from spamwatch.ledger.models import Model
from spamwatch.mailbox.intents import Move, Result, carry_out
from spamwatch.mailbox.mailbox import Mailbox
from spamwatch.mailbox.tracker import Tracker
from spamwatch.mailbox.verdicts import Judged, judge_anyhow, record
from spamwatch.rules.moves import Step
from spamwatch.rules.places import Place, State
from spamwatch.rules.roles import Folder
from spamwatch.rules.verdict import Judgement, spared
from spamwatch.stores.store import Obstacle, Skipped

MAYBE_RESCUED = Skipped(Obstacle.BUSY, "its twin in Junk may be about to leave")


class Filed(NamedTuple):
    found: Found
    judgement: Judgement
    folder: Folder
    place: Place


class Outcome(NamedTuple):
    filed: list[Filed]
    unmoved: list[tuple[str, Skipped]]


Defer = Callable[[Mailbox, Judged], None]


def file_mail(
    tracker: Tracker, files: Sequence[Found], model: Model, *, patient: bool, defer: Defer | None = None
) -> Outcome:
    """File those that are new arrivals. A `patient` caller comes back for one that may be half of a rescue.

    While the database is away, mail is filed only if the caller will record its verdict later.
    """
    mailbox, outcome = tracker.mailbox, Outcome([], [])
    ledger, store = mailbox.ledger, mailbox.store
    leaving: list[Filed] = []

    def record_verdicts(results: Sequence[Result]) -> None:
        ledger.places.put(filed.place for filed in outcome.filed)
        for plan, result in zip(leaving, results, strict=True):
            if isinstance(result, Skipped):
                outcome.unmoved.append((plan.place.name, result))
            else:
                outcome.filed.append(plan._replace(place=result or plan.place))
        judged = [Judged(f"{f.folder.name}/{f.place.name}", f.found.reading, f.judgement) for f in outcome.filed]
        if fault and defer:
            for one in judged:
                defer(mailbox, one)
        else:
            record(ledger, judged)

    with mailbox.places_lock:
        arrivals = tracker.arrive(store.inbox, files)
        judgements, fault = judge_anyhow([found.reading for found, _ in arrivals], model, mailbox.config, mailbox)
        if fault and not defer:
            raise DatabaseAwayError(fault)
        for (found, meaning), judgement in zip(arrivals, judgements, strict=True):
            if patient and meaning.step is Step.WAIT and judgement.verdict == SPAM:
                outcome.unmoved.append((found.sighting.name, MAYBE_RESCUED))
                continue
            judgement = spared(judgement) if found.sighting.seen else judgement
            plan = Filed(found, judgement, store.destination(judgement.verdict), meaning.place)
            (outcome.filed if plan.folder.is_inbox or mailbox.config.dry_run else leaving).append(plan)
        if leaving:
            carry_out(
                mailbox, [Move(plan.found.sighting, plan.place, plan.folder.name) for plan in leaving], record_verdicts
            )
        elif outcome.filed:
            with ledger.transaction():
                record_verdicts([])
        if outcome.filed:
            announce_moves(mailbox)
    return outcome


def announce_moves(mailbox: Mailbox) -> None:
    if not mailbox.config.dry_run and mailbox.ledger.places.in_state(State.FILED, 1):
        mailbox.store.announce_moves(mailbox.store.inbox.name)
