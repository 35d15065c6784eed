"""YAML to frozen settings. Every fault is one line that names the file, the line and the cause."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import Any
lazy from difflib import get_close_matches

import yaml

from spamwatch.config.accounts import Account, parse_server
from spamwatch.config.paths import CONFIG_NAME, shipped
from spamwatch.errors import SpamwatchError
from spamwatch.labels import ONLY_MAILBOX
from spamwatch.rules.roles import Named, Role, path_of

MAX_SIZE = 1024 * 1024

_NAMED_ROLES = (Role.JUNK, Role.TRASH, Role.SENT, Role.DRAFTS, Role.ARCHIVE, Role.IGNORE)
_PLAIN_KEYS = ("inbox", "ham", "spam")
_LOGIN_KEYS = ("imap", "password_command", "token_command")

Address = Path | tuple[str, int]


@dataclass(frozen=True)
class Config:
    path: Path
    state: Path
    inbox: Path
    ham: Path
    spam: Path
    unsure: Path | None = None
    unsure_name: tuple[str, ...] = ()  # what `unsure` gives in a mail account
    maildir: Path | None = None
    folders: bool = True  # without any, it only answers spamd
    accounts: Mapping[str, Account] = frozendict()  # by name; `imap` and its command make one
    junk: tuple[str, ...] = ()
    trash: tuple[str, ...] = ()
    sent: tuple[str, ...] = ()
    drafts: tuple[str, ...] = ()
    archive: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    caution: float = 0
    allow: frozenset[str] = frozenset()
    block: frozenset[str] = frozenset()
    retrain_minutes: float = 60
    poll_seconds: float = 0
    digest_days: float = 0
    spamd: Address | None = None
    spamd_group: str = ""
    spamd_tell_over_tcp: bool = False
    site_ham: tuple[Path, ...] = ()
    site_spam: tuple[Path, ...] = ()
    metrics: Path | None = None
    database: str = field(default="", repr=False)  # it may hold a password
    changed: int = field(default=0, compare=False)  # no key: the file's ctime when it was read
    dry_run: bool = False  # no key: `run --dry-run` sets it

    @property
    def named_folders(self) -> Named:
        return {role: getattr(self, role) for role in _NAMED_ROLES} | {Role.UNSURE: self.unsure_name}


def config_file(path: Path) -> Path:
    """Given the file or its folder."""
    path = Path(os.path.abspath(path))
    return path / CONFIG_NAME if path.is_dir() else path


def load(path: Path) -> Config:
    path = config_file(path)
    try:
        with path.open("rb") as file:
            changed, source = os.fstat(file.fileno()).st_ctime_ns, file.read(MAX_SIZE + 1)
    except FileNotFoundError:
        raise SpamwatchError(f"{path}: no such config; run `spamwatch init`, or name one with --config") from None
    return replace(parse(source, path), changed=changed)


def example(path: Path, settings: Mapping[str, str]) -> tuple[Config, str]:
    """The commented example, as settings and as text, with these keys. A store takes the place of its three folders."""
    text = (shipped("config") / CONFIG_NAME).read_text("utf-8")
    if settings.keys() - {"database", "spamd"}:
        text = re.sub(r"(?m)^(?=(inbox|ham|spam):)", "# ", text)
    if path.name != CONFIG_NAME:  # two configs in one folder must not share what is learnt
        text = text.replace("\nstate: state", f"\nstate: {_quoted(f'{path.stem}-state')}")
    for key, value in settings.items():
        line = f"{key}: {value if key in ('folders', 'digest_days') else _quoted(value)}"
        text = text.replace(re.findall(rf"(?m)^# {key}: .*", text)[0], line, 1)
    return parse(text.encode(), Path(os.path.abspath(path))), text


def _quoted(text: str) -> str:
    return yaml.safe_dump(text, allow_unicode=True, default_style='"', width=MAX_SIZE).strip()


def parse_address(text: str, base: Path) -> Address:
    if found := re.fullmatch(r"(?:\[?([^/]*?)\]?:)?([0-9]+)", text):
        if not 0 < int(found[2]) < 65536:
            raise ValueError("must have a port from 1 to 65535")
        return found[1] or "127.0.0.1", int(found[2])
    if re.fullmatch(r"localhost|[0-9.]+|[^/]*:[^/]*", text):
        raise ValueError("must be a socket's path, a port, or HOST:PORT")
    return _path(text, base, follow=False)


def parse_database(text: str) -> str:
    """An error never quotes the text. A stray @ or / would make part of a password a host's name, which errors do."""
    if not re.fullmatch(r"postgres(ql)?://([^@/\s]*@)?[^@\s?=]*(\?[^@\s]*)?", text.strip()):
        raise ValueError(
            "must be like postgresql://user@host/name, with any @, / or space in a password as %40, %2F, %20"
        )
    return text.strip()


