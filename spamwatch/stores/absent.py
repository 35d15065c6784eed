"""The store of a host that only gives verdicts: the mail lives elsewhere, so there is no folder to ask about."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from spamwatch.labels import Verdict
from spamwatch.rules.places import Sighting, Stamp
from spamwatch.rules.roles import Basis, Folder, Role
from spamwatch.stores.store import Fetched, Skipped, Store


class NoFolders(Store):
    inbox = Folder("", "", Role.INBOX, Basis.LAYOUT, exists=False)
    is_remote = False

    def address(self, folder: str, name: str = "") -> str:
        return ""

    def identity(self) -> str:
        return ""

    def folders(self) -> list[Folder]:
        return []

    def destination(self, verdict: Verdict) -> Folder:
        return self.inbox

    def key(self, name: str) -> str:
        return name

    def is_unlisted(self, name: str) -> bool:
        return False

    def arrivals(self, names: Sequence[str]) -> list[int]:
        return []

    def names(self, folder: str) -> dict[str, str]:
        return {}

    def stamps(self, folder: str, names: Iterable[str]) -> dict[str, Stamp]:
        return {}

    def find(self, folder: str, names: Sequence[str]) -> dict[str, str]:
        return {}

    def version(self, folder: str) -> str:
        return ""

    def last_change(self, folder: str) -> int:
        return 0

    def fetch(self, folder: str, names: Sequence[str]) -> Iterable[tuple[str, Fetched | Skipped]]:
        return ()

    def heads(self, folder: str, names: Sequence[str]) -> dict[str, bytes]:
        return {}

    def move(
        self, source: str, sightings: Sequence[Sighting], target: str, is_taken: Callable[[str], bool]
    ) -> Iterator[tuple[str, Stamp] | Skipped | None]:
        return iter(())

    def _nothing(self, *_: object, **__: object) -> None:
        pass

    close = prepare = sync = announce_moves = finish_move = _nothing
