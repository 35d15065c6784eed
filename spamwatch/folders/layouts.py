"""Which mailboxes a config names, and which folders each of them has."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Protocol

from spamwatch.config import Config
from spamwatch.folders.folder import Folder, Role, directories
from spamwatch.folders.maildir import Maildir
from spamwatch.labels import SPAM, UNSURE, Verdict

ONLY_MAILBOX = "default"


class Layout(Protocol):
    inbox: Folder

    def folders(self) -> list[Folder]:
        """Every folder that exists now, the inbox first."""

    def destination(self, verdict: Verdict) -> Folder:
        """Where mail with this verdict belongs. It may not exist yet."""


class PlainFolders:
    def __init__(self, config: Config) -> None:
        self.inbox = Folder("inbox", Role.INBOX, str(config.inbox))
        self._ham = Folder("ham", Role.HAM, str(config.ham))
        self._spam = Folder("spam", Role.JUNK, str(config.spam))
        self._unsure = Folder("unsure", Role.UNSURE, str(config.unsure)) if config.unsure else self._ham

    def folders(self) -> list[Folder]:
        found = [self.inbox]
        for top in dict.fromkeys((self._ham, self._spam, self._unsure)):
            found += _with_subfolders(top)
        return found

    def destination(self, verdict: Verdict) -> Folder:
        return self._spam if verdict == SPAM else self._unsure if verdict == UNSURE else self._ham


def _with_subfolders(folder: Folder) -> Iterator[Folder]:
    yield folder
    for name in directories(folder.path):
        if not name.startswith(".") and name != "lost+found":
            yield from _with_subfolders(
                Folder(f"{folder.name}/{name}", folder.role, folder.anchor, (*folder.below, name))
            )


def is_pattern(path: Path) -> bool:
    return bool(_wild_parts(path))


def _wild_parts(path: Path) -> list[int]:
    wild = [index for index, part in enumerate(path.parts) if re.search(r"[*?[]", part)]
    return wild if wild and not path.is_dir() else []


def fixed_part(path: Path) -> Path:
    """All of a path that comes before its first wildcard."""
    return Path(*path.parts[: min(_wild_parts(path), default=None)])


def find_layouts(config: Config) -> dict[str, Layout]:
    """Each mailbox by name. Under a pattern, the name is what the wildcards matched, such as `example.org/ann`."""
    if not config.maildir:
        return {ONLY_MAILBOX: PlainFolders(config)}
    parts, wild, anchor = config.maildir.parts, _wild_parts(config.maildir), fixed_part(config.maildir)
    fixed = len(anchor.parts)
    matches: list[tuple[str, ...]] = [()]
    for part in parts[fixed:]:
        matches = [
            (*match, name)
            for match in matches
            for name in directories(os.path.join(anchor, *match))
            if fnmatchcase(name, part) and name.startswith(".") == part.startswith(".")
        ]
    found = ((match, Maildir.at(str(anchor), match, config)) for match in matches)
    return {"/".join(match[i - fixed] for i in wild) or ONLY_MAILBOX: maildir for match, maildir in found if maildir}