def parse(source: bytes, path: Path) -> Config:
    base = path.parent
    readers = _readers(base)
    values: dict[str, Any] = {}
    for line, key, value in _entries(source, path):
        if key not in readers:
            hint = "".join(f"; did you mean {close}?" for close in get_close_matches(key.lower(), readers, 1))
            raise SpamwatchError(f"{path}:{line}: unknown key {key.partition('://')[0]}{hint}")
        if key in values:
            raise SpamwatchError(f"{path}:{line}: {key} is set twice; remove one")
        try:
            if value not in ("", "null"):
                values[key] = readers[key](value)
        except ValueError as error:
            raise SpamwatchError(f"{path}:{line}: {key} {error}") from None
    if not values.get("folders", True) and (
        keys := values.keys() & {*_PLAIN_KEYS, "unsure", "maildir", "imap", "accounts"}
    ):
        raise SpamwatchError(f"{path}: {min(keys)} cannot be set together with `folders: false`; remove one")
    store = next((key for key in ("maildir", "imap", "accounts") if key in values), "")
    others = {
        "maildir": ("accounts", *_LOGIN_KEYS),
        "imap": ("accounts",),
        "accounts": (*_LOGIN_KEYS, *_NAMED_ROLES, "unsure"),
    }
    if key := next(
        (key for key in ((*_PLAIN_KEYS, *others[store]) if store else (*_NAMED_ROLES, *_LOGIN_KEYS)) if key in values),
        "",
    ):
        how = (
            f"cannot be set together with {store}"
            if store
            else f"applies only with {'maildir or ' * (key in _NAMED_ROLES)}imap"
        )
        raise SpamwatchError(f"{path}: {key} {how}; remove it")
    if store == "imap":
        try:
            values["accounts"] = {ONLY_MAILBOX: _account(values, base)}
        except ValueError as error:
            raise SpamwatchError(f"{path}: imap {error}") from None
        values = {key: value for key, value in values.items() if key not in _LOGIN_KEYS}
    if store and "unsure" in values:
        values["unsure_name"] = (values.pop("unsure"),)
    elif "unsure" in values:
        try:
            values["unsure"] = _path(values["unsure"], base)
        except ValueError as error:
            raise SpamwatchError(f"{path}: unsure {error}") from None
    for key in ("state", "inbox", "ham", "spam"):
        values.setdefault(key, _path(key, base))
    config = Config(path, **values)
    _check_together(config)
    return config


def _entries(source: bytes, path: Path) -> list[tuple[int, str, Any]]:
    """Each line number, key and value. Values stay text, so that YAML cannot read a folder named `no` as false."""
    if len(source) > MAX_SIZE:
        raise SpamwatchError(f"{path}: larger than {MAX_SIZE >> 20} MB; is it really the config?")
    try:
        loader = yaml.BaseLoader(source)
        root = loader.get_single_node()
        if root is None:
            return []
        if not isinstance(root, yaml.MappingNode):
            raise SpamwatchError(f"{path}: expected lines of `key: value`, with a plain colon and a space")
        build = loader.construct_document
        return [(key.start_mark.line + 1, str(build(key)), build(value)) for key, value in root.value]
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if error.context and "simple key" in error.context else error.problem_mark
        raise SpamwatchError(
            f"{path}:{mark.line + 1 if mark else 1}: {error.problem}; write `key: value` with a plain colon, "
            "use spaces for tabs, and quote a value that starts with @ or *"
        ) from None
    except yaml.YAMLError:
        raise SpamwatchError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise SpamwatchError(f"{path}: nested too deeply; expected lines of `key: value`") from None


def _readers(base: Path) -> dict[str, Callable[[Any], object]]:
    return {
        **dict.fromkeys(("inbox", "ham", "spam", "maildir", "state", "metrics"), lambda v: _path(_text(v), base)),
        **dict.fromkeys(_NAMED_ROLES, lambda v: tuple(_list(v))),
        **dict.fromkeys(("unsure", "spamd_group", "password_command", "token_command"), _text),
        "imap": lambda v: parse_server(_text(v)),
        "accounts": lambda v: _accounts(v, base),
        **dict.fromkeys(("allow", "block"), parse_senders),
        **dict.fromkeys(("site_ham", "site_spam"), lambda v: tuple(_path(item, base) for item in _list(v))),
        "caution": lambda v: _number(v, -3, 3),
        "retrain_minutes": lambda v: _number(v, 0.01, 10080),
        "poll_seconds": lambda v: _number(v, 0, 3600),
        "digest_days": lambda v: _number(v, 0, 30),
        "spamd": lambda v: parse_address(_text(v), base),
        **dict.fromkeys(("spamd_tell_over_tcp", "folders"), _switch),
        "database": lambda v: parse_database(_text(v)),
    }


