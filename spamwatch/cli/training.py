"""Commands that teach the filter, or measure what it has learnt."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from math import inf
from pathlib import Path
lazy import json

import click

from spamwatch.cli import options
from spamwatch.cli.options import config_option, ham_option, json_option, mailbox_option, say, spam_option
from spamwatch.errors import SpamwatchError
from spamwatch.labels import HAM, MINIMUM, SPAM, Label
lazy from spamwatch.batch import evaluation
lazy from spamwatch.cli import plot as picture
lazy from spamwatch.ledger.models import Model
lazy from spamwatch.mailbox import retrain as retraining
lazy from spamwatch.mailbox.mailbox import Mailbox, OpenMailbox
lazy from spamwatch.mailbox.report.evaluation import LabelledMail
lazy from spamwatch.mailbox.retrain import Report, are_best_together, forget_messages, retrain_together
lazy from spamwatch.mailbox.site_model import retrain_site
lazy from spamwatch.rules.verdict import with_caution
lazy from spamwatch.stores.imports import named_sources

_SHOWN = 5
_MOST_LISTED = 20
_ONE_PATH = "give --ham or --spam before each path, or name their folder"


@click.command(context_settings=options.TAKES_EXTRAS)
@ham_option
@spam_option
@mailbox_option
@config_option
def retrain(ham: tuple[str, ...], spam: tuple[str, ...], wanted: str | None) -> None:
    """Learn from your folders now, and from any paths given."""
    options.refuse_extras(_ONE_PATH)
    config = options.load_config()
    if ham or spam:
        mailboxes = [options.one_mailbox(wanted, writable=True, create=True).mailbox]
    else:
        mailboxes = options.mailboxes_of(config, wanted)
    if config.site_ham and wanted is None:
        with options.progress_bar("site model") as progress:
            site = retrain_site(config, progress)
        say("Site model: {ham} ham and {spam} spam.".format(**site.summary.examples))
        for cause in site.left:
            options.complain(f"not read: {cause}")

    if are_best_together(mailboxes):
        _retrain_together(mailboxes)
    else:
        retrain_in_turn(mailboxes, {HAM: ham, SPAM: spam})


def _retrain_together(mailboxes: Sequence[Mailbox]) -> None:
    failed = False
    for mailbox, report in zip(mailboxes, retrain_together(mailboxes), strict=True):
        if isinstance(report, SpamwatchError):
            options.complain(str(report))
            failed = True
        else:
            _show(mailbox, report, f"[{mailbox.name}] ")
    sys.exit(failed)


def retrain_in_turn(mailboxes: list[Mailbox], named: Mapping[Label, Sequence[str]] | None = None) -> None:
    def one(box: OpenMailbox) -> None:
        prefix = f"[{box.name}] " if len(mailboxes) > 1 else ""
        with options.progress_bar(f"{prefix}learning") as progress:
            report = retraining.retrain(box, named, progress)
        _show(box.mailbox, report, prefix)

    options.for_each(mailboxes, one)


def _show(mailbox: Mailbox, report: Report, prefix: str) -> None:
    say(*(prefix + line for line in _summary(mailbox, report)))
    for cause in report.left[:_MOST_LISTED]:
        options.complain(f"not read: {cause}")
    if report.imports.errors:
        raise SpamwatchError("; ".join(report.imports.errors[:_SHOWN]))


def _summary(mailbox: Mailbox, report: Report) -> Iterator[str]:
    summary, learnt = report.summary, report.learnt
    if any(learnt.counts.values()):
        yield "Learnt {ham} ham and {spam} spam, {} of them by correction.".format(
            len(learnt.corrections), **learnt.counts
        )
    elif not learnt.filtered:
        yield "Nothing new to learn."
    if learnt.filtered:
        yield f"Took {learnt.filtered} that another filter put in Junk as examples of spam."
    for cause, count in report.imports.skipped.most_common():
        yield f"Skipped {count}: {cause}."
    if learnt.forgotten:
        yield f"Skipped {learnt.forgotten}: forgotten at your wish; to bring one back, name its file."
    if learnt.overruled:
        yield f"Skipped {learnt.overruled}: you had given the other label; to change that, use `spamwatch mark`."
    provisional = f" ({summary.own_verdicts} provisional)" if summary.own_verdicts else ""
    yield "The model has {ham} ham and {spam} spam{}.".format(provisional, **summary.examples)
    if not summary.lack:
        yield f"Mail that scores {with_caution(summary.cut, mailbox.config.caution):.2f} or more is spam."
    elif (mailbox.site.model() or Model()).summary.lack:
        yield f"Nothing is junked by its score until it has learnt {summary.lack}."
    else:
        yield f"The site model serves until this one has learnt {summary.lack}."
    if learnt.in_both:
        yield f"{len(learnt.in_both)} labelled both ham and spam, and taken as ham:"
        yield from (f"  {name}" for name in learnt.in_both[:_SHOWN])
    if report.misplaced:
        yield "These look misplaced:"
        yield from (f"  {path} (labelled {label}) (ID {its_id})" for path, label, its_id in report.misplaced)
        if len(summary.misplaced) > len(report.misplaced):
            yield f"`spamwatch history --misplaced` lists all {len(summary.misplaced)}."


@click.command()
@click.argument("paths", metavar="ID|PATH...", nargs=-1, required=True)
@mailbox_option
@config_option
def forget(paths: tuple[str, ...], wanted: str | None) -> None:
    """Remove what these messages have taught."""
    count, errors = forget_messages(options.one_mailbox(wanted, writable=True), paths)
    say(f"Forgot {count} message{'s' * (count != 1)}.")
    for error in errors:
        options.complain(error)
    sys.exit(bool(errors))


@click.command(context_settings=options.TAKES_EXTRAS)
@ham_option
@spam_option
@click.option("--plot", metavar="FILE", type=Path, help="Draw the scores and the trade-off, as PNG, SVG or PDF.")
@json_option
@mailbox_option
@config_option
def evaluate(ham: tuple[str, ...], spam: tuple[str, ...], plot: Path | None, as_json: bool, wanted: str | None) -> None:
    """Measure how well it does on your own mail. Changes nothing."""
    options.refuse_extras(_ONE_PATH)
    if plot:
        picture.check(plot)
    if bool(ham) != bool(spam):
        raise SpamwatchError("give both --ham and --spam, or neither to use the labelled folders")
    if ham:
        sources = {HAM: named_sources(ham), SPAM: named_sources(spam)}
        caution = options.load_config().caution if options.has_config() else 0
        result, own_verdicts = (
            evaluation.evaluate(lambda label: evaluation.sample_sources(sources[label], label), caution),
            0,
        )
    else:
        labelled = LabelledMail(mailbox := options.one_mailbox(wanted, writable=False))
        if not mailbox.config.folders:
            raise SpamwatchError("this host keeps no mail; give --ham and --spam")
        result, own_verdicts = evaluation.evaluate(labelled.samples, mailbox.config.caution), labelled.own_verdicts

    outcomes = {"spamwatch": result.ours, "textbook": result.textbook}
    sizes = {HAM: len(result.ours.ham), SPAM: len(result.ours.spam)}
    if as_json:
        figures = {
            name: {f: getattr(o, f) if o.cut < inf else None for f in ("ham_junked", "spam_missed")}
            | {"roc_error": o.roc_error}
            for name, o in outcomes.items()
        }
        say(json.dumps(sizes | figures))
    else:
        say("{ham} ham and {spam} spam, each judged by a model trained on the other three quarters.".format(**sizes))
        say("", f"{'':22}{'ham junked':>16}{'spam missed':>18}{'(1-ROCA)%':>12}")
        for name, outcome in zip(("spamwatch", "textbook naive Bayes"), outcomes.values(), strict=True):
            junked = f"{outcome.ham_junked} ({outcome.ham_junked / sizes[HAM]:.2%})"
            missed = f"{outcome.spam_missed} ({outcome.spam_missed / sizes[SPAM]:.2%})"
            junked, missed = (junked, missed) if outcome.cut < inf else ("-", "-")
            say(f"{name:22}{junked:>16}{missed:>18}{outcome.roc_error:12.4f}")
        if own_verdicts:
            say("", f"Left out: {own_verdicts} that spamwatch filed itself, which are not your labels.")
        if result.ours.cut == inf:
            say("", "With so little mail, only spamwatch's ranking can be measured, and not what it would junk.")
            say("For that, each three quarters must hold {ham} ham and {spam} spam.".format(**MINIMUM))
    if plot:
        picture.draw(result, plot)
