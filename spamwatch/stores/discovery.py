"""Which mailboxes a config names."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path

from spamwatch.config.settings import Config
from spamwatch.labels import ONLY_MAILBOX
from spamwatch.stores.disk.directory import Directory, subdirectories
from spamwatch.stores.disk.maildir import Maildir
from spamwatch.stores.disk.plain import PlainFolders
from spamwatch.stores.imap.account import ImapAccount
from spamwatch.stores.store import Store


def is_pattern(path: Path | None) -> bool:
    return bool(path and _wild_parts(path))


def _wild_parts(path: Path) -> list[int]:
    wild = [index for index, part in enumerate(path.parts) if re.search(r"[*?[]", part)]
    return wild if wild and not path.is_dir() else []


def fixed_part(path: Path) -> Path:
    """All of a path that comes before its first wildcard."""
    return Path(*path.parts[: min(_wild_parts(path), default=None)])


def find_stores(config: Config) -> dict[str, Store]:
    """Each mailbox by name. Under a pattern, the name is what the wildcards matched, such as `example.org/ann`."""
    if config.accounts:
        return {
            name: ImapAccount(account, config.state / "mailboxes" / name) for name, account in config.accounts.items()
        }
    if not config.maildir:
        return {ONLY_MAILBOX: PlainFolders(config)}
    parts, wild, anchor = config.maildir.parts, _wild_parts(config.maildir), fixed_part(config.maildir)
    fixed = len(anchor.parts)
    matches: list[tuple[str, ...]] = [()]
    for part in parts[fixed:]:
        matches = [
            (*match, name)
            for match in matches
            for name in subdirectories(os.path.join(anchor, *match))
            if fnmatchcase(name, part) and name.startswith(".") == part.startswith(".")
        ]
    found = ((match, Maildir.at(Directory(str(anchor), match), config)) for match in matches)
    return {"/".join(match[i - fixed] for i in wild) or ONLY_MAILBOX: maildir for match, maildir in found if maildir}
