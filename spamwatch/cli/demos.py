"""The three demos. None needs a config."""

import os
from math import inf
from pathlib import Path
lazy import json

import click
lazy from rich.console import Console
lazy from rich.table import Table

from spamwatch.cli.options import json_option, say
from spamwatch.labels import HAM, SPAM
lazy from spamwatch.demo.mail import run_demo
lazy from spamwatch.demo.textbook import classify_folder, hold_out
lazy from spamwatch.demo.watermelon import CLASSES, classify

alpha_option = click.option(
    "--alpha", metavar="A", default=1.0, show_default=True, help="Laplace's correction; 0 turns it off."
)


@click.group()
def demo() -> None:
    """See it work: on sample mail, or on the textbook examples."""


@demo.command()
@click.argument("folder", metavar="[DIR]", required=False, type=Path)
@click.option("--once", is_flag=True, help="Exit once the test messages are filed.")
def mail(folder: Path | None, once: bool) -> None:
    """Run the real daemon on made-up sample mail, in DIR or a temporary folder."""
    run_demo(folder, say, once=once)


@demo.command(context_settings={"ignore_unknown_options": True})
@click.argument("values", nargs=-1)
@alpha_option
@json_option
def watermelon(values: tuple[str, ...], alpha: float, as_json: bool) -> None:
    """Naive Bayes on the watermelon data set 3.0.

    VALUES are colour, root, sound, texture, navel, touch, density and sugar, in Chinese or English, with ? for one
    that is missing. The default is the book's test sample 1.
    """

    result = classify(values, alpha)
    if as_json:
        say(json.dumps({"label": result.label, "joint": result.joint}, ensure_ascii=False))
        return
    table = Table("factor", *(f"{chinese} {english}" for chinese, english in CLASSES.items()))
    for name, factor in result.factors.items():
        table.add_row(name, *(f"{factor[label]:.3f}" for label in CLASSES))
    table.add_section()
    table.add_row("product", *(f"{result.joint[label]:.5g}" for label in CLASSES))
    Console().print(table)
    say(f"Verdict: {result.label} ({CLASSES[result.label]})")


@demo.command()
@click.argument("folder", metavar="[DIR]", required=False, type=Path)
@click.option("--words", type=click.Choice(["set", "bag"]), default="set", help="Count a word once, or each time.")
@alpha_option
@click.option("--seed", metavar="N", default=0, show_default=True, help="Decides which messages are held out.")
@json_option
def textbook(folder: Path | None, words: str, alpha: float, seed: int, as_json: bool) -> None:
    """The classroom classifier: train on DIR/ham and DIR/spam, and judge DIR/test.

    Without DIR/test, it holds out five messages at random, ten times, and reports the error rate.
    """

    if folder and not (folder / "test").exists():
        _hold_out(folder, words == "bag", alpha, seed, as_json)
        return
    results = classify_folder(folder, repeats=words == "bag", alpha=alpha)
    if not as_json:
        say(f"{'log P(ham)':>11} {'log P(spam)':>12}  verdict")
    for path, logs, verdict in results:
        if as_json:
            finite = {label: log if log > -inf else None for label, log in logs.items()}
            say(json.dumps({"path": path, "verdict": verdict, "log_probability": finite}))
        else:
            say(f"{logs[HAM]:11.2f} {logs[SPAM]:12.2f}  {verdict:8} {Path(path).name}")


def _hold_out(folder: Path, repeats: bool, alpha: float, seed: int, as_json: bool) -> None:
    rounds = list(hold_out(folder, repeats=repeats, alpha=alpha, seed=seed))
    wrong = [[result.path for result, label in held if result.verdict != label] for held in rounds]
    errors, tests = sum(map(len, wrong)), sum(map(len, rounds))
    if as_json:
        say(json.dumps({"tests": tests, "errors": errors, "error_rate": errors / tests, "wrong": wrong}))
        return
    for number, (paths, held) in enumerate(zip(wrong, rounds, strict=True), 1):
        names = (os.path.relpath(path, folder) for path in paths)
        say("  ".join([f"Round {number:2}: {len(paths)} of {len(held)} wrong", *names]))
    say(f"Error rate: {errors / tests:.1%} ({errors} of {tests})")
