"""The command that says how the filter is doing."""

import sys
import time
from collections.abc import Iterator
from typing import Any
lazy import json

import click
lazy from rich.cells import cell_len

from spamwatch.cli import options
from spamwatch.cli.options import config_option, json_option, mailbox_option, say
from spamwatch.errors import SpamwatchError, describe
lazy from spamwatch.mailbox.report.status import faults_in, status_of


@click.command()
@json_option
@mailbox_option
@config_option
def status(as_json: bool, wanted: str | None) -> None:
    """Say whether it works, and what it has learnt. Fails if something is broken."""
    try:
        config = options.load_config()
        mailboxes = options.mailboxes_of(config, wanted)
    except (OSError, SpamwatchError) as error:
        if not as_json and options.config_path().exists() and not wanted:
            say(f"Broken: {describe(error)}", "A daemon that was already running keeps its old settings meanwhile.")
        raise
    statuses, faults = [], []
    for mailbox in mailboxes:
        with mailbox.open(writable=False) as box:
            statuses.append(status_of(box))
        faults += [fault if len(mailboxes) == 1 else f"[{mailbox.name}] {fault}" for fault in faults_in(statuses[-1])]
    if as_json:
        say(*map(json.dumps, statuses))
    elif statuses:
        say(_headline(statuses, faults, options.command_for(config)), "")
        say(*(_status_page(statuses[0]) if len(statuses) == 1 else map(_status_line, statuses)))
    for fault in faults:
        options.complain(fault)
    sys.exit(bool(faults))


def _headline(statuses: list[dict[str, Any]], faults: list[str], command: str) -> str:
    if faults:
        return f"Broken: {faults[0]}"
    to_start = "" if all(found["running"] for found in statuses) else f" To have it file new mail: {command} start"
    if len(statuses) == 1 and (needs := statuses[0]["needs"]):
        how = "Move spam to Junk as it comes" if statuses[0]["inbox"] else "Teach it with spamc -L"
        if statuses[0]["folders"] and statuses[0]["folders"][0]["role"] != "inbox":
            how = "Put some mail in the ham and spam folders"
        return f"Still learning: it needs {needs} before it goes by scores. {how}.{to_start}"
    learning = sum(bool(found["needs"]) for found in statuses)
    rest = f" {learning} of {len(statuses)} mailboxes are still learning." if learning else ""
    return f"Ready, but not running.{to_start}{rest}" if to_start else f"Working.{rest}"


def folder_table(rows: list[tuple[str, str, str]]) -> Iterator[str]:
    width = min(40, max(cell_len(name) for name, _, _ in rows))
    return (f"  {name}{' ' * (width - cell_len(name))}  {role:8} {reason}" for name, role, reason in rows)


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
        yield f"           and, provisionally, {found['own_verdicts']} by its own verdicts"
    yield f"Retrained  {_when(found['retrained'])}"
    if found["needs"]:
        yield f"Cut        none: nothing is junked by its score until it has learnt {found['needs']}"
    else:
        yield f"Cut        {found['cut']:.2f}, the score from which mail is spam" + (
            f"; {found['site_share']:.0%} of it is the site model's" if found["site_share"] else ""
        )
    yield from (f"Server     {refusal}" for refusal in found["refusals"])
    yield from (f"Skipped    {files['count']}: {files['cause']}" for files in found["skipped"])
    if found["folders"] and found["folders"][0]["role"] == "inbox":
        yield from ("", "Folders", *folder_table([tuple(folder.values()) for folder in found["folders"]]))
    for kind in ("verdicts", "corrections"):
        if events := found[f"recent_{kind}"]:
            yield from ("", f"Recent {kind}")
            for event in events:
                score = f"{event['score']:6.2f} " if "score" in event else ""
                yield f"  {event['id']}  {_when(event['time'])}  {event['label']:6} {score} {event['name']}"
