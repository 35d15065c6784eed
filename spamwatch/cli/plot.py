"""The picture of an evaluation."""

from importlib.util import find_spec
from math import inf
from pathlib import Path

import numpy as np
lazy from matplotlib.figure import Figure

from spamwatch.batch.evaluation import Evaluation
from spamwatch.errors import SpamwatchError

_HAM, _SPAM, _TEXTBOOK = "#1f77b4", "#d95f02", "#888888"


def check(path: Path) -> None:
    """Fail before the work rather than after it."""
    if not find_spec("matplotlib"):
        raise SpamwatchError("--plot needs matplotlib; run pip install matplotlib")
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise SpamwatchError(f"{path}: the name of a plot must end in .png, .svg or .pdf")
    if not path.parent.is_dir():
        raise SpamwatchError(f"{path.parent}: no such folder")


def draw(result: Evaluation, path: Path) -> None:

    ours = result.ours
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    scores, errors = figure.subplots(1, 2)

    low, high = np.percentile(np.concatenate([ours.ham, ours.spam]), [1, 99])
    bins = np.linspace(min(low, -1), max(high, 1), 60)
    for name, values, colour in (("ham", ours.ham, _HAM), ("spam", ours.spam, _SPAM)):
        scores.hist(values.clip(bins[0], bins[-1]), bins, color=colour, alpha=0.65, label=f"{name} ({len(values)})")
    if ours.cut < inf:
        scores.axvline(ours.cut, color="black", linestyle="--", label=f"cut ({ours.cut:.2f})")
    scores.set(title="Scores of held-out mail", xlabel="score (the end bars hold the outliers)", ylabel="messages")
    scores.legend()

    for name, outcome, colour in (("spamwatch", ours, _HAM), ("textbook naive Bayes", result.textbook, _TEXTBOOK)):
        errors.plot(*outcome.trade_off(), color=colour, label=name)
        chosen = 100 * outcome.ham_junked / len(outcome.ham), 100 * outcome.spam_missed / len(outcome.spam)
        errors.plot(*chosen, "o", color=colour, clip_on=False, label="at its cut")
    for set_scale, axis in ((errors.set_xscale, errors.xaxis), (errors.set_yscale, errors.yaxis)):
        set_scale("symlog", linthresh=0.1, linscale=0.5)
        axis.set_major_formatter("{x:g}%")
    errors.set(title="Errors at every cut", xlabel="ham junked", ylabel="spam missed", xlim=(0, 100), ylim=(0, 100))
    errors.grid(alpha=0.3)
    errors.legend()
    figure.savefig(path, dpi=120)
