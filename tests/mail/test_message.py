import random
from base64 import b64encode
from email.message import EmailMessage

import pytest
from support import SAMPLES, letter

from spamwatch.mail import MAX_SIZE
from spamwatch.mail.addresses import address
from spamwatch.mail.message import parse
from spamwatch.mail.tokens import spell_out, tokenize

CHINESE = "周五下午两点在三楼开会，讨论明年的预算和招聘计划，请带上各自的报表。"
GERMAN = "Schöne Grüße aus München, wir sehen uns übermorgen beim Frühstück."


def text_of(raw):
    return " ".join(parse(raw).text.split())


def single(body, charset="", encoding="8bit", kind="text/plain"):
    label = f"; charset={charset}" if charset else ""
    return f"Subject: x\nContent-Type: {kind}{label}\nContent-Transfer-Encoding: {encoding}\n\n".encode() + body


@pytest.mark.parametrize(
    ("text", "codec", "label"),
    [
        ("朱镕基的喆", "gbk", "gb2312"),
        ("뷁 똠얌꿍", "cp949", "ks_c_5601-1987"),
        ("תודה רבה", "iso-8859-8", "ISO-8859-8-I"),
        ("“quoted” 9 €", "cp1252", '"iso-8859-1"'),
        ("①の資料", "cp932", "Shift_JIS"),
        ("明日の予定です", "iso-2022-jp", "iso-2022-jp"),
        ("明日の予定です", "iso-2022-jp", ""),
        ("내일 회의가 있습니다", "iso-2022-kr", "iso-2022-kr"),
        (CHINESE, "hz", "hz-gb-2312"),
        (CHINESE, "gbk", ""),
        (CHINESE, "gbk", "us-ascii"),
        (GERMAN, "utf-8", "utf-88"),
        (GERMAN, "utf-8", "punycode"),
        (GERMAN, "utf-8", "utf-8 (comment)"),
        (GERMAN, "cp1252", "unknown-8bit"),
        ("word " * 2000 + GERMAN, "utf-8", ""),
    ],
)
def test_text_is_read_in_its_real_charset(text, codec, label):
    assert text_of(single(text.encode(codec), label)) == text


@pytest.mark.parametrize(
    ("encoding", "body", "text"),
    [
        ("BASE64 ", b64encode(b"hello there"), "hello there"),
        ("base64", b64encode(b"hello there").rstrip(b"="), "hello there"),
        ("base64", b64encode(b"hello there") + b"\n\n-- \nlist footer", "hello there -- list footer"),
        ("base64", CHINESE.encode(), CHINESE),
        ("base64", b"Not encoded at all, sorry.", "Not encoded at all, sorry."),
        ("Quoted-Printable;", b"gr=C3=BC=\n=C3=9Fe", "grüße"),
    ],
)
def test_transfer_encodings_as_senders_write_them(encoding, body, text):
    assert text_of(single(body, "utf-8", encoding)) == text


@pytest.mark.parametrize(
    ("header", "subject"),
    [
        (b"=?utf-8?B?5ZGo5LqU5A?=\n =?utf-8?B?uIvljYg=?=", "周五下午"),
        (b"Re: =?iso-8859-1?Q?caf=E9_cr=E8me?= at ten", "Re: café crème at ten"),
        (b"=?iso-8859-1?Q?caf\xe9?=", "café"),
        (b"=?utf-8*de?q?gr=C3=BC=C3=9Fe?=", "grüße"),
        ("Grüße 周五".encode(), "Grüße 周五"),
        ("开会".encode("gbk"), "开会"),
        (b"one\n\ttwo", "one two"),
        (b"=?utf-8?b?a?=", "=?utf-8?b?a?="),
    ],
)
def test_subjects(header, subject):
    raw = b"Subject: " + header + b"\nContent-Type: text/plain; charset=gbk\n\n" + CHINESE.encode("gbk")
    assert parse(raw).subject == subject


CLEAN = f"From: a@example.org\nSubject: Lunch\nContent-Type: text/plain; charset=utf-8\n\n{GERMAN}\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        f"\n \n{CLEAN}\n\n".encode(),
        CLEAN.rstrip().encode(),
        f"From a@example.org Mon Jan  4 10:00:00 2027\n{CLEAN}".encode(),
        CLEAN.replace("Subject:", "Subject :").encode(),
        f"X-Spam-Flag: YES\nStatus: RO\nX-TUID: abc\nX-Mozilla-Status: 0001\nX-Keywords: Junk\n{CLEAN}".encode(),
        f"X-Bogosity: Spam\nX-Rspamd-Score: 9\nX-Spamd-Bar: ++\nDelivery-Date: today\nX-UID: 7\n{CLEAN}".encode(),
    ],
)
def test_a_message_is_the_same_however_it_was_saved(saved):
    clean, message = parse(CLEAN.encode()), parse(saved)
    assert (message.subject, message.text.strip()) == ("Lunch", GERMAN)
    assert message.identity.digest == clean.identity.digest
    assert set(spell_out(message).values()) == set(spell_out(clean).values())


def test_delivery_changes_the_route_but_not_the_digest():
    first, second = (parse(f"Received: by mx id {n}\nReturn-Path: <a@b>\n{CLEAN}".encode()).identity for n in (1, 2))
    assert first.digest == second.digest == parse(CLEAN.encode()).identity.digest
    assert first.route != second.route


def test_a_forged_message_id_does_not_share_a_digest():
    assert len({parse(letter(kind, Message_ID="<same@x>")).identity.digest for kind in ("ham", "spam")}) == 2


