"""One daemon for many Maildirs."""

import fcntl
import shutil

import pytest
from support import deliver, fill_maildir, letter, mail_in, make_maildir, move, wait_until

from spamwatch.config import settings as config
from spamwatch.mailbox.inventory import find_mailboxes
from spamwatch.mailbox.retrain import are_best_together


@pytest.fixture
def vmail(tmp_path):
    for user in ("ann", "bob"):
        fill_maildir(tmp_path / "vmail/example.org" / user / "Maildir")
    return tmp_path / "vmail/example.org"


@pytest.fixture
def host(new_home, vmail):
    return new_home().init("--maildir", vmail.parent / "*/*/Maildir")


def is_junked(path):
    return (path.parent.parent / ".Junk/new" / path.name).exists()


def test_users_who_disagree_each_get_their_own_verdicts(new_home, vmail):
    shutil.rmtree(vmail / "bob")
    contrary = make_maildir(vmail / "bob/Maildir", ".Junk")
    for number in range(25):
        deliver(contrary, letter("spam", number), "cur", ":2,S")
        deliver(contrary / ".Junk", letter("ham", number), "cur", ":2,S")
    host = new_home().init("--maildir", vmail.parent / "*/*/Maildir")
    raw = letter("spam")
    for_ann, for_bob = deliver(vmail / "ann/Maildir", raw), deliver(contrary, raw)
    host.run("run", "--once")
    assert is_junked(for_ann)
    assert for_bob.exists()
    assert host.verdict(letter("ham"), "--mailbox", "bob@example.org") == "spam"
    assert [status["mailbox"] for status in host.json("status")] == ["example.org/ann", "example.org/bob"]
    assert "--mailbox" in host.run("classify", for_bob, code=1).err
    assert "no mailbox" in host.run("status", "--mailbox", "../bob", code=1).err


def test_mailboxes_come_and_go_and_the_site_model_serves_a_new_one(host, vmail, new_home):
    site = new_home("site").init().fill()
    host.configure(f"site_ham: {site.ham}\nsite_spam: {site.spam}\nmetrics: metrics.prom")
    daemon = host.start()
    daemon.wait_for("site model: retrained")
    first = deliver(make_maildir(vmail / "cat/Maildir"), letter("spam"))
    shutil.rmtree(vmail / "bob")
    wait_until(lambda: is_junked(first))
    daemon.wait_for("[example.org/bob] the mailbox is gone")
    assert host.status("--mailbox", "cat@example.org")["model"] == "site"
    daemon.wait_for("[example.org/ann] retrained")
    assert daemon.stop() == 0
    metrics = (host.path / "metrics.prom").read_text()
    assert 'spamwatch_verdicts_total{mailbox="example.org/cat",verdict="spam"} 1.0' in metrics
    assert "spamwatch_filing_latency_seconds_count 1.0" in metrics
    for name in ("corrections_total", "errors_total", "backlog", "model_age_seconds"):
        assert f'spamwatch_{name}{{mailbox="example.org/ann"}}' in metrics


def test_a_damaged_ledger_holds_up_its_own_mailbox_alone(host, vmail):
    (host.path / "state/mailboxes/example.org/ann/ledger.sqlite").write_bytes(b"rubbish" * 999)
    for_ann, for_bob = (deliver(vmail / user / "Maildir", letter("spam")) for user in ("ann", "bob"))
    daemon = host.start()
    wait_until(lambda: is_junked(for_bob))
    assert for_ann.exists()
    assert "damaged" in daemon.log
    assert "damaged" in host.run("status", code=1).err


@pytest.mark.parametrize("link", [".Junk", ".Junk/new", "new", ".Loot", "new/loot", "."])
def test_a_symlink_reaches_nobody_elses_mail(host, vmail, link):
    ann, bob = vmail / "ann/Maildir", vmail / "bob/Maildir"
    host.run("retrain")
    secret = deliver(bob, letter("spam"))
    before = mail_in(bob), mail_in(bob / ".Junk")
    deliver(ann, letter("spam"))
    shutil.rmtree(ann / link, ignore_errors=True)
    (ann / link).symlink_to({"new/loot": secret, ".Loot": bob}.get(link, bob / link))
    code = 0 if "loot" in link.lower() else 1
    host.run("run", "--once", "--mailbox", "example.org/ann", code=code)
    assert (mail_in(bob), mail_in(bob / ".Junk")) == before


