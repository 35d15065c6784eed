"""Filing new mail: verdict, ledger, move, in that order.

A move is committed to the ledger before it is made, so no crash can make it look like the user's. Then the ledger is
synced, then the folders, and only then is the move confirmed. `recover` settles the moves that a crash left open.
"""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple

from spamwatch.errors import SpamwatchError, describe
from spamwatch.folders.files import Skipped
from spamwatch.folders.folder import Folder, OpenFolder, Role
from spamwatch.folders.moving import finish_copy, move
from spamwatch.folders.naming import candidate_names
from spamwatch.labels import SPAM
from spamwatch.sorting.judging import Judgement, judge, record
from spamwatch.sorting.looking import Look
from spamwatch.sorting.mailbox import Mailbox
from spamwatch.sorting.reading import Found
from spamwatch.sorting.tracking import Tracker, place_of
from spamwatch.storage.ledger import RECENT_EVENTS, Event
from spamwatch.storage.models import Model
from spamwatch.storage.places import Place

CHANGED = Skipped("changed while it was judged", unfinished=True)
MAYBE_RESCUED = Skipped("its twin in Junk may be about to leave", unfinished=True)
_RESCUE_SECONDS = 1.5  # between the copy and the deletion of a move over IMAP


class Filed(NamedTuple):
    found: Found
    judgement: Judgement
    folder: Folder
    name: str


@dataclass
class Outcome:
    filed: list[Filed] = field(default_factory=list)
    again: list[tuple[str, Skipped]] = field(default_factory=list)
    stuck: list[tuple[str, str]] = field(default_factory=list)  # name and cause


def file_mail(look: Look, files: Sequence[Found], model: Model, *, dry_run: bool, patient: bool) -> Outcome:
    """File those that are new arrivals. A `patient` caller comes back for one that may be half of a rescue."""
    mailbox, outcome = look.mailbox, Outcome()
    ledger, inbox = mailbox.ledger, mailbox.layout.inbox
    if not files:
        return outcome
    if mailbox.moves_open:
        recover(mailbox)
    with ExitStack() as stack:
        with ledger.transaction():
            tracker = stack.enter_context(Tracker(mailbox, look.folders, look.teacher))
            arrivals = tracker.appear(inbox, files)
            judgements = judge([found.reading for found in arrivals], model, mailbox.config, ledger)
            planned = _plan(mailbox, tracker, list(zip(arrivals, judgements, strict=True)), outcome, dry_run, patient)
            if dry_run:
                outcome.filed = planned
                return outcome
            ledger.places.put(map(_place, planned))
            moves = mailbox.moves_open = any(plan.folder is not inbox for plan in planned)

        failed = []
        for plan in planned:
            if plan.folder is inbox or _move(
                plan, tracker.open(inbox), tracker.open(plan.folder), mailbox.local, outcome
            ):
                outcome.filed.append(plan)
            else:
                failed.append(_place(plan))

        if moves:
            tracker.open(inbox).announce_departure()
        with ledger.transaction(durable=moves):
            ledger.places.remove(failed)
            record(ledger, [(filed.found.reading, filed.judgement) for filed in outcome.filed])
            ledger.add_events(list(map(_event, outcome.filed[-RECENT_EVENTS:])))
        if moves:
            tracker.sync()
            with ledger.transaction():
                ledger.places.confirm_moves()
            mailbox.moves_open = False
    return outcome


def _event(filed: Filed) -> Event:
    return Event(time.time(), "verdict", f"{filed.folder.name}/{filed.name}", *filed.judgement[:2])


def _plan(
    mailbox: Mailbox,
    tracker: Tracker,
    judged: list[tuple[Found, Judgement]],
    outcome: Outcome,
    dry_run: bool,
    patient: bool,
) -> list[Filed]:
    inbox = mailbox.layout.inbox
    targets = {verdict: mailbox.layout.destination(verdict) for verdict in {j.verdict for _, j in judged}}
    planned, taken = [], set()
    for found, judgement in judged:
        target = targets[judgement.verdict]
        if target is inbox or dry_run:
            planned.append(Filed(found, judgement, target, found.name))
            continue
        if patient and inbox.is_maildir and judgement.verdict == SPAM and tracker.twin_in_junk(found):
            status = tracker.open(inbox).status(found.name)
            if status and abs(time.time() - status.st_ctime) < _RESCUE_SECONDS:
                outcome.again.append((found.name, MAYBE_RESCUED))
                continue
        try:
            opened = tracker.open(target)
            opened.create()
            for name in candidate_names(tracker.open(inbox), found.name, opened):
                key = target.key(name)
                has_row = target.is_maildir and mailbox.ledger.places.at(target.name, [key])
                if (target.name, key) not in taken and not has_row and not opened.status(name):
                    taken.add((target.name, key))
                    planned.append(Filed(found, judgement, target, name))
                    break
        except (OSError, SpamwatchError) as error:
            outcome.stuck.append((found.name, describe(error)))
    return planned


def _place(plan: Filed) -> Place:
    place = place_of(plan.folder, plan.name, plan.found)
    return place if plan.folder.role is Role.INBOX else place._replace(source=plan.found.name)


def _move(plan: Filed, inbox: OpenFolder, target: OpenFolder, local: bool, outcome: Outcome) -> bool:
    name = plan.found.name
    try:
        if inbox.stamp(name) == plan.found.stamp:
            move(inbox, name, target, plan.name, local=local)
            return True
        outcome.again.append((name, CHANGED))
    except (FileExistsError, FileNotFoundError):
        outcome.again.append((name, CHANGED))
    except (OSError, SpamwatchError) as error:
        outcome.stuck.append((name, f"cannot move it to {target.folder.path}: {describe(error)}"))
    return False


def recover(mailbox: Mailbox) -> None:
    """Settle our moves that were begun but never confirmed. Only the process that has claimed the mailbox may."""
    ledger = mailbox.ledger
    folders = {folder.name: folder for folder in mailbox.layout.folders()}
    with ledger.transaction(), ExitStack() as stack:
        inbox = stack.enter_context(OpenFolder(mailbox.layout.inbox))
        opened = {name: stack.enter_context(OpenFolder(folder)) for name, folder in folders.items()}
        for place in ledger.places.in_transit():
            target = opened.get(place.folder)
            new_name = target and target.find(place.name)
            name = inbox.find(place.source or "")
            if not new_name:
                if name:  # otherwise it was moved, and the user has taken it on from there
                    ledger.places.remove([place])
            elif target and name:
                finish_copy(inbox, name, target, new_name)
        ledger.places.confirm_moves()
    mailbox.moves_open = False
