"""Filler, attachments, bounces and borrowed names, through a trained mailbox."""

import pytest
from documents import attached, bomb, pdf_of
from support import deliver, fill_maildir, letter, make_maildir, move

from spamwatch.batch.parser import parse_safely
from spamwatch.batch.reader import read_one
from spamwatch.daemon.once import file_once
from spamwatch.mail.tokens import spell_out
from spamwatch.mail.traits import BORROWED_NAME
from spamwatch.mailbox.file.verdicts import judge_all
from spamwatch.mailbox.startup import initialise

MIRA = "Mira Holt <mira@holt.example>"


def words(kind, letters=1):
    return "".join(letter(kind).decode().partition("\n\n")[2] for _ in range(letters))


def trained(home, maildir, config=""):
    initialise(home.config, {"maildir": str(maildir)})
    home.configure(config)
    once(home)
    return home


def once(home):
    with home.mailbox() as box:
        file_once(box)


def judged(home, raw):
    with home.mailbox() as box:
        return judge_all([read_one(raw, box.model())], box.model(), box.config, box)[0][0]


@pytest.mark.parametrize(("before", "after"), [(0, 12), (12, 0), (20, 20)])
def test_filler_saves_no_spam_and_a_quoted_spam_junks_no_good_mail(new_home, maildir, before, after):
    home, body = trained(new_home(), maildir), words("ham", before) + words("spam", 4) + words("ham", after)
    spam, ham = (judged(home, letter(kind, body=body)).verdict for kind in ("spam", "ham"))
    assert (spam, ham) == ("spam", "ham")


def test_explain_shows_the_passage_that_decided(maildir_home):
    raw = letter("spam", body=words("ham", 12) + words("spam", 4) + words("ham", 12))
    [found] = maildir_home.json("explain", "-", stdin=raw)
    assert found["score"] == pytest.approx(sum(found["views"].values()))
    assert set(found["passage"].split()[1:-1]) <= set(words("spam", 30).split())
    assert found["passage"] in maildir_home.run("explain", "-", stdin=raw).out


def test_a_pdf_is_read_where_the_message_says_little():
    document = pdf_of("lottery winner")
    assert parse_safely(attached(document, note="See this.")).text.split() == ["See", "this.", "lottery", "winner"]
    assert "lottery" in parse_safely(attached(document, "application/octet-stream; name=a.PDF")).text
    assert "lottery" not in parse_safely(attached(document, note=words("ham", 4))).text


UNREAD = {
    "broken": attached(b"%PDF-1.4 nothing"),
    "memory": attached(bomb(b" ", 600)),
    "time": attached(bomb(b"BT /F 9 Tf (a) Tj ET ", 60)),
    "TNEF": attached(b"\x78\x9f\x3e\x22", "application/ms-tnef"),
    "S/MIME": b"From: a@example.org\nContent-Type: application/pkcs7-mime\n\nMIAGCSqGSIb3",
}


@pytest.mark.parametrize("raw", UNREAD.values(), ids=UNREAD)
def test_a_body_that_is_not_read_is_unknown_and_not_empty(raw):
    tokens = spell_out(parse_safely(raw)).values()
    assert ("body: unread" in tokens, [token for token in tokens if "the text has" in token]) == (True, [])


def bounce(original, form):
    head = "From: MAILER-DAEMON@mx.example\nSubject: Undelivered\n"
    if form == "quoted":
        return f"{head}\nNo such user. Your message follows.\n\n".encode() + original
    head += "Content-Type: multipart/report; report-type=delivery-status; boundary=b\n"
    return f"{head}\n--b\n\nNo such user.\n--b\nContent-Type: {form}\n\n{original.decode()}\n--b--\n".encode()


@pytest.mark.parametrize("form", ["message/rfc822", "text/rfc822-headers", "quoted"])
def test_a_bounce_of_the_users_own_mail_is_kept(new_home, maildir, form):
    deliver(make_maildir(maildir / ".Sent"), sent := letter("spam"), "cur", ":2,S")
    assert "that you sent" in judged(trained(new_home(), maildir), bounce(sent, form)).reason


def test_any_other_bounce_goes_by_what_it_encloses_but_a_forward_does_not(new_home, maildir):
    home, backscatter = trained(new_home(), maildir), bounce(letter("spam"), "message/rfc822")
    forward = backscatter.replace(b"MAILER-DAEMON", b"kim").replace(b"report; report-type=delivery-status", b"mixed")
    assert [judged(home, raw).verdict == "spam" for raw in (backscatter, forward)] == [True, False]


def with_results(raw, *results):
    return "".join(f"Authentication-Results: {result}\n" for result in results).encode() + raw


@pytest.fixture
def signed(tmp_path):
    """A Maildir whose server writes its results on all mail."""
    maildir = fill_maildir(tmp_path / "signed")
    for _ in range(30):
        deliver(maildir, with_results(letter("ham", From=MIRA), "mx1.host.example; dmarc=pass"), "cur", ":2,S")
    return maildir


@pytest.mark.parametrize(
    ("results", "is_allowed", "is_known"),
    [
        (["mx2.host.example; dmarc=pass"], True, True),
        (["spf.host.example; spf=pass", "dmarc.host.example; dmarc=pass"], True, True),
        (["spf.host.example; spf=pass", "dmarc.host.example; dmarc=fail"], False, False),
        (["mx.host.example; dmarc=pass", "list.example; dmarc=fail"], True, True),
        (["mx.host.example; spf=pass", "other.example; dmarc=fail"], False, False),
        (["forger.example; dmarc=pass", "other.example; dmarc=fail"], False, False),
        (["forger.example; dmarc=pass"], True, False),
        (["mx.host.example; spf=pass", "a.example; x=y", "mx.host.example; dmarc=pass"], True, False),
    ],
)
def test_only_the_users_own_server_is_believed_of_a_pass(new_home, signed, results, is_allowed, is_known):
    home, raw = trained(new_home(), signed), with_results(letter("spam", From=MIRA, body=words("spam", 9)), *results)
    assert ("this sender" in judged(home, raw).reason) == is_known
    home.configure("allow: holt.example")
    assert ("allow list" in judged(home, raw).reason) == is_allowed


def test_a_known_name_on_an_unknown_address_is_learnt_for_every_name(new_home, maildir):
    names = ["Mira Holt", "Olaf Berg", "Wei Chen", "Sam Reed"]
    for name in names * 4:
        deliver(maildir, letter("ham", From=f"{name} <{name[:3]}@work.example>"), "cur", ":2,S")
    home = trained(new_home(), maildir)

    def request(name, address):
        return letter(
            "ham", From=f"{name} <{address}>", Subject="favour", body="Are you at your desk? I need a favour."
        )

    for number, name in enumerate(names[:3]):
        path = deliver(maildir, request(name, f"office{number}@free.example"))
        once(home)
        if path.exists():
            move(path, maildir / ".Junk")
            once(home)
    [found] = home.json("explain", "-", stdin=request('"Reed, Sam"', "boss@free.example"))
    assert (found["verdict"], BORROWED_NAME in [one["token"] for one in found["spam_tokens"]]) == ("spam", True)
    assert judged(home, request("Sam Reed", "sam@work.example")).verdict == "ham"
