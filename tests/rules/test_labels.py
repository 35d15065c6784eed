"""Whose label wins, what may train, and what a folder is for, as tables."""

import pytest

from spamwatch.rules.examples import Habits, may_train, worth_fetching
from spamwatch.rules.labels import Act, Entry, Lesson, forgotten, outranks, relabel, taken_back, with_verdict, withdrawn
from spamwatch.rules.places import Place, Stamp, State, Via
from spamwatch.rules.roles import Role, role_by_sample, role_of


def entry(text):
    """Label, origin, and first label if that is another."""
    label, origin, *first = text.split()
    return Entry(b"d", label, Act(origin), first[0] if first else label, 10)


@pytest.mark.parametrize(
    ("old", "label", "act", "new"),
    [
        (None, "ham", Act.FOUND, "ham found"),
        ("ham moved spam", "spam", Act.FOUND, None),
        ("ham withdrawn", "spam", Act.FOUND, "spam found"),
        ("ham forgotten", "ham", Act.FOUND, None),
        ("ham found", "ham", Act.MARKED, "ham marked"),
        ("ham guessed spam", "ham", Act.MARKED, "ham marked spam"),
        ("spam marked", "ham", Act.GUESSED, None),
        ("spam verdict", "spam", Act.BULK, "spam bulk"),
        ("spam verdict", "ham", Act.BULK, "ham bulk spam"),
        ("ham bulk", "spam", Act.BULK, "spam bulk"),
        ("ham moved spam", "ham", Act.BULK, None),
        ("ham moved spam", "spam", Act.BULK, None),
        ("ham marked", "spam", Act.BULK, None),
        ("ham marked", "spam", Act.SINGLED, "spam singled"),
        ("ham forgotten", "ham", Act.BULK, None),
        ("ham forgotten", "spam", Act.BULK, "spam bulk"),
        ("ham forgotten", "ham", Act.SINGLED, "ham singled"),
        ("ham bulk", "spam", Act.MOVED, "spam moved ham"),
        ("spam moved ham", "ham", Act.MOVED, "ham moved"),
    ],
)
def test_whose_label_wins(old, label, act, new):
    old = old and entry(old)
    got = relabel(b"d", old, Lesson(label, act, old.label if act is Act.MOVED else None), 20)
    assert (got and got[:4]) == (new and entry(new)[:4])


@pytest.mark.parametrize("old", ["ham bulk", "ham moved spam", "ham forgotten"])
def test_a_verdict_never_replaces_what_the_user_said(old):
    assert with_verdict(b"d", entry(old), "spam", 20) is None


@pytest.mark.parametrize("old", ["spam verdict", "spam filtered", "spam found"])
def test_a_rescue_that_is_taken_back_leaves_the_entry_that_was(old):
    rescued = relabel(b"d", entry(old), Lesson("ham", Act.GUESSED, "spam"), 20)
    assert taken_back(rescued)[:4] == entry(old)[:4]


@pytest.mark.parametrize("old", ["ham marked spam", "ham moved spam", "ham singled"])
def test_a_deliberate_label_is_neither_taken_back_nor_withdrawn(old):
    assert (taken_back(entry(old)), withdrawn(entry(old), "ham")) == (None, None)


def test_no_import_brings_back_a_forgotten_verdict():
    gone = forgotten(b"d", entry("spam verdict"), 20)
    assert [relabel(b"d", gone, Lesson(label, Act.BULK), 30) for label in ("ham", "spam")] == [None, None]


@pytest.mark.parametrize(
    ("known", "sure", "ham", "corrected_since", "trains"),
    [
        ("spam bulk", False, 50, False, True),
        ("spam forgotten", True, 50, True, False),
        ("spam withdrawn", True, 50, True, False),
        ("spam verdict", True, 50, True, True),
        ("spam verdict", True, 50, False, False),
        ("spam verdict", False, 0, True, False),
        ("ham verdict", False, 50, True, False),
        ("ham verdict", False, 49, True, True),
        ("ham verdict", False, 20, False, False),
        ("ham verdict", False, 19, False, True),
    ],
)
def test_what_may_train(known, sure, ham, corrected_since, trains):
    habits = Habits({"ham": ham, "spam": 5}, 20 if corrected_since else 5)
    assert may_train(entry(known)._replace(sure=sure), habits) == trains


def test_the_config_comes_before_the_server_and_that_before_the_name():
    assert role_of("Bulk", {})[0] == "junk"
    assert role_of("Bulk", {}, Role.TRASH)[0] == "trash"
    assert role_of("Bulk", {Role.ARCHIVE: ["bulk"]}, Role.TRASH)[0] == "archive"
    assert role_of("Work/Ads/Old", {Role.ARCHIVE: ["Work"], Role.JUNK: ["Work.Ads"]})[0] == "junk"


@pytest.mark.parametrize(
    ("ham", "spam", "elsewhere", "role"),
    [(9, 0, 0, "unclear"), (19, 1, 0, "archive"), (16, 4, 0, "unclear"), (0, 20, 0, "unclear"), (20, 0, 15, "ignore")],
)
def test_what_a_sample_shows(ham, spam, elsewhere, role):
    assert role_by_sample([-3] * ham + [3] * spam, elsewhere)[0] == role


@pytest.mark.parametrize(
    ("there", "coming", "stands"),
    [
        ("found", "verdict", True),
        ("verdict", "found", False),
        ("found", "bulk", False),
        ("singled", "bulk", True),
        ("bulk", "moved", False),
        ("moved", "marked", True),
        ("forgotten", "bulk", True),
        ("verdict", "verdict", False),
    ],
)
def test_where_ledgers_merge_the_plainer_act_wins(there, coming, stands):
    assert outranks(*(Entry(b"", "ham", Act(origin), "ham", 0) for origin in (there, coming))) == stands


def test_a_sample_of_old_mail_does_not_favour_what_is_costly_to_download():
    sizes = [3000] * 900 + [100_000 << number % 8 for number in range(800)] + [20_000] * 900
    places = [
        Place("INBOX", "", str(n), State.UNFETCHED, Via.SET_UP, Stamp(size, n, 0), 0) for n, size in enumerate(sizes)
    ]
    assert sum(place.stamp.size >= 100_000 for place in worth_fetching(places, 300)) <= 100
