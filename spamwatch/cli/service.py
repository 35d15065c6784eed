"""Commands that set up, run and inspect the service."""

import os
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any
lazy import json
lazy from dataclasses import replace

import click
lazy from rich.cells import cell_len

from spamwatch.cli import options
from spamwatch.cli.options import config_option, json_option, mailbox_option, say
from spamwatch.config import paths
from spamwatch.errors import SpamwatchError
from spamwatch.labels import SPAM
lazy from spamwatch.cli.training import retrain_in_turn
lazy from spamwatch.config.accounts import parse_server
lazy from spamwatch.config.settings import Address, Config, parse_address, parse_database
lazy from spamwatch.daemon import systemd
lazy from spamwatch.daemon.loop import Daemon
lazy from spamwatch.daemon.once import file_once
lazy from spamwatch.mailbox.report.status import faults_in, status_of
lazy from spamwatch.mailbox.site_model import retrain_site
lazy from spamwatch.mailbox.startup import initialise, rehearsal
lazy from spamwatch.stores.store import Store


@click.command(context_settings=options.TAKES_EXTRAS)
@click.argument("folder", metavar="[DIR]", required=False, type=Path)
@click.option("--maildir", metavar="PATH", help="Filter this Maildir, or each that a quoted pattern matches.")
@click.option("--imap", metavar="URL", help="Filter this account, such as imaps://ann@example.org@imap.example.org.")
@click.option("--password-command", metavar="COMMAND", help="Prints the account's password.")
@click.option("--token-command", metavar="COMMAND", help="Prints its OAuth 2 token, instead.")
@click.option("--spamd", metavar="SOCKET|[HOST:]PORT", help="Serve spamd there. By itself: keep no folders.")
@click.option("--database", metavar="URL", help="Share what is learnt, in postgresql://user@host/name.")
@config_option
def init(folder: Path | None, **store: str | None) -> None:
    """Write a config, and set up plain folders, a Maildir, an IMAP account or a spamd server."""

    options.refuse_extras("quote a pattern, so that the shell leaves it alone")
    path = folder.expanduser() if folder else options.config_path()
    if path.is_dir() or (folder and path.suffix not in (".yaml", ".yml")):
        path /= paths.CONFIG_NAME
    keys = {key: value for key, value in store.items() if value}
    if maildir := keys.get("maildir"):
        keys["maildir"] = os.path.abspath(os.path.expanduser(maildir))
    for key, parse in (("imap", parse_server), ("database", parse_database), ("spamd", _spamd_address)):
        try:
            if key in keys and isinstance(parsed := parse(keys[key]), Path):
                keys[key] = str(parsed)
        except ValueError as error:
            raise SpamwatchError(f"--{key} {error}") from None
    if keys.keys() - {"database"} == {"spamd"}:
        keys["folders"] = "false"
    is_plain = keys.keys() <= {"database"}
    if is_plain and not folder and path == Path(paths.default_config()):
        keys |= {name: f"~/spamwatch-mail/{name}" for name in ("inbox", "ham", "spam")}
    settings, mailboxes = initialise(path, keys)
    usual = Path(paths.config_path()).absolute()
    command = "spamwatch" if settings.path == usual else f"spamwatch --config {shlex.quote(str(settings.path))}"
    say(f"Wrote {settings.path}")
    if not settings.folders:
        say(f"Next: {command} run. Each user gets a mailbox when you first teach it, with `spamc -u USER -L spam`.")
        if isinstance(settings.spamd, tuple):
            say("Over TCP, anyone who can connect could do that, so it is refused until you set spamd_tell_over_tcp.")
        return
    if is_plain:
        say(f"Next: put good mail in {settings.ham} and spam in {settings.spam}, then run: {command} run")
        say(f"It files whatever arrives in {settings.inbox}.")
        return
    if len(mailboxes) == 1:
        say(*_roles(mailboxes[0].store))
    else:
        say(f"The pattern matches {len(mailboxes)} Maildirs now. Others are noticed when they appear.")
    if settings.accounts:
        say(
            f"Fetching a sample of the mail to learn from. If this is interrupted, `{command} retrain` goes on with it."
        )
        retrain_in_turn(mailboxes)
    say(f"Next: {command} run --dry-run, to watch what it would do with new mail; then the same without --dry-run")


