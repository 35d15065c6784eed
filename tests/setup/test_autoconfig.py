"""Finding an address's server. With no terminal, `init` only says what it found."""

import pytest
from internet import autoconfig


@pytest.fixture
def found(internet, new_home):
    home = internet.connect(new_home())

    def run(address="ann@example.org", *arguments):
        done = home.run("init", address, *arguments, code=1)
        assert not home.config.exists()
        return done.out + done.err

    return run


def test_each_source_is_used_and_a_better_one_wins(internet, found):
    assert "found no server" in found()
    internet.records["_imap._tcp.example.org", "SRV"] = "0 1 143 plain.example.org."
    assert "--imap imap://ann@example.org@plain.example.org\n" in found()
    internet.records["_imaps._tcp.example.org", "SRV"] = "0 1 9993 srv.example.org."
    assert "--imap imaps://ann@example.org@srv.example.org:9993\n" in found()
    internet.records["example.org", "MX"] = "10 mx1.example.net."
    internet.pages["autoconfig.example.net"] = autoconfig("imap.example.net", user="%EMAILLOCALPART%")
    assert "--imap imaps://ann@imap.example.net\n" in found()
    internet.pages["example.org"] = autoconfig("known.%EMAILDOMAIN%", 143, "STARTTLS")
    assert "--imap imap://ann@example.org@known.example.org\n" in found()
    internet.pages["autoconfig.example.org"] = autoconfig("best.example.org")
    assert "is at best.example.org" in found(" <ann@example.org>")


def test_a_large_provider_needs_no_lookup_and_its_kind_of_password_is_named(internet, found):
    assert "imap.gmail.com" in (said := found("ann@GMail.com")) and "myaccount.google.com/apppasswords" in said
    assert "授权码" in found("ann@163.com")
    assert "takes only OAuth" in found("ann@outlook.com")
    assert not internet.asked
    internet.records["example.org", "MX"] = "1 smtp.google.com."
    assert "imaps://ann@example.org@imap.gmail.com" in found()
    internet.records["example.org", "MX"] = "1 example-org.mail.protection.outlook.com."
    assert "takes only OAuth" in found()
    assert "is at outlook.office365.com" in found("ann@example.org", "--token-command", "true")


@pytest.mark.parametrize(
    ("page", "said"),
    [
        (autoconfig("imap.example.org", 143, "plain"), "only without TLS"),
        (autoconfig("imap.example.org", way="OAuth2"), "takes only OAuth"),
        (autoconfig("imap.example.org@evil.example"), "found no server"),
        ("200 OK\r\n\r\n<html>Welcome", "found no server"),
        ("302 Found\r\nLocation: http://example.org/clear.xml\r\n\r\n", "found no server"),
    ],
    ids=["no TLS", "OAuth", "two hosts", "a web page", "a redirect to http"],
)
def test_a_setting_that_is_unsafe_or_of_no_use_is_refused(internet, found, page, said):
    internet.pages["autoconfig.example.org"] = page
    assert said in found()
    assert not [target for target in internet.asked if target.startswith("http:")]


@pytest.mark.slow
def test_it_gives_up_on_sources_that_never_answer(internet, found):
    internet.is_silent = True
    assert "found no server" in found()


def test_a_mistyped_address_is_not_taken_for_a_folder(found):
    assert "an address is like" in found("ann@example,org")
    assert "--imap" in (said := found("imaps://ann:hunter2@127.0.0.1")) and "hunter2" not in said
