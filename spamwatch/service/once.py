"""`run --once`: catch up with the user's moves, file the inbox on every CPU, and return."""

import time

from spamwatch.errors import SpamwatchError
from spamwatch.folders.files import SETTLE_SECONDS
from spamwatch.service import journal
from spamwatch.service.metrics import Tally
from spamwatch.service.opening import open_for_filing
from spamwatch.service.station import Station
from spamwatch.sorting.looking import Look, compare
from spamwatch.sorting.mailbox import Mailbox
from spamwatch.sorting.reading import read_folders
from spamwatch.sorting.retraining import retrain, update_model
from spamwatch.storage import examples


def file_once(mailbox: Mailbox, *, dry_run: bool) -> None:
    """Raises an error if mail is stuck. Mail that is still being written is left for the next run.

    The caller releases the mailbox.
    """
    station = Station(mailbox, Tally(), dry_run=dry_run)
    open_for_filing(mailbox, dry_run=dry_run)
    station.log(*journal.report_lines(retrain(mailbox)))
    if lack := mailbox.model().summary.lack:
        station.log(journal.lack_line(lack))
    inbox, folders = mailbox.layout.inbox, mailbox.layout.folders()
    look = Look(mailbox, folders)
    names = compare(mailbox, inbox, contents=False).new
    if dry_run and not names:
        station.log("there is no new mail, so nothing would move")
    # The ledger keeps the tokens of the latest verdicts only, so the others need not be sent to it.
    for batch in read_folders({inbox: names}, mailbox.model(), mailbox.local, 3 * examples.MAX_VERDICTS):
        station.file(look, batch)
    station.conclude(look)

    deadline = time.monotonic() + SETTLE_SECONDS + 1
    while station.next_retry < deadline and station.unfinished:
        time.sleep(max(0, station.next_retry - time.monotonic()))
        if inbox.is_maildir:  # Dovecot may have renamed what we were about to move
            for name in compare(mailbox, inbox, contents=False).new:
                station.hint(inbox, name)
        station.work(folders)
        while station.hints:
            station.work(folders)
    if station.unfinished:
        station.log(f"{station.unfinished} left in the inbox: still being written")

    update_model(mailbox)
    if station.stuck:
        raise SpamwatchError(f"{len(station.stuck)} left in {inbox.path}: {next(iter(station.stuck.values()))}")
