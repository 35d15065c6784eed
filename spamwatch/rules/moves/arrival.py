"""The facts about a message that has turned up in a folder, and what the rules make of them."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from spamwatch.labels import SPAM, Label
from spamwatch.mail.identity import Identity
from spamwatch.rules.labels import Entry, Lesson
from spamwatch.rules.places import SECOND, Place, Sighting, State, Via
from spamwatch.rules.roles import Folder

SOON = 60 * SECOND  # the halves of one move, or the copies of one delivery, are no further apart
LATE = 10 * SOON  # nor these, where a sync program takes the folders in turn


class Arrival(NamedTuple):
    sighting: Sighting
    identity: Identity
    folder: Folder
    now: int
    folders: Mapping[str, Folder]  # by name, those that no longer exist included
    old: Place | None = None  # what is on record under the same name in this folder
    twins: Sequence[Place] = ()  # the message's other places, there or lately gone
    entry: Entry | None = None
    emptied: Collection[str] = ()  # if this folder is new: the Junk folders that have lost most of their mail since
    from_junk: int = 0  # messages that have come here from Junk within a week, this one included
    may_be_from_junk: bool = False  # it has no twin, but the store has signs that it was moved here from Junk unseen
    horizon: str = ""  # if the store numbers mail as it comes: the first name after set-up
    made: int = 0  # if the mailbox has turned up on a host: when

    @property
    def was_there_first(self) -> bool:
        """Old mail can come into view: Yahoo shows a folder's newest 10,000, and copying a mailbox takes time."""
        return self.sighting.name < self.horizon or self.sighting.delivered < self.made

    @property
    def has_left_this_folder(self) -> bool:
        """Whether the user has moved the message out of here before. If so, a backup may have brought it back."""
        return any(twin.state is State.MOVED and twin.folder == self.folder.name for twin in self.twins)


class Meaning(NamedTuple):
    place: Place
    lesson: Lesson | None = None
    source: Place | None = None  # the twin that it was moved from
    is_new: bool = False  # mail in the inbox that is to be judged


def side_of(place: Place, folders: Mapping[str, Folder]) -> Label | None:
    """Mail that has left Junk for what is or may be a Trash is still on the spam side."""
    return SPAM if place.via is Via.JUNK else folders[place.folder].side
