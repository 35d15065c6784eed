import os
import pty
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest
from support import COMMAND, deliver, fill_maildir, letter, make_maildir, wait_until


def test_init_never_overwrites_and_leaves_nothing_after_a_mistake(new_home, tmp_path):
    home = new_home()
    assert "not a Maildir" in home.run("init", home.path, "--maildir", tmp_path / "typo", code=1).err
    assert "Next:" in home.run("init", home.path).out
    home.configure("# mine")
    assert "left as it is" in home.run("init", home.path, code=1).err
    assert home.config.read_text().endswith("# mine\n")


def test_the_config_comes_from_the_option_the_environment_or_the_config_folder(empty, tmp_path):
    assert "no such config" in empty.run("--config", tmp_path / "none", "status", code=1).err
    assert "no such config" in empty.run("status", "--config", tmp_path / "none", code=1).err
    empty.env |= {"SPAMWATCH_CONFIG": "", "XDG_CONFIG_HOME": str(tmp_path / "xdg"), "HOME": str(tmp_path)}
    empty.run("init")
    assert (tmp_path / "xdg/spamwatch/spamwatch.yaml").exists()
    assert empty.status()["inbox"] == str(tmp_path / "spamwatch-mail/inbox")  # where a person finds it


def test_classify_takes_every_kind_of_path_and_changes_nothing(home, tmp_path):
    mbox = b"".join(b"From - Mon Jan  4 10:00:00 2027\n" + letter(kind) for kind in ("ham", "spam"))
    (tmp_path / "mbox").write_bytes(mbox)
    delivered = deliver(make_maildir(tmp_path / "M", ".Junk"), letter("spam"))
    deliver(tmp_path / "M/.Junk", letter("spam"))
    given = f"{home.ham}/../ham/h1.eml"
    before = {path: path.read_bytes() for path in home.state.iterdir()}
    paths = [given, tmp_path / "missing", tmp_path / "mbox", tmp_path / "M", "-"]
    rows = home.json("classify", *paths, stdin=letter("ham"), code=1)
    assert [(row["path"], row["verdict"], row.get("number")) for row in rows] == [
        (given, "ham", None),
        (str(tmp_path / "mbox"), "ham", 1),
        (str(tmp_path / "mbox"), "spam", 2),
        (str(delivered), "spam", None),
        ("-", "ham", None),
    ]
    assert {path: path.read_bytes() for path in home.state.iterdir()} == before


def many(folder, count):
    folder.mkdir()
    raw = letter("spam")
    for number in range(count):
        (folder / f"{number:05}").write_bytes(raw + b"agenda %d\n" % number * (number % 3))
    return sorted(folder.iterdir())


def test_workers_give_the_scores_that_one_process_does(home, tmp_path):
    paths = many(tmp_path / "many", 800)
    rows = home.json("classify", *paths)
    assert [row["path"] for row in rows] == list(map(str, paths))
    assert rows[-3:] == home.json("classify", *paths[-3:])


def test_workers_end_with_their_parent(home, tmp_path):
    many(tmp_path / "many", 2000)
    with subprocess.Popen([*COMMAND, "classify", tmp_path / "many"], env=home.env, stdout=subprocess.PIPE) as process:
        process.stdout.read(1)  # and no more, so that it blocks
        workers = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        process.send_signal(signal.SIGKILL)
    cpus = len(os.sched_getaffinity(0))
    assert len(workers) == (min(cpus, 8) if cpus > 1 else 0)

    def has_ended(pid):
        try:
            return ") Z" in Path(f"/proc/{pid}/stat").read_text()
        except OSError:
            return True

    wait_until(lambda: all(map(has_ended, workers)))


def test_explain_works_before_training_and_shows_words_after(empty):
    raw = letter("spam", Subject="发票", body="cheap casino jackpot")
    [before] = empty.json("explain", "-", stdin=raw)
    assert (before["verdict"], before["subject"], before["text"]) == ("unsure", "发票", "cheap casino jackpot")
    assert [empty.json("explain", "-")[0][field] for field in ("subject", "text")] == ["", ""]
    empty.fill().run("retrain")
    assert "casino" in empty.run("explain", "-", stdin=raw).out.partition("Towards spam")[2]


@pytest.mark.parametrize("mailboxes", [1, 3])
def test_retrain_shows_a_progress_bar_on_a_terminal(new_home, tmp_path, mailboxes):
    for number in range(mailboxes):
        fill_maildir(tmp_path / f"vmail/user{number}", each=1)
    home = new_home().init("--maildir", tmp_path / "vmail/*")
    screen, terminal = pty.openpty()
    subprocess.run([*COMMAND, "retrain"], env=home.env | {"TERM": "xterm"}, stderr=terminal, check=True)
    os.write(terminal, b"end")
    assert b"learning" in os.read(screen, 9999)


def test_evaluate_compares_draws_and_leaves_the_model_alone(empty, tmp_path):
    empty.fill(60).run("retrain")
    empty.drop("ours", letter("spam"))
    empty.run("run", "--once")
    model = (empty.state / "model").read_bytes()
    [result] = empty.json("evaluate", "--plot", tmp_path / "plot.png")
    perfect = {"ham_junked": 0, "spam_missed": 0, "roc_error": 0}
    assert result == {"ham": 60, "spam": 60, "spamwatch": perfect, "textbook": perfect}
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert (empty.state / "model").read_bytes() == model
    assert "60 ham and 61 spam" in empty.run("evaluate", "--ham", empty.ham, "--spam", empty.spam).out
    assert "too little labelled spam" in empty.run("evaluate", "--ham", empty.ham, "--spam", empty.inbox, code=1).err