def _accounts(value: object, base: Path) -> dict[str, Account]:
    if not isinstance(value, dict) or not value or not all(isinstance(keys, dict) for keys in value.values()):
        raise ValueError("must have a name for each account, with its keys indented below it")
    accounts, readers = {}, _readers(base)
    for name, keys in value.items():
        try:
            if not re.fullmatch(r"\w[\w.@+-]*", name):
                raise ValueError("is no good name; use letters and digits")
            if unknown := keys.keys() - {*_LOGIN_KEYS, *_NAMED_ROLES, "unsure"}:
                raise ValueError(f"has the unknown key {min(unknown)}")
            accounts[name] = _account({key: readers[key](value) for key, value in keys.items() if value}, base)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    if len({account.server for account in accounts.values()}) < len(accounts):
        raise ValueError("names one account twice; remove one")
    return accounts


def _account(values: Mapping[str, Any], base: Path) -> Account:
    commands = [values[key] for key in _LOGIN_KEYS[1:] if key in values]
    if "imap" not in values:
        raise ValueError("needs the server's address, as `imap`")
    if len(commands) > 1:
        raise ValueError("takes either password_command or token_command, not both")
    named = {role: values.get(role, ()) for role in _NAMED_ROLES}
    named[Role.UNSURE] = [values["unsure"]] if "unsure" in values else []
    return Account(values["imap"], "".join(commands), "token_command" in values, named, base)


def _text(value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError("must be one piece of text")
    return value


def _list(value: object) -> list[str]:
    return [_text(item) for item in (value if isinstance(value, list) else [value]) if item]


def _path(text: str, base: Path, *, follow: bool = True) -> Path:
    expanded = os.path.expanduser(re.sub(r"^\$(HOME|\{HOME\})(?=/|$)", "~", text))
    if expanded.startswith(("~", "$")):
        raise ValueError(f"starts with {expanded.partition('/')[0]}, which is no home folder; write the path out")
    path = base / expanded
    return Path(os.path.realpath(path) if follow else os.path.abspath(path))


def _number(value: object, low: float, high: float) -> float:
    try:
        if low <= (number := float(_text(value))) <= high:
            return number
    except ValueError:
        pass
    raise ValueError(f"must be a number from {low} to {high}")


def _switch(value: object) -> bool:
    if (word := _text(value).lower()) not in ("true", "yes", "on", "false", "no", "off"):
        raise ValueError("must be true or false")
    return word in ("true", "yes", "on")


def parse_senders(value: object) -> frozenset[str]:
    entries = [entry for item in _list(value) for entry in re.split(r"[\s,，;]+", item.lower()) if entry]
    senders = [re.sub(r"^(\*?[@.]|mailto:)", "", entry) for entry in entries]
    for sender in senders:
        if (
            not sender.isprintable()
            or not re.fullmatch(r"([^@<>*\"]+@)?[\w-]+(\.[\w-]+)*", sender)
            or not re.search("[@.]", sender)
        ):
            raise ValueError(f"takes bare addresses and domains, and `{sender}` is neither")
    return frozenset(senders)


def _check_together(config: Config) -> None:
    if both := config.allow & config.block:
        raise SpamwatchError(f"{config.path}: {min(both)} is in both allow and block; remove one")
    for (role, names), (other_role, others) in combinations(config.named_folders.items(), 2):
        if twice := [name for name in names if path_of(name) in map(path_of, others)]:
            raise SpamwatchError(f"{config.path}: {twice[0]} is both {role} and {other_role}; remove one")
    if bool(config.site_ham) != bool(config.site_spam):
        raise SpamwatchError(f"{config.path}: a site model needs both site_ham and site_spam")
    keys = (
        ("maildir", "state")
        if config.maildir or config.accounts or not config.folders
        else ("inbox", "ham", "spam", "unsure", "state")
    )
    folders = [(key, path) for key in keys if (path := getattr(config, key))]
    for (key, path), (other_key, other) in combinations(folders, 2):
        if path.is_relative_to(other) or other.is_relative_to(path):
            raise SpamwatchError(f"{config.path}: {key} ({path}) and {other_key} ({other}) overlap; keep them apart")
    for key, path in folders:
        if config.metrics and key != "state" and config.metrics.is_relative_to(path):
            raise SpamwatchError(f"{config.path}: metrics ({config.metrics}) would be taken for mail in {key}")
        if key not in ("state", "maildir") and path == Path(os.path.realpath(config.path.parent)):
            raise SpamwatchError(f"{config.path}: this file would be taken for mail in {key}; name another folder")
