"""The review page, in a real browser."""

import http.client
import subprocess
import threading
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pytest
from axe_playwright_python.sync_playwright import Axe
from imap_server import PASSWORD, ImapServer, Relay
from playwright.sync_api import expect, sync_playwright
from support import COMMAND, fill_maildir, letter, mail_in, require

pytestmark = pytest.mark.slow

HOSTILE = '<img src="http://127.0.0.1:9/a" onerror="document.title=1"><script>document.title=1</script>{{7*7}}'
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    [chromium] = require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


@contextmanager
def serving(home):
    with subprocess.Popen([*COMMAND, "review"], env=home.env, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[1]
        finally:
            server.terminate()
    assert server.returncode == 0


@pytest.fixture
def link(home):
    for name in ("alpha", "beta", "gamma"):
        home.drop(name, letter("spam", Subject=f"cheap {name}"))
    head = f'From: =?utf-8?q?=E2=80=AE=1B?= "\'>" <a@example.com>\nSubject: {HOSTILE}\nContent-Type: text/html\n\n'
    home.drop("hostile", (head + HOSTILE + HOSTILE.replace("<", "&lt;")).encode() + letter("spam"))
    home.drop("good", letter("ham"))
    home.run("run", "--once")
    with serving(home) as link:
        yield link


def totals(home):
    status = home.status()
    return status["ham"], status["spam"], status["corrections"]


def test_mail_is_put_right_by_mouse_and_by_keys_and_all_can_be_undone(home, link, page):
    before = mail_in(home.spam)
    page.goto(link)
    rows = page.locator("#lines li")
    rows.filter(has_text="alpha").get_by_role("button", name="Not spam").click()
    expect(rows).to_have_count(3)
    assert ((home.ham / "alpha").exists(), totals(home)) == (True, (26, 25, 1))

    page.wait_for_load_state()
    for key in "as":
        page.keyboard.press(key)
    expect(page.get_by_text("All clear.")).to_be_visible()
    assert totals(home) == (26, 28, 1)
    for left in (3, 4):
        page.wait_for_load_state()
        page.keyboard.press("z")
        expect(rows).to_have_count(left)
    assert (mail_in(home.spam), totals(home), home.status()["recent_corrections"]) == (before, (25, 25, 0), [])
    assert "Nothing new" in home.run("retrain").out

    page.get_by_role("searchbox").fill("BETA offers")
    page.keyboard.press("Enter")
    expect(rows).to_have_count(1)
    page.wait_for_load_state()
    for key in ("j", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".text mark.spam").first).to_be_visible()
    page.wait_for_load_state()
    page.keyboard.press("h")
    expect(page.get_by_role("status")).to_have_text("Marked 1 as not spam, and moved to ham.")
    assert (home.ham / "beta").exists()


def test_hostile_mail_stays_text_and_nothing_else_is_loaded(link, page):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(link)
    page.get_by_role("link", name="<img").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(HOSTILE)
    expect(page.locator(".text")).to_contain_text(HOSTILE)
    assert (page.title(), page.locator("main img, main script").count()) == ("Message · spamwatch", 0)
    assert "\u202e" not in page.content()
    assert all(url.startswith(link) for url in requested)


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_every_view_passes_axe_and_fits(home, link, browser, width, scheme):
    message = "message/" + next(line["id"] for line in home.json("history") if "<img" in line["subject"])
    with browser.new_context(viewport={"width": width, "height": 800}, color_scheme=scheme, bypass_csp=True) as context:
        page = context.new_page()
        page.goto(link)
        page.locator("#lines li").first.get_by_role("button", name="Not spam").click()  # for the line with Undo
        for view in ("", "?list=all", "?list=misplaced", message, "overview"):
            assert page.goto(link + view).ok
            results = Axe().run(page)
            assert not results.violations_count, results.generate_report()
            assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_nothing_can_be_read_or_changed_without_the_link(home, link):
    address, [line, *_] = urlsplit(link), home.json("history", "--verdict", "spam")

    def answer(method, path, host=address.netloc):
        connection = http.client.HTTPConnection(address.netloc)
        headers = {"Host": host, "Content-Type": "application/x-www-form-urlencoded"}
        connection.request(method, path, f"as=ham+{line['id']}", headers)
        return connection.getresponse()

    refused = [
        ("GET", "/"),
        ("POST", "/mark"),
        ("POST", "/wrong/mark"),
        ("POST", f"{address.path}mark", "other.example"),
    ]
    assert {answer(*request).status for request in refused} == {403}
    assert (answer("GET", f"{address.path}mark").status, totals(home)) == (405, (25, 25, 0))
    headers = answer("GET", address.path).headers
    assert ("default-src 'none'" in headers["Content-Security-Policy"], headers["Referrer-Policy"]) == (
        True,
        "no-referrer",
    )
    assert (answer("POST", f"{address.path}mark").status, totals(home)) == (303, (26, 25, 1))


