"""What the page says, against what the mailbox holds. These need no browser."""

import os
import random
import re
import shutil
import socket
from contextlib import closing
from html import unescape

import pytest
from fickle import Fickle
from imap_server import PASSWORD, ImapServer
from support import GTUBE, deliver, fill_maildir, letter, link, mail_in, make_maildir, move

from spamwatch.config.settings import load
from spamwatch.daemon.once import file_once
from spamwatch.review.mailboxes import Mailboxes
from spamwatch.review.pages import make_app
from spamwatch.stores.disk import rename


class Page:
    def __init__(self, home):
        self.home, self.client = home, make_app(Mailboxes(home.config, None)).test_client()

    def open(self, url="/"):
        while (response := self.client.get(url)).status_code == 202:
            pass
        self.html = response.text
        return self

    def post(self, url, **form):
        return self.open(self.client.post(url, data=form).location)

    def mark(self, label, *ids, query=""):
        return self.post(f"/mark{query}", **{"as": label, "id": list(ids)}).said

    def undo(self):
        return self.post("/undo", step=re.search(r'name="step" value="(\d+)"', self.html)[1]).said

    def texts(self, pattern):
        return [unescape(re.sub("<.*?>", "", found)) for found in re.findall(pattern, self.html, re.DOTALL)]

    @property
    def said(self):
        return "".join(self.texts(r'<span role="status">(.*?)</span>'))

    @property
    def faults(self):
        return " ".join(self.texts(r'role="alert">(.*?)</p>'))

    @property
    def ids(self):
        return self.texts(r'name="id" value="(\w+)"')


def file(home):
    """Return the ID for each subject."""
    with home.mailbox() as box:
        file_once(box)
    return {line["subject"]: line["id"] for line in home.json("history", "--limit", 999)}


def where(maildir, subject):
    folders = [maildir, *maildir.glob(".*/")]
    wanted = f"Subject: {subject}\n".encode()
    return [path for folder in folders for path in mail_in(folder) if wanted in path.read_bytes()]


def folders_of(maildir, subject):
    return [path.parent.parent.name.replace("Maildir", "INBOX").strip(".") for path in where(maildir, subject)]


@pytest.fixture
def ids(maildir_home, maildir):
    for number in range(5):
        deliver(maildir, letter("spam", Subject=f"cheap {number}"))
    make_maildir(maildir / ".Trash")
    return [one for _, one in sorted(file(maildir_home).items())]


@pytest.fixture
def page(maildir_home, ids):
    return Page(maildir_home).open()


@pytest.fixture
def read_only(monkeypatch):
    """While the list holds anything, no message can be moved. Modes would not stop root."""
    is_on, real_move = [], rename.move

    def refuse(*arguments, **options):
        if is_on:
            raise OSError(30, "Read-only file system")
        return real_move(*arguments, **options)

    monkeypatch.setattr(rename, "move", refuse)
    return is_on


def test_a_mark_that_cannot_move_waits_in_view_and_can_be_undone_after_it_is_made(page, ids, maildir, read_only):
    read_only.append(True)
    for _ in range(2):
        assert re.match("1 waiting .*Read-only", page.mark("ham", ids[0]))
    assert (ids[0] in page.ids, "Read-only" in page.texts('waiting">(.*?)</p>')[0]) == (True, True)
    assert page.home.json("status", code=1)[0]["ham"] == 25
    read_only.clear()
    assert (page.open().said, folders_of(maildir, "cheap 0")) == ("Marked 1 as not spam, after a wait.", ["INBOX"])

    read_only.append(True)
    assert re.match("Not undone yet.*Read-only", page.undo())
    read_only.clear()
    assert page.undo() == "Undone: marking “cheap 0” as not spam."
    assert (folders_of(maildir, "cheap 0"), page.home.labels()) == (["Junk"], (25, 25, 0))
    assert 'id="undo"' not in page.html


def test_undo_leaves_what_a_client_has_moved_since_and_says_so(page, ids, maildir):
    page.mark("ham", ids[0])
    move(where(maildir, "cheap 0")[0], maildir / ".Trash")
    assert "since been moved to Trash" in page.undo()
    assert (folders_of(maildir, "cheap 0"), page.home.labels()) == (["Trash"], (25, 25, 0))