def test_filter_marks_and_its_verdict_is_no_label(home):
    raw = letter("spam")
    marked = home.run("filter", stdin=raw).stdout
    assert marked.startswith(b"X-Spam-Flag: YES\nX-Spam-Status: Yes, score=")
    assert marked.endswith(raw)
    (home.spam / "a").write_bytes(b"Received: by lda\nDelivered-To: ann\n" + marked)
    assert "Nothing new" in home.run("retrain").out
    (home.spam / "a").rename(home.ham / "a")
    assert "1 ham and 0 spam, 1 of them by correction" in home.run("retrain").out


def test_filter_passes_mail_through_on_any_failure(home):
    raw = b"X-Spam-Flag: NO\r\n" + letter("spam")
    (home.state / "ledger.sqlite").write_bytes(b"")
    for arguments in ([], ["--config", "/nonexistent"], ["--no-such-option"]):
        done = home.run("filter", *arguments, stdin=raw)
        assert done.stdout == raw
        assert "passed through unchanged" in done.err


def test_filters_verdict_on_bare_text_is_no_label(home):
    text = b"winner lottery pills casino\nbonus prize cheap jackpot\n"
    home.configure("caution: -3")
    marked = home.run("filter", stdin=text).stdout
    assert marked.startswith(b"X-Spam-Flag: YES")
    (home.spam / "a").write_bytes(marked)
    assert "Nothing new" in home.run("retrain").out


def test_what_is_not_mail_is_not_learnt(empty, tmp_path):
    with zipfile.ZipFile(tmp_path / "mail.zip", "w") as archive:
        archive.writestr("1.eml", letter("spam"))
    assert "unpack it first" in empty.run("retrain", "--spam", tmp_path / "mail.zip", code=1).err
    assert "own state" in empty.run("retrain", "--ham", empty.path, code=1).err
    (tmp_path / "mail.zip").rename(empty.spam / "mail.zip")
    assert "unpack it first" in empty.run("retrain").err
    assert (empty.status()["ham"], empty.status()["spam"]) == (0, 0)


def test_an_unquoted_pattern_writes_nothing(new_home, tmp_path):
    first, second = make_maildir(tmp_path / "ann"), make_maildir(tmp_path / "bob")
    home = new_home()
    assert "quote" in home.run("init", "--maildir", first, second, code=1).err
    assert "quote" in home.run("init", home.path, "--maildir", first, second, code=2).err
    assert not list(tmp_path.rglob("*.yaml"))


def test_evaluate_does_no_better_than_chance_where_there_is_nothing_to_learn(empty):
    for number in range(200):
        own_words = " ".join(f"w{number}x{word}" for word in range(30))
        ((empty.ham, empty.spam)[number % 2] / str(number)).write_bytes(letter("ham", body=own_words))
    [result] = empty.json("evaluate")
    assert 35 < result["spamwatch"]["roc_error"] < 65
    assert 35 < result["textbook"]["roc_error"] < 65


def test_explain_shows_each_views_share_and_traits_in_words(home):
    [explained] = home.json("explain", "-", stdin=letter("spam"))
    assert list(explained["views"]) == ["prose", "headers", "sender"]
    assert sum(explained["views"].values()) == pytest.approx(explained["score"])
    assert "sent from example.com" in [row["token"] for row in explained["spam_tokens"] if row["view"] == "sender"]


def test_evaluate_gives_no_figure_that_it_cannot_measure(home):
    [result] = home.json("evaluate")
    assert result["spamwatch"] == {"ham_junked": None, "spam_missed": None, "roc_error": 0}
    assert "only spamwatch's ranking" in home.run("evaluate").out


@pytest.mark.parametrize("command", [["status"], ["classify", "-"], ["history"]])
def test_a_full_disk_gets_one_line(home, command):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [*COMMAND, *command], env=home.env, input=letter("ham"), stdout=full, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr) == (1, b"spamwatch: standard output: No space left on device\n")


def test_ctrl_c_while_it_starts_ends_quietly(new_home, tmp_path):
    (tmp_path / "click.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    home = new_home()
    home.env["PYTHONPATH"] = str(tmp_path)
    assert home.run("status", code=130).err == ""


def test_piped_mail_leaves_no_file_behind(home, tmp_path):
    (spool := tmp_path / "spool").mkdir()
    home.env["TMPDIR"] = str(spool)
    assert home.verdict(letter("spam")) == "spam"
    assert not list(spool.iterdir())


@pytest.mark.parametrize("command", [["filter"], ["classify", "-"]])
def test_a_closed_standard_input_is_an_empty_one(home, command):
    empty = subprocess.run([*COMMAND, *command], env=home.env, input=b"", capture_output=True)
    closed = subprocess.run(["sh", "-c", '"$@" <&-', "sh", *COMMAND, *command], env=home.env, capture_output=True)
    assert (closed.returncode, closed.stdout, closed.stderr) == (empty.returncode, empty.stdout, empty.stderr)
