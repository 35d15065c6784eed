"""Commands that show what was filed, and put it right."""

import sys
import time
from itertools import islice
lazy import json

import click
lazy from rich.cells import set_cell_size

from spamwatch.cli import options
from spamwatch.cli.options import config_option, json_option, mailbox_option, say
from spamwatch.errors import SpamwatchError, describe, printable
from spamwatch.labels import HAM, LABELS, SPAM, UNSURE, Label
lazy from spamwatch.mailbox.file import corrections
lazy from spamwatch.mailbox.follow.tracker import Tracker
lazy from spamwatch.mailbox.mailbox import OpenMailbox
lazy from spamwatch.mailbox.report import history as past
lazy from spamwatch.mailbox.report.digest import store_digest
lazy from spamwatch.mailbox.retrain import refresh_model
lazy from spamwatch.review.server import serve


@click.command()
@click.option("--verdict", type=click.Choice([HAM, UNSURE, SPAM]), help="Only these.")
@click.option("--days", metavar="N", type=click.FloatRange(0, min_open=True), help="Only the last N days.")
@click.option("--limit", metavar="N", type=click.IntRange(0, 10**9), default=50, show_default=True)
@click.option("--misplaced", is_flag=True, help="Instead, the labelled mail that looks wrongly filed, worst first.")
@json_option
@mailbox_option
@config_option
def history(
    verdict: str | None, days: float | None, limit: int, misplaced: bool, as_json: bool, wanted: str | None
) -> None:
    """List verdicts, newest first."""
    mailbox, start = options.one_mailbox(wanted, writable=True), past.since(days)
    if misplaced:
        events = iter([e for e in past.misplaced(mailbox) if e.time >= start and verdict in (None, e.label)])
    else:
        events = mailbox.ledger.history.verdicts([verdict] if verdict else [HAM, UNSURE, SPAM], start)
    lines = past.lines(mailbox, islice(events, limit))
    for line in lines:
        event = line.event
        if as_json:
            then = {
                "id": line.id,
                "time": event.time,
                "verdict": event.label,
                "score": event.score,
                "reason": event.reason,
            }
            now = {
                "from": line.sender,
                "subject": line.subject,
                "folder": line.folder,
                "untaught": line.untaught or None,
            }
            say(json.dumps(then | (now if line.folder else dict.fromkeys(now))))
        else:
            when = time.strftime("%m-%d %H:%M", time.localtime(event.time))
            folder, sender = (
                set_cell_size(printable(line.folder or "(gone)" * mailbox.config.folders), 10),
                set_cell_size(printable(line.sender), 32),
            )
            say(f"{line.id}  {when}  {event.label:6} {event.score:z6.1f}  {folder}  {sender}  {line.subject[:80]}")
            if line.label not in ("", event.label) and not misplaced:
                say(f"{'':14}you have labelled it {line.label}")
            if line.untaught:
                say(f"{'':14}its move to {line.folder} taught nothing: {line.untaught}")
    if limit and not lines and not as_json:
        say("Nothing looks misplaced." if misplaced else "No such verdicts.")
    if next(events, None):
        options.complain(f"there are more than these {limit}; to see them, raise --limit")


@click.command()
@click.argument("label", type=click.Choice(LABELS))
@click.argument("messages", metavar="ID|FILE...", nargs=-1, required=True)
@mailbox_option
@config_option
def mark(label: Label, messages: tuple[str, ...], wanted: str | None) -> None:
    """Say that messages are ham or spam, and move them there."""
    box, wishes = options.one_mailbox(wanted, writable=True, create=True), []
    for what in messages:
        try:
            wishes.append(corrections.wish_for(box, label, what))
        except (OSError, SpamwatchError) as error:
            options.complain(describe(error))
    failed = len(wishes) < len(messages)
    for wish, earlier, moved_to in corrections.correct(Tracker(box), wishes):
        if wish.cause:
            options.complain(f"{wish.name}: neither moved nor learnt yet, and `run` will try again: {wish.cause}")
            failed |= wish.digest in {given.digest for given in wishes}
        elif earlier.places:
            say(f"{wish.name}: {wish.label}" + (f", moved to {moved_to.title}" if moved_to else ""))
        else:
            say(f"{wish.name}: {wish.label}; no folder of the mailbox holds it, so nothing moved")
    refresh_model(box)
    sys.exit(failed)


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any that is free.")
@mailbox_option
@config_option
def review(port: int, wanted: str | None) -> None:
    """Check and correct verdicts in your browser."""
    serve(options.config_path(), wanted, port, lambda link: say(f"Open {link}", "Ctrl-C stops."))


@click.command()
@mailbox_option
@config_option
def digest(wanted: str | None) -> None:
    """Put a list of what was junked in the inbox now."""
    config = options.load_config()
    if not config.folders:
        raise SpamwatchError("this host keeps no mail, so it has no inbox for a digest")
    mailboxes = options.mailboxes_of(config, wanted)

    def one(box: OpenMailbox) -> None:
        subject, prefix = store_digest(box), f"[{box.name}] " if len(mailboxes) > 1 else ""
        where = "In the inbox now" + ("" if config.maildir or config.accounts else f", to be filed in {config.ham}")
        say(prefix + (f"{where}: {subject}" if subject else "Nothing new was junked, so there is no digest."))

    options.for_each(mailboxes, one)
