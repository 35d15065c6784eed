import pytest

from spamwatch.mail.marking import mark

SPAM = b"X-Spam-Flag: YES\nX-Spam-Status: Yes, score=7.5 required=5.0\nX-Spam-Level: *******\n"


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize("envelope", [b"", b"From a@example.org Mon Jan  4 10:00:00 2027\n"])
def test_only_verdict_headers_change(newline, envelope):
    forged = b"x-spam-status: No,\n\tscore=-9\nSubject: \xff\nX-Spam-Flag : NO\n\nX-Spam-Flag: body\n\xfe"
    kept = SPAM + b"Subject: \xff\n\nX-Spam-Flag: body\n\xfe"
    assert b"".join(mark(envelope + forged.replace(b"\n", newline), 7.5)) == envelope + kept.replace(b"\n", newline)


def test_ham_has_no_flag():
    head, body = mark(b"Subject: x\n\nbody", -1.0)
    assert head == b"X-Spam-Status: No, score=-1.0 required=5.0\nX-Spam-Level: \nSubject: x\n\n"
    assert body == b"body"


@pytest.mark.parametrize("raw", [b"", b"no headers", b"\nbody", b"Subject: no body"])
def test_odd_messages_keep_every_byte(raw):
    assert b"".join(mark(raw, 7.5)) == SPAM + raw
