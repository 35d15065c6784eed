"""Plain folders: an inbox that mail is dropped into, and the folders that it is filed in."""

import os
from collections.abc import Callable, Iterator

from spamwatch.config.settings import Config
from spamwatch.labels import HAM, Verdict
from spamwatch.rules.places import Sighting
from spamwatch.rules.roles import Basis, Folder, Role
from spamwatch.stores import forms, mbox
from spamwatch.stores.disk.directory import Directory, OpenDirectory, stamp_of, subdirectories
from spamwatch.stores.disk.files import A_FOLDER, read_file
from spamwatch.stores.disk.names import numbered
from spamwatch.stores.disk.store import DiskStore
from spamwatch.stores.store import Fetched, Obstacle, Skipped

AN_MBOX = Skipped(Obstacle.MBOX, "an mbox of several messages; give it to `spamwatch classify` or `spamwatch retrain`")

_UNFINISHED = (".part", ".partial", ".crdownload", ".download", ".opdownload", ".filepart", ".tmp", "~")
_NOT_MAIL = (*_UNFINISHED, "Thumbs.db", "desktop.ini", ".msf")  # the last is Thunderbird's index of an mbox
_NO_MESSAGE = Skipped(Obstacle.NOT_MAIL)


def is_mail(file_name: str) -> bool:
    return not file_name.startswith(".") and not file_name.endswith(_NOT_MAIL)


class PlainFolders(DiskStore):
    _SUBFOLDERS = ("",)
    _DELIVERY = ".{}", "{}.eml"
    _ARRIVES_WHOLE = False
    _is_mail = staticmethod(is_mail)

    def __init__(self, config: Config) -> None:
        super().__init__(leases=not config.poll_seconds)
        paths = {"inbox": config.inbox, "ham": config.ham, "spam": config.spam, "unsure": config.unsure}
        self._anchors = {name: str(path) for name, path in paths.items() if path}
        self._tops = {
            name: Folder(name, name, Role.DROP if name == "inbox" else Role(name), Basis.LAYOUT)
            for name in self._anchors
        }
        self.inbox = self._tops["inbox"]
        self._subfolders: dict[str, tuple[str, list[str]]] = {}  # by folder: its version, and their names

    def tops(self) -> list[str]:
        return list(self._anchors.values())

    def prepare(self) -> None:
        for path in self._anchors.values():
            if not os.path.lexists(path):
                os.makedirs(path, exist_ok=True)

    def folders(self) -> list[Folder]:
        return [folder for top in self._tops.values() for folder in ([top] if top.is_inbox else self._tree(top))]

    def _tree(self, folder: Folder) -> Iterator[Folder]:
        yield folder
        for name in self._listed(folder.name):
            if not name.startswith(".") and name != "lost+found":
                yield from self._tree(folder._replace(name=f"{folder.name}/{name}", title=f"{folder.name}/{name}"))

    def _listed(self, folder: str) -> list[str]:
        """Finding subfolders takes a listing of all the mail, so it is kept until the folder changes."""
        version = self.version(folder)
        if not version or self._subfolders.get(folder, ("",))[0] != version:
            self._subfolders[folder] = version, subdirectories(self.address(folder))
        return self._subfolders[folder][1]

    def destination(self, verdict: Verdict) -> Folder:
        return self._tops.get(verdict) or self._tops[HAM]

    def _directory(self, folder: str) -> Directory:
        top, *below = folder.split("/")
        return Directory(self._anchors.get(top, os.devnull), tuple(below))

    def _read(self, folder: str, opened: OpenDirectory, name: str) -> Fetched | Skipped:
        result = read_file(opened, name, leases=self._leases, arrives_whole=False)
        if isinstance(result, Skipped):
            return _NO_MESSAGE if result == A_FOLDER and folder != self.inbox.name else result
        data = forms.unwrap(name, result[0])
        if isinstance(data, Skipped):
            return data._replace(obstacle=Obstacle.NOT_MAIL)
        if not data and folder != self.inbox.name:
            return _NO_MESSAGE
        if mbox.may_be_mbox(name, data) and len(mbox.split(data)) > 1:
            return AN_MBOX
        was_filed = folder != self.inbox.name and opened.was_filed(name)
        return Fetched(Sighting(name, name, stamp_of(result[1]), result[1].st_ctime_ns, was_filed_here=was_filed), data)

    def _create(self, folder: str, opened: OpenDirectory) -> None:
        try:
            opened.descriptor("")
        except FileNotFoundError:
            os.makedirs(opened.directory.path, exist_ok=True)

    def _new_names(
        self, origin: OpenDirectory, name: str, target: OpenDirectory, is_taken: Callable[[str], bool]
    ) -> Iterator[str]:
        stem, ending = os.path.splitext(name)
        return numbered(stem, ending) if len(ending) <= 10 else numbered(name, "")
