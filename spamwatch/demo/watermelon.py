"""Naive Bayes on watermelon data set 3.0, from Zhou Zhihua's Machine Learning (周志华《机器学习》)."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, prod
from pathlib import Path
from statistics import NormalDist

from spamwatch.bayes.smoothing import laplace
from spamwatch.errors import SpamwatchError

CLASSES = {"好瓜": "good melon", "坏瓜": "bad melon"}

_ATTRIBUTES = {
    "色泽": "colour",
    "根蒂": "root",
    "敲声": "sound",
    "纹理": "texture",
    "脐部": "navel",
    "触感": "touch",
    "密度": "density",
    "含糖率": "sugar",
}
# The first English word of each value is the one that is shown.
_VALUES = {
    "色泽": {"青绿": "green", "乌黑": "dark black", "浅白": "light white pale"},
    "根蒂": {"蜷缩": "curly curled", "稍蜷": "slightly-curly slightly-curled", "硬挺": "straight stiff"},
    "敲声": {"浊响": "muffled", "沉闷": "dull", "清脆": "crisp"},
    "纹理": {"清晰": "clear", "稍糊": "slightly-blurry slightly-blurred", "模糊": "blurry blurred"},
    "脐部": {"凹陷": "hollow sunken", "稍凹": "slightly-hollow slightly-sunken", "平坦": "flat"},
    "触感": {"硬滑": "hard smooth hard-smooth", "软粘": "soft sticky soft-sticky"},
}


@dataclass(frozen=True)
class Result:
    factors: dict[str, dict[str, float]]  # by name, then by class

    @property
    def joint(self) -> dict[str, float]:
        return {label: prod(factor[label] for factor in self.factors.values()) for label in CLASSES}

    @property
    def label(self) -> str:
        return max(CLASSES, key=self.joint.__getitem__)


def classify(words: Sequence[str], alpha: float) -> Result:
    if not 0 <= alpha < 1e9:
        raise SpamwatchError("--alpha must be a number from 0 up")
    with Path(__file__).with_name("watermelon-3.0.csv").open(encoding="utf-8") as file:
        melons = list(csv.DictReader(file))
    groups = {label: [melon for melon in melons if melon["类别"] == label] for label in CLASSES}
    factors = {"prior": {c: laplace(len(group), alpha, len(melons), len(CLASSES)) for c, group in groups.items()}}
    values = _split(words) if words else [melons[0][attribute] for attribute in _ATTRIBUTES]
    for (attribute, english), text in zip(_ATTRIBUTES.items(), values, strict=True):
        if text == "?":
            continue
        columns = {label: [melon[attribute] for melon in group] for label, group in groups.items()}
        if choices := _VALUES.get(attribute):
            value = _choice(attribute, text)
            name = f"{attribute} {english} = {value} {choices[value].split()[0]}"
            factors[name] = {c: laplace(col.count(value), alpha, len(col), len(choices)) for c, col in columns.items()}
        else:
            number = _number(attribute, text)
            name = f"{attribute} {english} = {number:g}"
            factors[name] = {c: NormalDist.from_samples(map(float, col)).pdf(number) for c, col in columns.items()}
    return Result(factors)


def _split(words: Sequence[str]) -> list[str]:
    text = unicodedata.normalize("NFKC", " ".join(words)).lower()
    text = re.sub(r"slightly[\s_]+", "slightly-", text)
    values = [value for value in re.split(r"[\s,、]+", text) if value]
    if len(values) != len(_ATTRIBUTES):
        expected = ", ".join(f"{chinese} {english}" for chinese, english in _ATTRIBUTES.items())
        raise SpamwatchError(f"a melon has 8 values, not {len(values)}: {expected}; give ? for one that is missing")
    return values


def _choice(attribute: str, text: str) -> str:
    choices = _VALUES[attribute]
    for value, english in choices.items():
        if text == value or text in english.split():
            return value
    valid = ", ".join(f"{value} ({english.split()[0]})" for value, english in choices.items())
    raise SpamwatchError(f"{text} is no value of {attribute} ({_ATTRIBUTES[attribute]}); use {valid} or ?")


def _number(attribute: str, text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = inf
    if not 0 <= number <= 2:
        raise SpamwatchError(f"{attribute} ({_ATTRIBUTES[attribute]}) must be a number from 0 to 2 or ?, not {text}")
    return number
