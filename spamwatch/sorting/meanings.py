"""What the user means by a file that turns up in a folder. These rules touch neither the disk nor the ledger."""

from collections.abc import Sequence
from typing import NamedTuple

from spamwatch.folders.folder import Folder, Role
from spamwatch.labels import HAM, SPAM, Label
from spamwatch.storage.places import Place

AT_SET_UP: dict[Role, Label] = {Role.INBOX: HAM, Role.HAM: HAM, Role.ARCHIVE: HAM, Role.JUNK: SPAM}

_MINUTE = 60 * 10**9
_FOREVER = 2**62


class Meaning(NamedTuple):
    place: Place
    label: Label | None = None
    moved_from: Label | None = None


def _side(place: Place) -> Label | None:
    return SPAM if place.junked else AT_SET_UP.get(Role[place.role])


def moved(source: Place, place: Place, *, folder_renamed: bool) -> Meaning:
    role, side = Role[place.role], _side(source)
    if source.folder == place.folder or (folder_renamed and source.role == place.role):
        return Meaning(place._replace(junked=source.junked), None if source.digest else AT_SET_UP.get(role))
    if role is Role.JUNK:
        return Meaning(place, SPAM, side)
    if role in (Role.HAM, Role.ARCHIVE) or (side == SPAM and role not in (Role.TRASH, Role.UNSURE)):
        return Meaning(place, HAM, side)
    return Meaning(place._replace(junked=side == SPAM))


def new_or_copied(folder: Folder, place: Place, twins: Sequence[Place], now: int, *, marked: bool) -> Meaning | None:
    """The meaning of a file that nothing left for, or None for new mail in the inbox."""
    originals = [twin for twin in twins if twin.folder != folder.name and not twin.gone]
    if folder.role in (Role.HAM, Role.JUNK):
        if marked and not any(twin.role == Role.INBOX.name for twin in originals):
            return Meaning(place)  # Sieve filed it here because a filter said so
        # A mail client may copy now and delete much later. In plain folders, the message is just in both.
        left = next((twin for twin in originals if folder.is_maildir and twin.role != place.role), None)
        return Meaning(place, AT_SET_UP[folder.role], left and _side(left))
    if folder.role is Role.INBOX:
        is_copy = folder.is_maildir and any(_is_users_copy(folder, place, twin) for twin in originals)
        return Meaning(place._replace(copy_until=_FOREVER)) if is_copy else None
    if originals and now - place.mtime > _MINUTE:
        return Meaning(place._replace(copy_until=_FOREVER))
    # So soon after delivery it may be a Sieve rule's copy, which must not turn a later deletion into a move.
    if originals and (not place.name.startswith("new/") or any(twin.inode == place.inode for twin in originals)):
        return Meaning(place._replace(copy_until=now + _MINUTE))
    return Meaning(place)


def came_from_client(folder: Folder, place: Place) -> bool:
    return ",U=" in place.name or "S" in folder.flags(place.name)


def _is_users_copy(folder: Folder, place: Place, twin: Place) -> bool:
    """Whether a file in a Maildir's inbox is the first half of a move, rather than a delivery."""
    if twin.role == Role.ARCHIVE.name and twin.name.startswith("new/"):  # Sieve delivered it to both
        return False
    return twin.inode == place.inode or bool(place.route and came_from_client(folder, place))
