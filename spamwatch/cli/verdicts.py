"""Commands that give a verdict on mail that they are handed."""

import sys
from collections.abc import Iterator
from math import inf
lazy import json
lazy import shutil
lazy from collections import Counter
lazy from json import dumps

import click

from spamwatch.cli import options
from spamwatch.cli.options import config_option, json_option, mailbox_option, say
from spamwatch.errors import SpamwatchError, describe
lazy from spamwatch.mail import MAX_SIZE, UTF16_MARKS
lazy from spamwatch.mail.identity import is_id
lazy from spamwatch.mail.marking import mark
lazy from spamwatch.mailbox.file.delivery import check_and_record
lazy from spamwatch.mailbox.report import classification, explanation
lazy from spamwatch.stores.forms import INDEX
lazy from spamwatch.stores.imports import Source, find_sources
lazy from spamwatch.stores.store import Obstacle


class _ManyPaths(click.Command):
    """click's parser takes quadratic time over thousands of arguments, so the paths at the end bypass it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        parsed = max((i for i, arg in enumerate(args) if arg.startswith("-")), default=0) + 3
        rest = super().parse_args(ctx, args[:parsed])
        ctx.params["paths"] = (*(ctx.params["paths"] or ()), *args[parsed:])
        return rest


@click.command(cls=_ManyPaths)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@json_option
@mailbox_option
@config_option
def classify(paths: tuple[str, ...], as_json: bool, wanted: str | None) -> None:
    """Judge files, mbox files, folders or - for standard input. Changes nothing."""
    mailbox = options.one_mailbox(wanted, writable=False)
    model = mailbox.model()
    errors, fault = [], ""

    def on_error(error: str) -> None:
        options.complain(error)
        errors.append(error)

    def sources() -> Iterator[Source]:
        for path in paths:
            try:
                yield from find_sources(path)
            except (OSError, SpamwatchError) as error:
                on_error(describe(error))

    numbers: Counter[str] = Counter()
    for batch in classification.classify(mailbox.mailbox, model, sources()):
        lines = []
        for path, in_mbox, verdict, score, limit in batch.rows:
            if in_mbox:
                numbers[path] += 1
            where = f"{path}#{numbers[path]}" if in_mbox else path
            if as_json:
                number = f', "number": {numbers[path]}' if in_mbox else ""
                lines.append(f'{{"path": {dumps(path)}, "verdict": "{verdict}", "score": {score!r}{number}}}')
            else:
                lines.append(f"{verdict:6} {score:7.2f}  {where}")
            if limit:
                options.complain(f"{where}: read in part: {limit}")
        say(*lines)
        if batch.fault and not fault:
            fault = batch.fault
            options.complain(f"judged without your labels: {fault}")
        for source, why in batch.skipped:
            if why.obstacle is not Obstacle.NOT_MAIL or not source.below:
                on_error(f"{source.shown}: {why.cause}")
            elif why != INDEX:
                options.complain(f"{source.shown}: {why.cause}")
    if model.summary.lack and not as_json:
        options.complain(
            f"nothing is junked by its score until it has learnt {model.summary.lack}; see `spamwatch retrain`"
        )
    sys.exit(bool(errors))


@click.command()
@click.argument("path", metavar="ID|FILE")
@json_option
@mailbox_option
@config_option
def explain(path: str, as_json: bool, wanted: str | None) -> None:
    """Show a message's verdict, its reason and the words behind it."""
    mailbox = options.one_mailbox(wanted, writable=is_id(path), needs_config=False)  # it may have moved
    message, (verdict, score, reason, *_), cut, scored, views, learnt, untaught, _ = explanation.explain(mailbox, path)
    if as_json:
        tokens: dict[str, object] = {"views": {view.name: view.share for view in views}}
        tokens["passage"] = scored.passage or None
        for side in ("ham", "spam"):
            rows = [{"token": t, "weight": w, "view": view.name} for view in views for t, w in getattr(view, side)]
            tokens[f"{side}_tokens"] = sorted(rows, key=lambda row: -abs(row["weight"]))
        head = {"path": path, "verdict": verdict, "score": score, "cut": cut if cut < inf else None, "reason": reason}
        say(
            json.dumps(
                head
                | {"subject": message.subject, "text": message.text, "learnt": learnt, "untaught": untaught or None}
                | tokens
            )
        )
        return
    say(f"Subject  {message.subject}", f"Verdict  {verdict}: {reason}")
    say(f"Score    {score:.2f}" + (f" (spam from {cut:.2f})" if cut < inf else ""))
    say(f"Learnt   {learnt}")
    if untaught:
        say(f"Moved    Its last move taught nothing: {untaught}")
    if scored.passage:
        say(f"Passage  The prose counts as its worst passage: …{scored.passage}…")
    say("Made of  " + ", ".join(f"{view.name} {view.share:+.2f}" for view in views))
    for side in ("spam", "ham"):
        if lines := [
            f"  {view.name:8}{weight:+6.2f}  {token}" for view in views for token, weight in getattr(view, side)
        ]:
            say("", f"Towards {side}", *lines)


@click.command("filter", context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
@mailbox_option
@config_option
def filter_command(wanted: str | None) -> None:
    """Add X-Spam headers to a message in a pipe."""
    raw = click.get_current_context().obj or b""
    output = raw = raw + sys.stdin.buffer.read(MAX_SIZE + 1 - len(raw))
    try:
        if unknown := click.get_current_context().args:
            raise SpamwatchError(f"filter does not take {unknown[0]}")
        if raw.startswith(UTF16_MARKS):
            raise SpamwatchError("headers cannot be added to UTF-16")
        result = check_and_record(raw, options.one_mailbox(wanted, writable=True, create=True))
        output = b"".join(mark(raw, result.points, is_recorded=not result.outage))
        if result.judged.reading.limit:
            options.complain(f"read in part: {result.judged.reading.limit}")
        if result.outage:
            options.complain(f"the verdict is not recorded: {result.outage}")
    except Exception as error:  # whatever it is, the mail must go on
        options.complain(f"passed through unchanged: {describe(error)}")
    sys.stdout.buffer.write(output)
    shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)
    sys.stdout.buffer.flush()