@pytest.mark.parametrize(
    ("raw", "subject", "text"),
    [
        (b"From: a@b\nstray line\nSubject: Lunch\n\nat noon", "Lunch", "at noon"),
        (b"stray line\nFrom: a@b\nSubject: Lunch\n\nat noon", "Lunch", "at noon"),
        (b"Subject: Lunch\nat noon\nby the door", "Lunch", "at noon by the door"),
        (b"NOTE: lunch\nPS: at noon\n\nbye", "", "NOTE: lunch PS: at noon bye"),
        (b"From now on we eat at noon", "", "From now on we eat at noon"),
        (b'Subject: x\nContent-Type: multipart/mixed; boundary="q"\n\nat noon', "x", "at noon"),
        (
            b"Subject: x\nContent-Type: text/plain; a*=1; a*0=2; name*; charset*=3; charset*0=4\n\nat noon",
            "x",
            "at noon",
        ),
        (b"Content-Type: multipart/mixed; boundary=q\n\n--q\n\nat noon\n--quite so", "", "at noon --quite so"),
        (b"", "", ""),
    ],
)
def test_broken_structure(raw, subject, text):
    assert (parse(raw).subject, text_of(raw)) == (subject, text)


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("che<b>a</b><!-- x -->p &amp; g&#111;od", "cheap & good"),
        ("<table><tr><td>one</td><TD>two</TD></tr></table>three<br/>four", "one two three four"),
        ('<a title="a > b" href=x>link</a>', "link"),
        ("<STYLE>" + "p { color: red }" * 50_000 + "</STYLE><script>if (a<b) x()</script>seen", "seen"),
        ("<html><body>in</body></html>after", "in after"),
        ("1 < 2", "1 < 2"),
        ('<img src="data:image/png;base64,' + "A" * 3_000_000 + '">seen', "seen"),
    ],
    ids=range(7),
)
def test_html_reads_as_it_shows(markup, text):
    assert text_of(single(markup.encode(), "utf-8", kind="text/html")) == text


def test_text_is_found_after_a_large_attachment_and_in_forwarded_mail():
    outer = EmailMessage()
    outer.add_attachment(bytes(3_000_000), "application", "pdf", filename="报表.pdf")
    inner = EmailMessage()
    inner["Subject"] = "inner subject"
    inner.set_content("inner text")
    outer.add_attachment(inner)
    outer.add_attachment("last words")
    raw = outer.as_bytes()
    raw = raw.replace(b"A" * 76 + b"\n", (b"A" * 76 + b"\n") * 650_000, 1)
    message = parse(raw)
    assert len(raw) > 50_000_000
    assert text_of(raw) == "inner text inner subject last words"
    assert not message.contents.limit
    assert {"file: 报", "file: pdf", "part: application"} <= set(spell_out(message).values())


def nested(depth):
    return b"".join(b"Content-Type: multipart/mixed; boundary=b%dx\n\n--b%dx\n" % (n, n) for n in range(depth))


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: nested(5000), "nested too deeply"),
        (lambda: b"Content-Type: message/rfc822\n\n" * 5000, "nested too deeply"),
        (lambda: nested(1) + b"\npart\n--b0x\n" * 100_000, "too many parts"),
        (lambda: b"X-Pad: x\n" * 500_000 + b"\nbody", "too many header bytes"),
        (lambda: b"Content-Type: text/html\n\n" + b"<div>" * 1_000_000, "too many HTML tags"),
        (lambda: b"\n" + bytes(MAX_SIZE), "larger than 100 MB"),
    ],
)
def test_a_message_past_a_limit_is_read_in_part(make, limit):
    message = parse(b"Subject: still here\n" + make())
    assert message.subject == "still here"
    assert limit in message.contents.limit


@pytest.mark.parametrize("seed", range(4))
def test_mutated_mail_never_raises(seed):
    chance = random.Random(seed)
    originals = [path.read_bytes() for path in sorted(SAMPLES.glob("*/*.eml"))]
    pieces = [
        b"\n",
        b"\n\n",
        b"\r",
        b"\0",
        b"\xff\xfe",
        b"=?",
        b"?=",
        b"=?x?b?",
        b'"',
        b";",
        b"*=",
        b"*0*=",
        b"'",
        b"%",
    ]
    pieces += [b"<", b"<!--", b"&#", b"9" * 5000, b"--", b"\x1b$B", b"\xed\xa0\x80", b"\nContent-Type: ", b"; charset="]
    pieces += [b"utf-7", b"utf-16", b"message/rfc822", b"; boundary*=", b"+2AA-", b"\nFrom ", b":"]
    for _ in range(400):
        raw = bytearray(chance.choice(originals))
        for _ in range(chance.randint(1, 12)):
            at = chance.randrange(min(len(raw), chance.choice([600, 6000])) + 1)
            piece = chance.choice([*pieces, chance.randbytes(3)]) * chance.choice([1, 1, 1, 40])
            raw[at : at + chance.choice([0, 0, 1, 30])] = piece
        message = parse(bytes(raw))
        assert set(tokenize([message])[0].tokens.tolist()) <= set(spell_out(message))
        (message.subject + message.text + address(message.identity.sender)).encode()


@pytest.mark.parametrize(
    "header",
    [
        "Real@Example.com",
        '"friend@example.org" <real@example.com>',
        '"<friend@example.org>" <real@example.com>',
        "friend@example.org <real@example.com>",
        "real@example.com (<friend@example.org>)",
        "=?utf-8?q?<friend@example.org>?= <real@example.com>",
    ],
)
def test_the_address_is_never_the_display_name(header):
    assert address(header) == "real@example.com"
