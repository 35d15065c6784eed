"""The rules of moves, as tables: facts in, a meaning out."""

import pytest

from spamwatch.mail.identity import Identity
from spamwatch.rules.labels import Act, Entry
from spamwatch.rules.moves.arrival import Arrival
from spamwatch.rules.moves.core import finished_copy, may_be_half_of_a_rescue, meaning_of
from spamwatch.rules.moves.twins import rebuilt_from
from spamwatch.rules.places import By, Place, Sighting, Stamp, State, Via
from spamwatch.rules.roles import Basis, Folder, Role

SECOND, HOUR = 10**9, 3600 * 10**9
NOW = 1000 * HOUR
FOLDERS = {role.value: Folder(role.value, "", role, Basis.NAME) for role in Role} | {
    "junk/old": Folder("junk/old", "", Role.JUNK, Basis.NAME),
    "guessed": Folder("guessed", "", Role.ARCHIVE, Basis.LIKE_HAM),
    "renamed junk": Folder("renamed junk", "", Role.JUNK, Basis.NAME, exists=False),
    "renamed archive": Folder("renamed archive", "", Role.ARCHIVE, Basis.NAME, exists=False),
}
ORIGINAL = Stamp(100, NOW - HOUR, 7)
WRITTEN_NOW = Stamp(100, NOW, 8)


def twin(folder, state="gone", via="client", ago=0, stamp=ORIGINAL, target=""):
    when = NOW - (ago or (HOUR if state == "present" else 0))
    return Place(folder, "old", "old", State(state), Via(via), stamp, when, b"d", 1, left=when, target=target)


def arrival(
    folder,
    *twins,
    stamp=ORIGINAL,
    route=1,
    flagged=False,
    by=None,
    seen=False,
    written=0,
    keyword=False,
    filed=False,
    **facts,
):
    """Unless told, a file that was written just now is a server's, and an older one a client's."""
    is_plain = folder in ("drop", "ham", "spam")
    by = by or (By.UNKNOWN if is_plain else By.SERVER if stamp == WRITTEN_NOW else By.CLIENT)
    sighting = Sighting("old" if "old" in facts else "new", "new", stamp, NOW, seen, by, written, keyword, filed)
    return Arrival(
        sighting, Identity(b"d", route, 2, 2, (), "", flagged), FOLDERS[folder], NOW, FOLDERS, twins=twins, **facts
    )


def outcome(*arguments, **facts):
    """What the user teaches, or else what is done next, or else the state that is recorded."""
    place, lesson, _, is_new = meaning_of(given := arrival(*arguments, **facts))
    if lesson and lesson.act is not Act.FILTERED:
        return lesson.label
    return place.state.value if not is_new else "wait" if may_be_half_of_a_rescue(given) else "judge"


# fmt: off
TARGETS =              "inbox  archive guessed junk junk/old trash unclear sent"
MOVES = {
    "inbox":           "-      ham     ham     spam spam     -     -       -",
    "archive":         "-      -       -       spam spam     -     -       -",
    "junk":            "ham    ham     ham     -    -        -     -       -",
    "trash":           "-      ham     ham     spam spam     -     -       -",
    "unclear":         "-      ham     ham     spam spam     -     -       -",
    "renamed junk":    "ham    -       -       -    -        -     -       -",
    "renamed archive": "-      -       -       -    -        -     -       -",
}
# fmt: on


@pytest.mark.parametrize("source", MOVES)
def test_what_a_move_of_read_mail_teaches(source):
    taught = [outcome(target, twin(source), seen=True) for target in TARGETS.split()]
    assert taught == MOVES[source].replace("-", "present").split()


