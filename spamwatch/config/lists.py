"""Changing the `allow` and `block` lists in the config's text, so that all else in it stays as the user wrote it."""

import fcntl
import json
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

import yaml

from spamwatch.config.paths import replace_file
from spamwatch.config.settings import Config, config_file, parse, parse_senders
from spamwatch.errors import SpamwatchError

type ListName = Literal["allow", "block"]
LISTS: tuple[ListName, ...] = ("allow", "block")


def list_of(config: Config, sender: str) -> ListName | None:
    return next((name for name in LISTS if sender in getattr(config, name)), None)


def put_on(path: Path, sender: str, wanted: ListName | None) -> ListName | None:
    """Have a sender on this list and on no other. Return the list that it was on."""
    path = config_file(path)
    folder = os.open(path.resolve().parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # two commands at once must not lose an entry
        source = path.read_bytes()
        config, encoding = parse(source, path), yaml.reader.Reader(source).encoding or "utf-8"
        if (former := list_of(config, sender)) == wanted:
            return former
        with suppress(yaml.YAMLError, SpamwatchError):
            text = source.decode(encoding)
            while former and (shorter := _without(text, former, sender)) != text:
                text = shorter
            source = (_with(text, wanted, sender) if wanted else text).encode(encoding)
            if parse(source, path) == _as_meant(config, sender, wanted):
                replace_file(path.resolve(), source)
                return former
        raise SpamwatchError(f"{path}: its lists are written in a way that spamwatch cannot edit; edit it yourself")
    finally:
        os.close(folder)


def _as_meant(old: Config, sender: str, wanted: ListName | None) -> Config:
    lists = {name: getattr(old, name) - {sender} | ({sender} if name == wanted else set()) for name in LISTS}
    return replace(old, **lists)


def _value_of(text: str, name: ListName) -> yaml.Node | None:
    root = yaml.compose(text, yaml.BaseLoader)
    return next((value for key, value in (root.value if root else ()) if key.value == name), None)


def _with(text: str, name: ListName, sender: str) -> str:
    value, entry, newline = _value_of(text, name), _written(sender), "\r\n" if "\r\n" in text else "\n"
    if value is None:
        example = re.search(rf"(?m)^# {name}:.*\n", text)
        end = example.end() if example else len(text)
        unfinished = text[:end] and not text[:end].endswith("\n")
        return f"{text[:end]}{newline if unfinished else ''}{name}: [{entry}]{newline}{text[end:]}"
    start, end = _span(text, value)
    if isinstance(value, yaml.ScalarNode):
        old = [text[start:end]] if value.style in ("'", '"') else map(_written, sorted(_entries(value)))
        return f"{text[:start]}{' ' if start == end else ''}[{', '.join([*old, entry])}]{text[end:]}"
    if text[start] != "[":  # a line for each entry
        return f"{text[:start]}- {entry}{newline}{' ' * value.start_mark.column}{text[start:]}"
    end = value.value[-1].end_mark.index if value.value else start + 1
    return f"{text[:end]}{', ' if value.value else ''}{entry}{text[end:]}"


def _without(text: str, name: ListName, sender: str) -> str:
    """Without the first mention of the sender."""
    value = _value_of(text, name)
    items = value.value if isinstance(value, yaml.SequenceNode) else [value] if value else []
    if not value or not (item := next((item for item in items if sender in _entries(item)), None)):
        return text
    start, end = _span(text, item)
    before, after = text[:start], text[end:]
    if others := _entries(item) - {sender}:
        return before + json.dumps(", ".join(sorted(others)), ensure_ascii=False) + after
    if item is value:
        return f"{before}[]{after}"
    if text[value.start_mark.index] != "[":
        before = re.sub(r"-\s+\Z", "", before)
    elif comma := re.match(r"[ \t]*,[ \t]*", after):
        after = after[comma.end() :]
    else:
        before = re.sub(r",[ \t]*\Z", "", before)
    if re.search(r"\n[ \t]*\Z", before) and (blank := re.match(r"[ \t]*\r?\n", after)):
        return before.rstrip(" \t") + after[blank.end() :]
    return before + after


def _span(text: str, node: yaml.Node) -> tuple[int, int]:
    start = node.start_mark.index
    return start, start + len(text[start : node.end_mark.index].rstrip())


def _entries(item: yaml.Node) -> frozenset[str]:
    return parse_senders("" if item.value == "null" else item.value)


def _written(sender: str) -> str:
    return sender if re.fullmatch(r"\w[\w.@+-]*", sender) else json.dumps(sender, ensure_ascii=False)