def test_undo_spares_a_later_correction_and_outlives_a_folder(maildir_home, maildir):
    mail = [deliver(maildir, letter("ham", Subject=f"good {number}")) for number in range(3)]
    ids = file(maildir_home).values()
    move(mail[0], archive := make_maildir(maildir / ".Archive"))
    (page := Page(maildir_home)).mark("spam", *ids)
    shutil.rmtree(archive)
    move(where(maildir, "good 1")[0], maildir)
    assert "1 message: you have labelled it again" in page.undo()
    assert [folders_of(maildir, f"good {number}") for number in range(3)] == [["INBOX"]] * 3
    assert maildir_home.labels()[:2] == (27, 25)  # the archived one, and the rescue
    assert page.client.get("/message/000000000000").status_code == 404


def test_undo_brings_back_every_copy_and_the_wish_that_a_mark_replaced(maildir_home, maildir, read_only):
    raw = letter("ham", Subject="twice")
    for _ in range(2):
        deliver(maildir, raw)
    [one], page = file(maildir_home).values(), Page(maildir_home)
    page.mark("spam", one)
    assert (page.undo().startswith("Undone"), folders_of(maildir, "twice")) == (True, ["INBOX"] * 2)
    read_only.append(True)
    page.mark("spam", one)
    page.mark("ham", one)
    page.undo()
    read_only.clear()
    page.open()
    assert folders_of(maildir, "twice") == ["Junk"] * 2


def test_a_repeated_mark_and_a_test_message_get_true_words(page, ids, maildir):
    page.mark("ham", ids[0])
    where(maildir, "cheap 0")[0].unlink()
    assert "but gone" in page.mark("ham", ids[0])
    deliver(maildir, letter("ham", Subject="test", body=GTUBE))
    one = file(page.home)["test"]
    assert (page.mark("ham", one), one in page.ids) == (
        "1 not learnt, being a test message, but moved to INBOX.",
        False,
    )


def test_a_double_click_is_one_step_and_undo_takes_the_last(page, ids, maildir):
    for _ in range(2):
        assert page.mark("ham", ids[0]) == "Marked 1 as not spam, and moved to INBOX."
    old = page.html
    page.mark("ham", ids[1])
    new, page.html = page.html, old
    assert "cheap 1" in page.undo()
    page.html = new
    page.undo()
    assert (folders_of(maildir, "cheap 0"), folders_of(maildir, "cheap 1")) == (["INBOX"], ["Junk"])
    assert ("cheap 0" in page.undo(), folders_of(maildir, "cheap 0")) == (True, ["Junk"])


def test_it_says_what_became_of_mail_that_was_deleted_copied_or_undeleted(page, ids, maildir):
    where(maildir, "cheap 0")[0].unlink()
    link(where(maildir, "cheap 1")[0], maildir)
    flagged = where(maildir, "cheap 2")[0].rename(maildir / ".Junk/cur/flagged:2,T")
    page.open()
    flagged.rename(maildir / ".Junk/cur/flagged:2,")
    said = page.mark("ham", *ids)
    assert all(
        part in said for part in ("1 learnt as not spam, but gone", "1 as not spam, with no", "3 as not spam, and")
    )
    assert [folders_of(maildir, f"cheap {number}").count("INBOX") for number in range(5)] == [0, 1, 1, 1, 1]


def test_clearing_the_last_page_shows_the_one_before(maildir_home, maildir):
    for _ in range(51):
        deliver(maildir, letter("spam"))
    file(maildir_home)
    page = Page(maildir_home).open("/?page=1")
    page.mark("spam", *page.ids, query="?page=1")
    assert (len(page.ids), "All clear" in page.html) == (50, False)


def test_mail_that_is_corrected_through_misplaced_is_found_again_and_undo_brings_it_back(empty):
    (empty.fill(60).ham / "stray").write_bytes(letter("spam", Subject="cheap stray"))
    empty.run("retrain")
    page = Page(empty)
    [stray] = page.open("/?list=misplaced").ids
    page.mark("spam", stray)
    empty.run("retrain")
    assert [page.open(url).ids for url in ("/?list=misplaced", "/?list=corrected", "/?list=all&q=STRAY")] == [
        [],
        [stray],
        [stray],
    ]
    page.undo()
    assert page.open("/?list=misplaced").ids == [stray]