VERDICT = Entry(b"d", "spam", Act.VERDICT, "spam", 0)
LEFT_JUNK = twin("junk", "moved", ago=HOUR, target="inbox")
LEFT_SPAM = twin("spam", "moved", ago=HOUR, target="ham")
TO_ARCHIVE = twin("inbox", "moved", target="archive")
CASES = {
    # New mail
    "a delivery is judged": (outcome("inbox"), "judge"),
    "a delivery to an archive is no label": (outcome("archive"), "present"),
    "nor is one to Junk": (outcome("junk"), "present"),
    "read mail in Junk was dragged there": (outcome("junk", seen=True), "spam"),
    "unless a filter flagged it": (outcome("junk", seen=True, flagged=True), "present"),
    "or a provider may have": (outcome("junk", seen=True, by=By.UNKNOWN), "present"),
    "mail that was there first teaches": (outcome("junk", old=twin("junk", "unfetched", "set_up")), "spam"),
    "but not in an unclear folder": (outcome("unclear", old=twin("unclear", "unfetched", "set_up")), "present"),
    # What may be a Trash
    "unread mail from Junk": (outcome("guessed", twin("junk")), "present"),
    "unread mail from the inbox": (outcome("guessed", twin("inbox")), "present"),
    "the original of a copy": (outcome("guessed", twin("inbox"), twin("junk", "copy"), seen=True), "present"),
    "a new archive that took all of Junk": (outcome("archive", twin("junk"), emptied={"junk"}), "present"),
    "a rescue by way of Trash": (outcome("inbox", twin("trash", via="junk")), "ham"),
    "an undone deletion": (outcome("junk", twin("trash", via="junk")), "present"),
    # Copies
    "a copy is no move yet": (outcome("junk", twin("inbox", "present")), "copy"),
    "a copy from Junk stays": (outcome("inbox", twin("junk", "present")), "copy"),
    "an upload from Junk stays": (outcome("inbox", twin("junk", "present"), stamp=WRITTEN_NOW), "copy"),
    "a server's copy": (outcome("archive", twin("junk", "present"), stamp=WRITTEN_NOW), "present"),
    "a mirror's copy": (outcome("inbox", twin("unclear", "present", "delivery", SECOND), by=By.UNKNOWN), "judge"),
    "a late move to Junk": (outcome("junk", TO_ARCHIVE, twin("archive", "present")), "spam"),
    "a second delivery": (
        outcome("inbox", twin("junk", "present", ago=SECOND, stamp=Stamp(100, NOW - SECOND, 7)), stamp=WRITTEN_NOW),
        "wait",
    ),
    "an upload just after the deletion": (outcome("inbox", twin("junk", ago=9 * SECOND), stamp=WRITTEN_NOW), "ham"),
    "an upload long after it": (outcome("inbox", twin("junk", ago=HOUR), stamp=WRITTEN_NOW), "present"),
    "the same with no route": (outcome("inbox", twin("junk", ago=HOUR), stamp=WRITTEN_NOW, route=0), "judge"),
    # Restores
    "a resync": (outcome("inbox", twin("inbox", ago=HOUR), stamp=WRITTEN_NOW), "present"),
    "a resync of both sides": (outcome("inbox", twin("junk"), twin("inbox"), stamp=WRITTEN_NOW), "present"),
    "a resync that deletes last": (outcome("inbox", twin("inbox", "present"), by=By.UNKNOWN), "present"),
    "a rollback": (outcome("junk", LEFT_JUNK, twin("inbox"), old=LEFT_JUNK, stamp=WRITTEN_NOW), "present"),
    "the same file moved back": (outcome("junk", LEFT_JUNK, twin("inbox"), old=LEFT_JUNK), "spam"),
    "a backup under new names": (outcome("junk", LEFT_JUNK, twin("inbox", "present"), seen=True), "maybe_copy"),
    "a restore after a purge": (outcome("junk", LEFT_JUNK, twin("inbox", ago=HOUR), seen=True), "present"),
    "one that reuses the inode": (outcome("junk", LEFT_JUNK, twin("inbox"), old=LEFT_JUNK, written=NOW + 1), "present"),
    "an undeletion": (outcome("junk", LEFT_JUNK, twin("inbox", stamp=WRITTEN_NOW), old=LEFT_JUNK), "spam"),
    "a copy after a purge": (
        outcome("archive", twin("junk", ago=SECOND), twin("guessed", "present"), seen=True),
        "copy",
    ),
    "a delivery to Junk too": (
        outcome("inbox", twin("junk", "present", "delivery", SECOND, WRITTEN_NOW), stamp=WRITTEN_NOW),
        "wait",
    ),
    # Plain folders
    "restored to spam": (outcome("spam", LEFT_SPAM, twin("ham", ago=SECOND), old=LEFT_SPAM), "present"),
    "moved back to spam": (outcome("spam", LEFT_SPAM, twin("ham"), old=LEFT_SPAM), "spam"),
    "put in ham": (outcome("ham"), "ham"),
    "copied to spam": (outcome("spam", twin("ham", "present")), "spam"),
    "moved to ham": (outcome("ham", twin("spam")), "ham"),
    "our verdict, delivered by procmail": (outcome("spam", entry=VERDICT), "present"),
    "moved back to the inbox": (outcome("drop", twin("spam")), "ham"),
    "dropped again": (outcome("drop", twin("spam", ago=HOUR)), "judge"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_meaning_of(case):
    got, right = CASES[case]
    assert got == right


@pytest.mark.parametrize(
    ("twins", "finished"),
    [
        ([twin("junk", "copy", ago=HOUR), twin("inbox", "present")], None),
        ([twin("junk", "copy", ago=HOUR), twin("inbox")], "junk"),
        ([twin("junk", "copy", ago=HOUR), twin("inbox", "moved", target="trash")], "junk"),
        ([twin("archive", "copy", ago=HOUR), twin("inbox", "moved", target="trash")], None),
        ([twin("junk", "copy", ago=HOUR), twin("inbox"), twin("inbox", "present")], None),
        ([twin("junk", "copy", ago=HOUR), twin("inbox", ago=2 * HOUR)], None),
        ([twin("junk", "maybe_copy", ago=HOUR), twin("inbox")], None),
        ([twin("junk", "maybe_copy", ago=SECOND), twin("inbox")], "junk"),
        ([twin("junk", "copy", ago=HOUR), twin("archive", "copy", ago=SECOND), twin("inbox")], "archive"),
    ],
)
def test_when_a_copy_becomes_a_move(twins, finished):
    pair = finished_copy(twins, FOLDERS)
    assert (pair and pair[0].folder) == finished


VETOES = {
    "restored": arrival("junk", LEFT_JUNK, twin("inbox"), old=LEFT_JUNK, stamp=WRITTEN_NOW),
    "maybe_rescued": arrival("inbox", twin("junk", ago=HOUR), stamp=WRITTEN_NOW),
    "moved_in": arrival("inbox", may_be_from_junk=True),
    "junked_elsewhere": arrival("junk", twin("inbox", via="delivery"), keyword=True),
    "filed_before": arrival("spam", filed=True),
    "own_verdict": arrival("spam", entry=VERDICT),
    "folder_renamed": arrival("archive", twin("renamed junk")),
    "deleted": arrival("trash", twin("junk")),
    "unclear_folder": arrival("unclear", twin("junk")),
    "back_to_inbox": arrival("inbox", twin("archive")),
    "undeleted": arrival("junk", twin("trash", via="junk")),
    "maybe_trash": arrival("guessed", twin("junk"), seen=True, from_junk=6),
}


@pytest.mark.parametrize("name", VETOES)
def test_a_veto_takes_the_lesson_and_leaves_its_name(name):
    place, lesson, _, is_new = meaning_of(VETOES[name])
    assert (place.cause, lesson, is_new) == (name, None, False)


def test_a_delivery_that_claims_a_message_id_is_no_rebuilt_copy():
    delivered = Sighting("new", "new", WRITTEN_NOW, NOW)
    assert rebuilt_from(delivered, [twin("junk")]) == []
    assert rebuilt_from(delivered._replace(by=By.CLIENT), [twin("junk")]) == [twin("junk")]
