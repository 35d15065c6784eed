"""SpamAssassin's own client against `run --spamd`."""

import re

from support import letter

EX_IOERR = 74


def without_verdict(marked):
    return re.sub(rb"(?m)^X-Spam-.*\n", b"", marked)


def test_every_way_of_asking_gets_the_verdict(home, spamc, spamd_socket):
    home.start("--spamd", spamd_socket)
    ham, spam = letter("ham"), letter("spam")
    assert spamc("-K") == b"SPAMD/1.5 0\n"

    ham_score, spam_score = spamc("-c", stdin=ham), spamc("-c", stdin=spam, code=1)
    ham_points, spam_points = (re.fullmatch(rb"(-?\d+\.\d)/5\.0\n", score)[1] for score in (ham_score, spam_score))
    assert float(ham_points) < 5 <= float(spam_points)
    assert spamc("-c", "-u", "somebody-else", stdin=spam, code=1) == spam_score

    assert spamc("-y", stdin=ham) == b"SPAMWATCH_HAM"
    assert spamc("-y", stdin=spam) == b"SPAMWATCH_SPAM"

    assert spamc("-R", stdin=ham).startswith(ham_score + b"spamwatch: ham")
    assert spamc("-R", stdin=spam).startswith(spam_score + b"spamwatch: spam")
    assert spamc("-r", stdin=ham) == b""
    assert spamc("-r", stdin=spam) == spamc("-R", stdin=spam)

    marked_ham, marked_spam = spamc(stdin=ham), spamc(stdin=spam)
    assert marked_ham.startswith(b"X-Spam-Status: No, score=%s required=5.0\n" % ham_points)
    assert marked_spam.startswith(b"X-Spam-Flag: YES\nX-Spam-Status: Yes, score=%s required=5.0\n" % spam_points)
    assert b"X-Spam-Flag" not in marked_ham
    for raw, marked in ((ham, marked_ham), (spam, marked_spam)):
        assert without_verdict(marked) == raw
        assert spamc("--headers", stdin=raw) == marked
    assert spamc(stdin=b"X-Spam-Flag: YES\n" + ham) == marked_ham

    large = letter("spam", body="cheap pills casino bonus jackpot\n" * 20_000)
    assert without_verdict(marked := spamc("-s", "1000000", stdin=large)) == large != marked
    assert home.labels() == (25, 25, 0)


def test_a_compressed_request_gets_the_same_answer(home, spamc, spamd_socket):
    home.start("--spamd", spamd_socket)
    for raw in (letter("ham"), letter("spam")):
        assert spamc("-z", stdin=raw) == spamc(stdin=raw) != raw
        assert spamc("-z", "-R", stdin=raw) == spamc("-R", stdin=raw)


def test_learning_and_forgetting(home, spamc, spamd_socket):
    home.start("--spamd", spamd_socket)
    looks_good, looks_bad = letter("ham"), letter("spam")
    assert b"successfully" in spamc("-L", "spam", stdin=looks_good)
    assert b"successfully" in spamc("-L", "ham", stdin=looks_bad)
    assert home.labels()[:2] == (26, 26)
    assert spamc("-y", stdin=looks_good) == b"SPAMWATCH_SPAM"
    assert spamc("-y", stdin=looks_bad) == b"SPAMWATCH_HAM"

    assert b"successfully" in spamc("-L", "forget", stdin=looks_good)
    assert home.labels()[:2] == (26, 25)
    assert b"labelled" not in spamc("-R", stdin=looks_good)


def test_a_bare_port_answers_but_cannot_be_taught(home, spamc, free_port):
    home.start("--spamd", free_port)
    spam = letter("spam")
    assert spamc("-y", stdin=spam, port=free_port) == b"SPAMWATCH_SPAM"
    # spamc ignores the code in a reply to TELL. It reports a failure only if the reply ends with no blank line.
    spamc("-L", "ham", stdin=spam, port=free_port, code=EX_IOERR)
    assert home.labels() == (25, 25, 0)