def test_mailboxes_come_and_go_and_the_open_one_is_named_whole(new_home, tmp_path):
    name = "engineering.example-company.com/alexandra.johnson"
    maildir = fill_maildir(tmp_path / "mail" / name, each=1)
    page = Page(new_home().init("--maildir", tmp_path / "mail/*/*")).open()
    assert name in page.texts("<title>(.*?)</title>")[0] and name in page.texts('"mailbox">(.*?)</p>')[0]
    fill_maildir(tmp_path / "mail/example.org/bob", each=1)
    assert "example.org/bob" in page.open().texts("<option.*?>(.*?)</option>")
    maildir.rename(tmp_path / "away")
    assert "no such mailbox" in page.open(f"/overview?box={name}").faults


def test_among_several_mailboxes_it_says_first_that_a_listed_sender_holds_for_all(new_home, tmp_path):
    ann, _ = (fill_maildir(tmp_path / "mail" / name, each=1) for name in ("ann", "bob"))
    home = new_home().init("--maildir", tmp_path / "mail/*")
    deliver(ann, letter("spam"))
    home.run("run", "--once")
    [line] = home.json("history", "--mailbox", "ann")
    before_the_buttons = Page(home).open(f"/message/{line['id']}").html.partition("Always allow")[0]
    assert "applies to all the mailboxes" in before_the_buttons


def test_the_overview_of_a_maildir_that_has_gone_is_not_healthy(page, maildir):
    maildir.rename(maildir.with_name("away"))
    assert ("not a Maildir" in page.open("/overview").faults, "The model" in page.html) == (True, False)


def shown(home, raw):
    home.drop("one", raw)
    [one] = file(home).values()
    page = Page(home).open(f"/message/{one}")
    return page, page.texts('<p dir="auto">(.*?)</p>')


def test_joiners_and_direction_marks_stay_and_overrides_go(home):
    written = "می\u200cخواهم 👩\u200d💻 \u200f!"
    page, paragraphs = shown(home, letter("ham", Subject=f"\u2069\u202e{written}", body=f"{written}\n\n  Hello\x1b"))
    assert (page.texts("<h1>(.*?)</h1>"), paragraphs) == ([written], [written, "  Hello\ufffd"])


def test_html_keeps_its_layout_and_shows_links_and_pictures_as_text(home):
    html = """<p>One\n line<br>two</p><div hidden>filler</div><table><tr><td>a</td><td>b</td></tr><tr><td>c</table>
    <p><a href="https://example.org/?a=1&amp;b">Pay</a><img alt="A logo" src="x">
    <ul><li>first<li>second</ul><pre>a\n  b<a href=//x>c"""
    _, paragraphs = shown(home, f"Content-Type: text/html\n\n{html}".encode())
    expected = [
        "One line\ntwo",
        "a\tb\nc",
        "Pay <https://example.org/?a=1&b> [A logo]",
        "• first\n• second",
        "a\n\xa0\xa0bc <//x>",
    ]
    assert paragraphs == expected


@pytest.mark.parametrize(("words", "is_cut"), [(12_000, False), (40_000, True)])
def test_long_mail_is_whole_or_says_that_it_is_cut(home, words, is_cut):
    page, [text] = shown(home, b"Subject: long\n\n" + b"neighbour " * words)
    assert ("is cut here" in page.html, set(text.split()), len(text.split()) < words) == (is_cut, {"neighbour"}, is_cut)


def test_always_block_adds_the_address_and_undo_restores_the_lists(page, ids, maildir):
    [sender] = re.findall(r"From: (.*)", where(maildir, "cheap 0")[0].read_text())
    page.home.run("allow", sender)
    assert "all the mailboxes" not in page.open(f"/message/{ids[0]}").html
    assert sender in page.post(f"/sender/{ids[0]}", list="block").said
    assert (load(page.home.config).allow, load(page.home.config).block) == (set(), {sender})
    page.undo()
    assert (load(page.home.config).allow, load(page.home.config).block) == ({sender}, set())


