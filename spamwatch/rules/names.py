"""Which mailbox a name or an address means. It is never a path."""

from collections.abc import Iterable

from spamwatch.errors import printable

_LONGEST = 254  # bytes of an address


def as_address(name: str) -> str:
    """The name that all hosts know a mailbox by: `example.org/ann` is `ann@example.org`."""
    domain, _, user = name.rpartition("/")
    return user if "@" in user or not domain else f"{user}@{domain.replace('/', '.')}"


def shared_name(name: str) -> str:
    """A mailbox's name in the shared database."""
    return printable(as_address(name)).lower()


def is_fit(name: str) -> bool:
    """Whether a name that came over the network can be that of a folder."""
    is_plain = name.isprintable() and not {"/", "\ufffd"} & set(name) and name[:1] not in ("", ".", "@")
    return is_plain and len(name.encode()) <= _LONGEST


def _parts(name: str) -> tuple[str, str, str]:
    """The user without any tag, the whole user, and the domain, which may be empty."""
    user, at, domain = as_address(name.rstrip("/")).lower().rpartition("@")
    user, domain = (user, domain) if at else (domain, "")
    return user.partition("+")[0], user, domain


class Names:
    def __init__(self, names: Iterable[str] = ()) -> None:
        self._by_user: dict[str, tuple[str, ...]] = {}
        for name in names:
            self.add(name)

    def add(self, name: str) -> None:
        if name not in (alike := self._by_user.get(user := _parts(name)[0], ())):
            self._by_user[user] = (*alike, name)

    def match(self, wanted: str) -> str | None:
        """`example.org/ann` is also `ann@example.org`, `ann+tag@example.org` and, if no other domain has one, `ann`."""
        matches = self._matches(wanted)
        return matches[0] if len(matches) == 1 else None

    def new(self, wanted: str) -> str | None:
        """The name for a user who has no mailbox yet, unless it is unfit or could mean one of several."""
        user, _, domain = _parts(wanted)
        name = f"{user}@{domain}" if domain else user
        return name if is_fit(name) and ".." not in wanted.split("/") and not self._matches(wanted) else None

    def _matches(self, wanted: str) -> list[str]:
        untagged, user, domain = _parts(wanted)
        alike = self._by_user.get(untagged, ())
        if wanted in alike:
            return [wanted]
        parts = {name: _parts(name)[1:] for name in alike}
        for tried in (user, untagged):
            if matches := [name for name in alike if parts[name] == (tried, domain)]:
                return matches
        for tried in () if domain else (user, untagged):
            if matches := [name for name in alike if parts[name][0] == tried]:
                return matches
        return []