def _spamd_address(text: str) -> Address:

    return parse_address(text, Path())


def _roles(store: Store) -> Iterator[str]:
    yield "The mail that is there now will not move. In the inbox and archives it teaches ham, and in junk, spam."
    folders = store.folders()
    yield from _folder_table([(folder.title, folder.role, folder.basis) for folder in folders])
    junk = store.destination(SPAM)
    yield f"New spam will move to {store.address(junk.name)}"
    if junk not in folders:
        yield "That folder does not exist yet. If your spam is in another, name it as `junk` in the config."
    else:
        yield "To change a role, name the folder under that key in the config."


def _folder_table(rows: list[tuple[str, str, str]]) -> Iterator[str]:

    width = min(40, max(cell_len(name) for name, _, _ in rows))
    return (f"  {name}{' ' * (width - cell_len(name))}  {role:8} {reason}" for name, role, reason in rows)


@click.command()
@click.option("--once", is_flag=True, help="File what is in the inbox, and exit.")
@click.option("--dry-run", is_flag=True, help="Show what would move, and change nothing.")
@click.option("--spamd", metavar="SOCKET|[HOST:]PORT", help="Also serve SpamAssassin's protocol.")
@mailbox_option
@config_option
def run(once: bool, dry_run: bool, spamd: str | None, wanted: str | None) -> None:
    """File new mail and learn from your moves, until stopped."""

    if spamd and (once or dry_run):
        raise click.UsageError("--spamd does not go with --once or --dry-run")
    try:
        override = {"spamd": _spamd_address(spamd)} if spamd else {}
    except ValueError as error:
        raise SpamwatchError(f"--spamd {error}") from None

    with ExitStack() as stack:

        def load() -> Config:
            config = replace(options.load_config(), **override)  # type: ignore[arg-type]
            if not config.folders and (once or dry_run or wanted or not config.spamd):
                raise SpamwatchError(f"{config.path}: with `folders: false`, `run` only serves spamd, for every user")
            return stack.enter_context(rehearsal(config, wanted)) if dry_run else config

        if once:
            config = load()
            if config.site_ham:
                retrain_site(config)
            options.for_each(options.mailboxes_of(config, wanted), file_once)
        else:
            Daemon(load, wanted).run()


@click.command()
@json_option
@mailbox_option
@config_option
def status(as_json: bool, wanted: str | None) -> None:
    """Show what runs and what has been learnt. Fails if mail is stuck or unreadable."""

    mailboxes = options.mailboxes_of(options.load_config(), wanted)
    healthy = True
    for mailbox in mailboxes:
        with mailbox.open(writable=False) as box:
            found = status_of(box)
        if as_json:
            say(json.dumps(found))
        elif len(mailboxes) == 1:
            say(*_status_page(found))
        else:
            say(_status_line(found))
        for fault in faults_in(found):
            options.complain(fault if len(mailboxes) == 1 else f"[{mailbox.name}] {fault}")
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
    yield (
        f"Inbox      {found['inbox']}, {found['waiting']} waiting"
        if found["inbox"]
        else f"User       {found['mailbox']}"
    )
    yield f"Learnt     {found['ham']} ham and {found['spam']} spam, {found['corrections']} of them by correction"
    if found["other_filters_spam"]:
        yield f"           and {found['other_filters_spam']} that another filter put in Junk"
    if found["own_verdicts"]:
        yield f"           and, provisionally, {found['own_verdicts']} that you left where they were filed"
    yield f"Retrained  {_when(found['retrained'])}" + ("" if found["retrained"] else "; run `spamwatch retrain`")
    if found["needs"]:
        yield f"Cut        none: nothing is junked until it has learnt {found['needs']}"
    else:
        yield f"Cut        {found['cut']:.2f}" + (
            f", {found['site_share']:.0%} from the site model" if found["site_share"] else ""
        )
    yield from (f"Server     {refusal}" for refusal in found["refusals"])
    yield from (f"Skipped    {files['count']}: {files['cause']}" for files in found["skipped"])
    if found["folders"] and found["folders"][0]["role"] == "inbox":
        yield from ("", "Folders", *_folder_table([tuple(folder.values()) for folder in found["folders"]]))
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

    click.echo(systemd.unit(options.load_config(), system=system), nl=False)
