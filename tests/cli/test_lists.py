"""`allow` and `block`, and how the daemon takes up a saved config."""

import random

import pytest
from support import letter, wait_until

from spamwatch.config.lists import put_on
from spamwatch.config.settings import load

FORMS = [
    "",
    "# allow: [friend@example.org]\n",
    "allow:\n",
    "allow: # one\n",
    "allow: []  # one\n",
    "allow: a@example.org # one\n",
    "allow: A@example.org, *@b.example\n",
    "allow: [a@example.org, 'b.example', ]\n",
    "allow: [\n  a@example.org,  # one\n  b.example  # two\n]\n",
    "allow:\n  # one\n  - a@example.org  # two\n  - '@b.example'\nblock:\n- c.example\n",
    "allow: >\n  a@example.org\n  b.example\n",
]
SENDERS = ["a@example.org", "b.example", "c.example", "o'neil@example.org", "张@例子.中国", "#x:{y}@example.org"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_any_edits_give_the_right_lists_and_keep_every_comment(tmp_path, form, encoding, newline):
    path, chance = tmp_path / "spamwatch.yaml", random.Random(form + encoding)
    path.write_text(f"# 我的设置\n{form}caution: 1  # last", encoding, newline=newline)
    path.chmod(0o640)
    expected = {sender: name for name in ("allow", "block") for sender in getattr(load(path), name)}
    for _ in range(12):
        sender, wanted = chance.choice(SENDERS), chance.choice(["allow", "block", None])
        assert put_on(path, sender, wanted) == expected.get(sender)
        expected[sender] = wanted
        assert load(path).allow == {sender for sender in expected if expected[sender] == "allow"}
    text = path.read_bytes().decode(encoding)
    assert all(comment in text for comment in ("# 我的设置", "# last", *(c for c in ("# one", "# two") if c in form)))
    assert (text.count("\n"), path.stat().st_mode & 0o777) == (text.count(newline), 0o640)


def test_an_id_means_the_senders_address_and_never_a_domain(home):
    for name, sender in (("a", "Ann <Ann@Offers.example>"), ("b", "<*@example.com>")):
        home.drop(name, f"From: {sender}\n\nwinner {name}".encode())
    home.run("run", "--once")
    ids = {line["from"]: line["id"] for line in home.json("history")}
    assert "no proper address" in home.run("allow", ids["<*@example.com>"], code=1).err
    home.run("allow", ids["Ann <Ann@Offers.example>"], "Bob <bob@example.org>, Cy <cy@example.org>", "@example.net")
    home.run("allow", "--remove", "cy@example.org")
    assert home.run("allow").out.split() == ["ann@offers.example", "bob@example.org", "example.net"]
    assert "no longer on the allow list" in home.run("block", "example.net").out
    home.run("allow", "--remove", "bob@example.org", "example.net")
    assert (home.run("allow").out, home.run("block").out) == ("ann@offers.example\n", "example.net\n")
    for nonsense in ("nonsense", "caf\udce9@example.org"):
        assert "neither" in home.run("block", nonsense, code=1).err


def test_a_saved_config_takes_effect_and_a_broken_one_leaves_the_old_in_force(home):
    daemon = home.start()
    home.run("block", "example.org")
    daemon.wait_for("reloaded the config")
    good = home.config.read_text()
    for times, (text, cause) in enumerate(
        [(good + "spamd: no/such/sock\n", "no/such"), ("", "empty"), ("a", "key: value")]
    ):
        home.config.write_text(text)
        daemon.wait_for("keeping the old config", times + 1)
        wait_until((home.path / "state/refused-config").exists)
        assert cause in home.run("status", code=1).out.splitlines()[0]
    home.drop("blocked", letter("ham"))
    wait_until((home.spam / "blocked").exists)
    home.config.write_text(good)
    daemon.wait_for("reloaded the config", 2)
    assert home.run("status").out.startswith("Working.")