def test_each_mailbox_shows_what_it_lacks_and_its_faults(new_home, tmp_path, page):
    fill_maildir(tmp_path / "mail/ann", each=1)
    fill_maildir(tmp_path / "mail/bob", each=1)
    home = new_home().init("--maildir", tmp_path / "mail/*")
    (home.path / "state/mailboxes/bob/ledger.sqlite").write_bytes(b"rubbish" * 999)
    with serving(home) as link:
        page.goto(link)
        expect(page.get_by_text("Nothing is junked by its score until")).to_contain_text("retrain --ham")
        page.get_by_label("Mailbox").select_option("bob")
        page.get_by_role("button", name="Open").click()
        expect(page.get_by_role("alert")).to_contain_text("damaged")
        page.go_back()
        expect(page.get_by_label("Mailbox")).to_have_value("ann")
        assert page.title() == "To check · ann · spamwatch"


def test_back_keeps_no_ticks_a_double_click_is_one_act_and_focus_stays_in_place(home, link, page):
    page.goto(link)
    rows = page.locator("#lines li")
    subjects = rows.locator(".subject").all_inner_texts()
    rows.nth(1).get_by_role("checkbox").check()
    page.locator(".bulk").get_by_role("button", name="Not spam").click()
    expect(rows).to_have_count(3)
    expect(rows.nth(1).get_by_role("link")).to_be_focused()
    rows.nth(0).get_by_role("button", name="Not spam").dblclick(delay=150)
    expect(rows).to_have_count(2)
    for _ in range(2):
        page.go_back()
    expect(rows).to_have_count(2)
    expect(page.locator("[name=id]:checked")).to_have_count(0)
    page.keyboard.press("z")
    expect(page.get_by_role("status")).to_contain_text(f"Undone: marking “{subjects[0][:20]}")
    expect(rows.filter(has_text=subjects[0]).get_by_role("link")).to_be_focused()
    assert totals(home) == (26, 25, 1)


def test_each_paragraph_has_its_own_direction(home, page):
    home.drop("one", letter("ham", body="سلام دنیا\n\nHello"))
    home.run("run", "--once")
    with serving(home) as link:
        page.goto(f"{link}message/{home.json('history')[0]['id']}")
        directions = page.locator(".text p").evaluate_all("all => all.map(p => getComputedStyle(p).direction)")
    assert directions == ["rtl", "ltr"]


def test_a_slow_accounts_page_is_drawn_at_once_and_fills_by_itself(new_home, page):
    with ImapServer() as server, closing(Relay(server.port)) as relay:
        user, may_answer = server.new_user().fill(), threading.Event()
        url = f"imap://{user.name}@127.0.0.1:{relay.port}"
        home = new_home().init("--imap", url, "--password-command", f"echo {PASSWORD}")
        user.put(letter("spam", Subject="cheap and slow"))
        home.run("run", "--once")
        relay.on_data = lambda *_: may_answer.wait()
        with serving(home) as link:
            page.goto(link)
            expect(page.get_by_role("status")).to_contain_text("Waiting for the mail server")
            may_answer.set()
            expect(page.locator("#lines li")).to_contain_text("cheap and slow")