def test_a_mailbox_moves_to_another_host_with_what_it_has_learnt(host, vmail, new_home, tmp_path):
    ann = vmail / "ann/Maildir"
    ours, rescued = deliver(ann, letter("spam")), deliver(ann, raw := letter("spam"))
    host.run("run", "--once")
    (ann / ".Junk/new" / rescued.name).rename(rescued)
    host.run("retrain")
    before = host.status("--mailbox", "ann@example.org")

    other = new_home("other")
    other.database = host.database
    other.init("--maildir", tmp_path / "srv/*/*/Maildir")
    shutil.copytree(host.path / "state/mailboxes/example.org/ann", other.path / "state/mailboxes/example.org/ann")
    shutil.copytree(vmail / "ann", tmp_path / "srv/example.org/ann")
    other.run("run", "--once")
    after = other.status()
    assert [after[key] for key in ("ham", "spam", "corrections", "retrained")] == [26, 25, 1, before["retrained"]]
    assert other.verdict(raw) == "ham"
    assert is_junked(tmp_path / "srv/example.org/ann/Maildir/new" / ours.name)


def test_more_mailboxes_than_stay_awake_are_all_served(new_home, tmp_path):
    boxes = [make_maildir(tmp_path / f"vmail/user{number}") for number in range(45)]
    host = new_home().init("--maildir", tmp_path / "vmail/*")
    host.configure("block: example.com")
    host.start()
    for _ in range(2):
        paths = [deliver(box, letter("spam")) for box in boxes]
        wait_until(lambda paths=paths: all(map(is_junked, paths)))


@pytest.mark.parametrize(("own_mail", "learnt"), [(0, 25), (40, 0)])
def test_a_copied_mailbox_keeps_its_ledger_but_some_mail_in_common_is_not_enough(host, vmail, own_mail, learnt):
    host.run("retrain")
    kept = mail_in(vmail / "bob/Maildir")[: 5 if own_mail else None]
    cat = make_maildir(vmail / "cat/Maildir")
    for raw in [*(path.read_bytes() for path in kept), *(letter("ham") for _ in range(own_mail))]:
        deliver(cat, raw, "cur", ":2,S")
    shutil.rmtree(vmail / "bob")
    host.run("retrain")
    assert host.status("--mailbox", "cat@example.org")["spam"] == learnt


@pytest.mark.parametrize("count", [4, 10])
def test_a_fault_in_a_retrain_stops_only_its_own_mailbox(new_home, tmp_path, count):
    for number in range(count):
        fill_maildir(tmp_path / f"vmail/user{number}", each=number + 1)
    host = new_home().init("--maildir", tmp_path / "vmail/*")
    (host.path / "state/mailboxes/user2/ledger.sqlite").write_bytes(b"")
    done = host.run("retrain", code=1)
    assert "user2/ledger.sqlite: the ledger is damaged" in done.err
    learnt = [line.split(" and")[0] for line in done.out.splitlines() if "Learnt" in line]
    assert learnt == [f"[user{number}] Learnt {number + 1} ham" for number in range(count) if number != 2]


def test_mailboxes_are_retrained_in_turn_while_a_ledger_has_lost_its_name(new_home, tmp_path):
    for number in range(10):
        make_maildir(tmp_path / f"vmail/user{number}")
    settings = config.load(new_home().init("--maildir", tmp_path / "vmail/*").config)
    assert are_best_together(find_mailboxes(settings))
    (tmp_path / "vmail/user0").rename(tmp_path / "vmail/renamed")
    assert not are_best_together(find_mailboxes(settings))


def test_a_ledger_that_another_daemon_is_using_is_not_taken_up(host, vmail):
    host.run("retrain")
    state = host.path / "state/mailboxes/example.org/bob"
    with (state / "lock").open("w") as claim:
        fcntl.flock(claim, fcntl.LOCK_EX)
        (vmail / "bob").rename(vmail / "cat")
        host.run("retrain")
    assert (state / "ledger.sqlite").exists()


@pytest.mark.parametrize("name", ["cat", "ann"])
def test_a_new_user_with_some_of_a_former_users_list_mail_gets_nothing_of_theirs(host, vmail, tmp_path, name):
    host.configure("block: example.com")
    host.run("retrain")
    shared = [path.read_bytes() for path in mail_in(vmail / "ann/Maildir")[:3]]
    (vmail / "ann").rename(tmp_path / "left")
    new = make_maildir(vmail / name / "Maildir")
    old_mail = [deliver(new, raw, "cur", ":2,") for raw in (*shared, letter("spam"))]
    host.run("run", "--once")
    assert (host.labels("--mailbox", name), mail_in(new)) == ((4, 0, 0), old_mail)
    shutil.copytree(tmp_path / "left", vmail / "anne")
    host.run("retrain")
    assert host.labels("--mailbox", "anne") == (25, 25, 0)
    assert list((host.path / "state/mailboxes/example.org/ann").rglob("taken-up-*"))


def test_among_mailboxes_at_rest_the_one_that_changed_while_it_was_stopped_is_caught_up_with(new_home, tmp_path):
    ann, _ = (fill_maildir(tmp_path / "mail" / name, each=1) for name in ("ann", "bob"))
    home = new_home().init("--maildir", tmp_path / "mail/*")
    home.start().wait_for("retrained", 2)
    home.daemons[0].stop()
    move(mail_in(ann)[0], ann / ".Junk")
    home.start().wait_for("learnt spam")
