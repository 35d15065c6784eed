import re

import pytest
from support import ROOT

from spamwatch.config import settings as config
from spamwatch.errors import SpamwatchError


def load(tmp_path, text, codec="utf-8"):
    (tmp_path / "c.yaml").write_bytes(text.encode(codec))
    return config.load(tmp_path / "c.yaml")


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_works_as_people_save_it(tmp_path, monkeypatch, codec):
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    text = "inbox: ~/收件 箱\r\nham: no\r\nspam: 2024\r\nunsure:\r\n"
    text += "allow: Ann@Example.org, *@example.net\r\nspamd: 783\r\n"
    loaded = load(tmp_path, text, codec)
    assert (loaded.inbox, loaded.ham, loaded.spam) == (tmp_path / "me/收件 箱", tmp_path / "no", tmp_path / "2024")
    assert (loaded.unsure, loaded.allow, loaded.spamd) == (None, {"ann@example.org", "example.net"}, ("127.0.0.1", 783))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ham: a\ninbxo: b", "c.yaml:2: unknown key inbxo; did you mean inbox?"),
        ("ham: a\nham: b", "c.yaml:2: ham is set twice"),
        ("caution: high", "caution must be a number from -3 to 3"),
        ("caution: nan", "caution must be a number"),
        ("ham: [a, b]", "ham must be one piece of text"),
        ("spamd_tell_over_tcp: maybe", "true or false"),
        ("spamd: 99999", "port"),
        ("allow: [Ann <a@example.org>]", "`ann` is neither"),
        ("allow: [@example.org]", "quote a value"),
        ("allow: example.org\nblock: example.org", "in both"),
        ("ham：a", "plain colon"),
        ("spam: inbox/spam", "overlap"),
        ("spam: ham/", "overlap"),
        ("state: ham/state", "overlap"),
        ("maildir: M\nham: a", "ham cannot be set together with maildir"),
        ("metrics: inbox/m.prom", "taken for mail"),
        ("inbox: $MAIL/in", "write the path out"),
        ("spamd: localhost", "HOST:PORT"),
        ("junk: a", "junk applies only with maildir"),
        ("imap: imap.example.org", "must be like imaps://"),
        (
            "imap: imaps://ann@example.org\npassword_command: a\ntoken_command: b",
            "either password_command or token_command",
        ),
        ("imap: imaps://ann:hunter2@example.org", "must not hold a password"),
        ("maildir: M\nimap: imap://a@b", "imap cannot be set together with maildir"),
        ("accounts: {../x: {imap: 'imap://a@b'}}", "no good name"),
        ("accounts: {x: {password: a}}", "x: has the unknown key password"),
        ("maildir: M\njunk: a\ntrash: [b, A]", "a is both junk and trash"),
        ("site_ham: a", "both site_ham and site_spam"),
    ],
)
def test_a_fault_is_one_line_that_names_its_cause(tmp_path, text, cause):
    with pytest.raises(SpamwatchError, match=re.escape(cause)) as caught:
        load(tmp_path, text)
    assert "\n" not in str(caught.value)


def test_a_url_that_is_taken_for_a_key_keeps_its_password(tmp_path):
    with pytest.raises(SpamwatchError, match="unknown key database postgresql") as caught:
        load(tmp_path, "database postgresql://ann:hush@db/mail: x")
    assert "hush" not in str(caught.value)


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(SpamwatchError, match="save it as UTF-8"):
        load(tmp_path, "inbox: 收件箱", "gbk")


def test_overlap_is_seen_through_a_symlink(tmp_path):
    (tmp_path / "spam").symlink_to("inbox")
    with pytest.raises(SpamwatchError, match="overlap"):
        load(tmp_path, "")


def test_the_example_documents_every_key():
    documented = re.findall(r"(?m)^(?:# )?([a-z_]+): ", (ROOT / "config/spamwatch.yaml").read_text())
    assert sorted(documented) == sorted(config._readers(ROOT))
