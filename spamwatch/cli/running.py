"""Commands that set up, run and inspect the service."""

import os
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from spamwatch.cli import options
from spamwatch.cli.options import config_option, json_option, mailbox_option, say
from spamwatch.errors import SpamwatchError
from spamwatch.labels import LABELS, SPAM

if TYPE_CHECKING:
    from spamwatch.config import Config
    from spamwatch.folders.layouts import Layout


@click.command(context_settings=options.TAKES_EXTRAS)
@click.argument("folder", metavar="[DIR]", required=False, type=Path)
@click.option("--maildir", metavar="PATH", help="Filter this Maildir, or each that a quoted pattern matches.")
@config_option
def init(folder: Path | None, maildir: str | None) -> None:
    """Write a config, and make the folders beside it."""
    from spamwatch import config
    from spamwatch.service.opening import initialise

    options.refuse_extras("quote a pattern, so that the shell leaves it alone")
    path = folder.expanduser() if folder else options.config_path()
    if path.is_dir() or (folder and path.suffix not in (".yaml", ".yml")):
        path /= config.FILE_NAME
    settings, mailboxes = initialise(path, maildir)
    usual = Path(os.environ.get("SPAMWATCH_CONFIG") or config.default_folder() / config.FILE_NAME).absolute()
    command = "spamwatch" if settings.path == usual else f"spamwatch --config {shlex.quote(str(settings.path))}"
    say(f"Wrote {settings.path}")
    if not maildir:
        say(f"Next: put good mail in {settings.ham} and spam in {settings.spam}, then run: {command} run")
        say(f"It files whatever arrives in {settings.inbox}.")
        return
    if len(mailboxes) == 1:
        say(*_roles(mailboxes[0].layout))
    else:
        say(f"The pattern matches {len(mailboxes)} Maildirs now. Others are noticed when they appear.")
    say(f"Next: {command} run --dry-run, to watch what it would do with new mail; then the same without --dry-run")


def _roles(layout: "Layout") -> Iterator[str]:
    from spamwatch.sorting.meanings import AT_SET_UP

    yield "The mail that is there now will not move. It is training material:"
    folders = layout.folders()
    for label in (*LABELS, None):
        if names := [folder.name for folder in folders if AT_SET_UP.get(folder.role) == label]:
            yield f"  {label or 'neither':8}{', '.join(names)}"
    junk = layout.destination(SPAM)
    yield f"New spam will move to {junk.path}"
    if junk not in folders:
        yield "That folder does not exist yet. If your spam is in another, name it as `junk` in the config."


@click.command()
@click.option("--once", is_flag=True, help="File what is in the inbox, and exit.")
@click.option("--dry-run", is_flag=True, help="Show what would move, and change nothing.")
@click.option("--spamd", metavar="SOCKET|[HOST:]PORT", help="Also serve SpamAssassin's protocol.")
@mailbox_option
@config_option
def run(once: bool, dry_run: bool, spamd: str | None, wanted: str | None) -> None:
    """File new mail and learn from your moves, until stopped."""
    from dataclasses import replace

    from spamwatch.config import parse_address
    from spamwatch.service.opening import rehearsal

    if spamd and (once or dry_run):
        raise click.UsageError("--spamd does not go with --once or --dry-run")
    try:
        override = {"spamd": parse_address(spamd, Path())} if spamd else {}
    except ValueError as error:
        raise SpamwatchError(f"--spamd {error}") from None

    with ExitStack() as stack:

        def load() -> "Config":
            config = replace(options.load_config(), **override)  # type: ignore[arg-type]
            return stack.enter_context(rehearsal(config, wanted)) if dry_run else config

        if once:
            from spamwatch.service.once import file_once
            from spamwatch.sorting.retraining import retrain_site

            config = load()
            if config.site_ham:
                retrain_site(config)
            options.for_each(
                options.mailboxes_of(config, wanted, writable=True), lambda box: file_once(box, dry_run=dry_run)
            )
        else:
            from spamwatch.service.daemon import Daemon

            Daemon(load, wanted, dry_run=dry_run).run()


@click.command()
@json_option
@mailbox_option
@config_option
def status(as_json: bool, wanted: str | None) -> None:
    """Show what runs and what has been learnt. Fails if mail is stuck."""
    import json

    from spamwatch.sorting.status import status_of

    mailboxes = options.mailboxes_of(options.load_config(), wanted, writable=False)
    healthy = True
    for mailbox in mailboxes:
        found = status_of(mailbox)
        mailbox.release()
        if as_json:
            say(json.dumps(found))
        elif len(mailboxes) == 1:
            say(*_status_page(found))
        else:
            say(_status_line(found))
        if problem := found.get("error") or found.get("stuck"):
            options.complain(problem if "error" in found else f"mail is stuck: {problem}")
            healthy = False
    sys.exit(0 if healthy else 1)


def _when(seconds: float | None) -> str:
    return time.strftime("%F %T", time.localtime(seconds)) if seconds else "never"


def _status_line(found: dict[str, Any]) -> str:
    start = f"{found['mailbox']:32} {'running' if found.get('running') else 'stopped'}"
    if "error" in found:
        return f"{start}  FAULT"
    state = "STUCK" if found["stuck"] else f"needs {found['needs']}" if found["needs"] else f"{found['model']} model"
    return f"{start} {found['ham']:6} ham {found['spam']:6} spam {found['waiting']:5} waiting  {state}"


def _status_page(found: dict[str, Any]) -> Iterator[str]:
    yield f"Daemon     {'running' if found.get('running') else 'not running'}"
    if "error" in found:
        return
    yield f"Inbox      {found['inbox']}, {found['waiting']} waiting"
    yield f"Learnt     {found['ham']} ham and {found['spam']} spam, {found['corrections']} of them by correction"
    if found["own_verdicts"]:
        yield f"           and, provisionally, {found['own_verdicts']} that you left where they were filed"
    yield f"Retrained  {_when(found['retrained'])}" + ("" if found["retrained"] else "; run `spamwatch retrain`")
    if found["needs"]:
        yield f"Cut        none: nothing is junked until it has learnt {found['needs']}"
    else:
        yield f"Cut        {found['cut']:.2f}" + (", from the site model" if found["model"] == "site" else "")
    for kind in ("verdicts", "corrections"):
        if events := found[f"recent_{kind}"]:
            yield from ("", f"Recent {kind}")
            for event in events:
                score = f"{event['score']:6.2f} " if "score" in event else ""
                yield f"  {_when(event['time'])}  {event['label']:6} {score} {event['name']}"


@click.command()
@click.option("--system", is_flag=True, help="The sandboxed template unit, instead of the user unit.")
@config_option
def unit(system: bool) -> None:
    """Print a systemd unit for this installation and config."""
    from spamwatch.service import systemd

    click.echo(systemd.unit(options.load_config(), system=system), nl=False)