@pytest.mark.parametrize("seed", range(int(os.environ.get("RUNS", 3))))
def test_after_any_steps_the_words_match_the_mailbox(page, ids, maildir, read_only, seed):
    chance, subjects = random.Random(seed), [f"cheap {number}" for number in range(5)]
    before_each_step = {}
    for _ in range(40):
        number, act = chance.randrange(5), chance.choice(["mark", "mark", "mark", "undo", "undo", "client", "fault"])
        if act == "fault":
            read_only[:] = [True] * (not read_only)
        elif act == "client":
            move(where(maildir, subjects[number])[0], maildir / chance.choice(["", ".Junk", ".Trash"]))
        page.open("/?list=all")  # which makes the moves that can now be made
        before = [folders_of(maildir, subject) for subject in subjects]
        if act == "mark":
            said = page.mark(label := chance.choice(["ham", "spam"]), ids[number])
            [now] = folders_of(maildir, subjects[number])
            assert ([now] == before[number]) if "waiting" in said else (now == "INBOX") == (label == "ham"), said
            assert f"moved to {now}" in said or [now] == before[number], said
            before_each_step.setdefault(page.texts(r'"step" value="(\d+)"')[0], (number, before[number]))
        elif act == "undo" and (step := page.texts(r'"step" value="(\d+)"')):
            (number, back), said = before_each_step[step[0]], page.undo()
            expected = back if said.startswith("Undone") else before[number]
            assert folders_of(maildir, subjects[number]) == expected or "holds again" in said, said
        assert [len(where(maildir, subject)) for subject in subjects] == [1] * 5


@pytest.fixture(scope="module")
def server():
    with ImapServer() as dovecot:
        yield dovecot


@pytest.fixture
def account(new_home, server):
    """A page with one junked message, its ID, its user, and the proxy before the server."""
    user = server.new_user().fill()
    with closing(Fickle(server.port)) as proxy:
        (home := new_home()).path.mkdir()
        (home.path / "pw").write_text(PASSWORD)
        home.init("--imap", f"imap://{user.name}@127.0.0.1:{proxy.port}", "--password-command", "cat pw")
        user.put(letter("spam", Subject="cheap"))
        one = file(home)["cheap"]
        yield Page(home).open(), one, user, proxy


@pytest.mark.parametrize("cut", ["cut before", "cut after"])
def test_over_imap_a_cut_move_is_finished_and_an_undo_outlasts_an_outage(account, cut):
    page, one, user, proxy = account
    is_down = []
    proxy.on_command = lambda line: "cut before" if is_down else b" MOVE " in line and not is_down.append(1) and cut
    assert "1 waiting" in page.mark("ham", one)
    assert (page.ids, "connection failed" in page.faults) == ([one], True)
    proxy.on_command = lambda line: None
    assert (page.open().said, page.faults, page.ids) == ("Marked 1 as not spam, after a wait.", "", [])
    assert len(user.contents("INBOX")) == 26

    proxy.on_command = lambda line: "cut before"
    assert page.undo().startswith("Not undone yet")
    proxy.on_command = lambda line: None
    assert (page.undo().startswith("Undone"), len(user.contents("INBOX")), len(user.contents("Junk"))) == (True, 25, 26)


def test_while_the_server_is_down_a_waiting_mark_can_be_undone_and_a_search_says_that_it_cannot_be_made(account):
    page, one, user, proxy = account
    proxy.on_command = lambda line: "cut before"
    assert ("1 waiting" in page.mark("ham", one), page.undo().startswith("Undone")) == (True, True)
    assert "cannot be searched" in page.open("/?q=other").html
    proxy.on_command = lambda line: None
    (page.home.state / "trouble").write_text("imap://a@b: its password is not at hand")
    assert (page.open().ids, len(user.contents("Junk")), (page.home.state / "trouble").exists()) == ([one], 26, True)


def test_a_dropped_connection_is_renewed_and_a_refused_password_is_not_tried_at_each_load(account):
    page, one, _, proxy = account
    cuts = ["cut before"]
    proxy.on_command = lambda line: cuts and cuts.pop()
    assert (page.mark("ham", one), page.faults) == ("Marked 1 as not spam, and moved to INBOX.", "")
    (page.home.path / "pw").write_text("wrong")
    cuts.append("cut before")
    proxy.commands.clear()
    for _ in range(6):
        assert "refused" in page.open().faults
    assert sum(command.startswith((b"AUTHENTICATE", b"LOGIN")) for command in proxy.commands) == 1


def test_a_silent_account_holds_up_neither_its_own_page_nor_another(new_home, server):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        (home := new_home()).path.mkdir()
        ports = {"silent": silent.getsockname()[1], "well": server.port}
        accounts = [
            f'  {name}: {{imap: "imap://{server.new_user().name}@127.0.0.1:{port}", password_command: echo {PASSWORD}}}'
            for name, port in ports.items()
        ]
        home.config.write_text("\n".join(["accounts:", *accounts]))
        page = Page(home)
        assert "Waiting for the mail server" in page.client.get("/?box=silent").text
        assert (page.open("/?box=well").faults, "All clear" in page.html) == ("", True)
        assert page.client.head("/?box=silent").status_code == 202
