"""The exceptions to the four rules. Where one applies, nothing is taught, and nothing in a mail account
is junked. Whatever is in a plain inbox/ is still filed.

They are tried in the order of this file. To add one, write a function under `@veto`, with the sentence that `history`
and `explain` will show. It is asked about every move, copy and delivery: only a move has a `meaning.source`.
"""

from collections.abc import Callable

from spamwatch.labels import SPAM
from spamwatch.rules.labels import Act
from spamwatch.rules.moves.arrival import SOON, Arrival, Meaning, side_of
from spamwatch.rules.moves.states import Change, after
from spamwatch.rules.places import ABSENT, COPIES, State, Via
from spamwatch.rules.roles import Role

MOST_RESCUES = 5  # in a week, into a folder that may be a Trash; more show that it is one

type Test = Callable[[Arrival, Meaning], bool]

_VETOES: dict[str, tuple[Test, str]] = {}


def veto(sentence: str) -> Callable[[Test], Test]:
    def register(test: Test) -> Test:
        _VETOES[test.__name__] = test, sentence
        return test

    return register


def vetoed(arrival: Arrival, meaning: Meaning) -> Meaning:
    """The meaning as it is, or without its effects and with the name of the veto that took them."""
    for name, (applies, _) in _VETOES.items():
        if applies(arrival, meaning):
            can_still_be_rescued = _left_spam(arrival, meaning) and arrival.folder.role not in (Role.JUNK, Role.INBOX)
            place = meaning.place._replace(cause=name, via=Via.JUNK if can_still_be_rescued else meaning.place.via)
            if place.state in COPIES:  # nor may it teach later
                place = after(Change.SETTLE, place)
            return Meaning(place, source=meaning.source, is_new=arrival.folder.role is Role.DROP)
    return meaning


def explained(name: str) -> str:
    return f"{_VETOES[name][1]} (rule: {name})" if name in _VETOES else ""


def _left_spam(arrival: Arrival, meaning: Meaning) -> bool:
    return bool(meaning.source and side_of(meaning.source, arrival.folders) == SPAM)


def _rests_on(meaning: Meaning, act: Act) -> bool:
    return bool(meaning.lesson and meaning.lesson.act is act)


@veto("it came back under a name that it had left, as from a backup")
def restored(arrival: Arrival, meaning: Meaning) -> bool:
    old, sighting = arrival.old, arrival.sighting
    if not old or old.state not in (State.MOVED, State.FILED) or old not in arrival.twins:
        return False
    if arrival.folder.role in (Role.HAM, Role.SPAM):  # where people also move a file by copying it under its own name
        others = [twin for twin in arrival.twins if twin != old]
        had_vanished = all(twin.state in ABSENT and twin.since < sighting.arrived for twin in others)
        return had_vanished and old.stamp.date == sighting.stamp.date
    # In a Maildir, only the very same file keeps its name when it is moved back.
    is_same_file = any(twin.stamp == sighting.stamp and sighting.written <= twin.left for twin in arrival.twins)
    return arrival.folder.side is not None and not is_same_file


@veto("the same message had left Junk earlier, so it may have been rescued")
def maybe_rescued(arrival: Arrival, meaning: Meaning) -> bool:
    """A client that was offline uploads a message long after it has deleted the original."""
    return (
        meaning.is_new
        and arrival.folder.role is Role.INBOX
        and any(
            arrival.identity.route or arrival.sighting.stamp.date < twin.left + SOON
            for twin in arrival.twins
            if twin.state is State.GONE and side_of(twin, arrival.folders) == SPAM
        )
    )


@veto("it seems to have been rescued before spamwatch saw it in Junk")
def moved_in(arrival: Arrival, meaning: Meaning) -> bool:
    return meaning.is_new and arrival.may_be_from_junk


@veto("another installation of spamwatch junked it")
def junked_elsewhere(arrival: Arrival, meaning: Meaning) -> bool:
    """The keyword stays on mail that is rescued. If such mail goes to Junk again, a person has moved it."""
    was_rescued = bool(meaning.source and meaning.source.via is not Via.DELIVERY)
    return bool(meaning.lesson) and arrival.folder.side == SPAM and arrival.sighting.has_our_keyword and not was_rescued


@veto("spamwatch had filed it here, though this ledger does not show that; it may be from an older backup")
def filed_before(arrival: Arrival, meaning: Meaning) -> bool:
    was_moved_back = bool(meaning.source and meaning.source.via is not Via.DELIVERY)
    return bool(meaning.lesson) and arrival.sighting.was_filed_here and not was_moved_back


@veto("spamwatch's own verdict sent it to this folder")
def own_verdict(arrival: Arrival, meaning: Meaning) -> bool:
    """procmail delivers to ham/ and spam/ by what `filter` says."""
    entry, side = arrival.entry, arrival.folder.side
    if meaning.source or not meaning.lesson or meaning.place.via is Via.SET_UP:
        return False
    if entry is None or not _rests_on(meaning, Act.SINGLED):
        return arrival.identity.unrecorded and entry is None
    return (entry.act is Act.VERDICT and entry.label == side) or (entry.marked and side == SPAM)


@veto("its whole folder was renamed")
def folder_renamed(arrival: Arrival, meaning: Meaning) -> bool:
    if (
        not meaning.source
        or not meaning.lesson
        or _rests_on(meaning, Act.FOUND)
        or arrival.folders[meaning.source.folder].exists
    ):
        return False
    return not arrival.folder.is_inbox and arrival.folder.role not in (Role.HAM, Role.SPAM)


@veto("people delete good mail and spam alike")
def deleted(arrival: Arrival, meaning: Meaning) -> bool:
    return bool(meaning.lesson) and arrival.folder.role is Role.TRASH


@veto("this folder is not known to hold good mail; to change that, name it under `archive` in the config")
def unclear_folder(arrival: Arrival, meaning: Meaning) -> bool:
    return bool(meaning.lesson) and arrival.folder.side is None and not arrival.folder.is_inbox


@veto("it did not come from Junk, and people move all kinds of mail back to the inbox")
def back_to_inbox(arrival: Arrival, meaning: Meaning) -> bool:
    return arrival.folder.is_inbox and _rests_on(meaning, Act.BULK)


@veto("it had been deleted from Junk, and only went back there")
def undeleted(arrival: Arrival, meaning: Meaning) -> bool:
    was_rescued = bool(arrival.entry and arrival.entry.act is Act.GUESSED)
    return (
        _rests_on(meaning, Act.MOVED)
        and arrival.folder.side == SPAM
        and _left_spam(arrival, meaning)
        and not was_rescued
    )


@veto("this folder may be a Trash; if it is not, name it under `archive` in the config")
def maybe_trash(arrival: Arrival, meaning: Meaning) -> bool:
    """A Trash gets unread mail, much of Junk, and the original of what Thunderbird has copied elsewhere."""
    is_an_original = any(twin.state in COPIES and twin.folder != arrival.folder.name for twin in arrival.twins)
    is_one_of_many = _left_spam(arrival, meaning) and arrival.from_junk > MOST_RESCUES
    return _rests_on(meaning, Act.GUESSED) and (not arrival.sighting.seen or is_an_original or is_one_of_many)
