"""An account on a real Dovecot, behind a proxy that behaves as providers are reported to."""

import random
from contextlib import closing
from datetime import datetime
from email.message import EmailMessage

import pytest
from documents import attached, pdf_of
from fickle import Fickle
from imap_server import PASSWORD, ImapServer
from support import letter

from spamwatch.batch.parser import parse_safely
from spamwatch.batch.reader import read_fetched, read_one
from spamwatch.daemon.once import file_once
from spamwatch.errors import LoginRefusedError
from spamwatch.mailbox import retrain, startup
from spamwatch.stores.store import RefusedError, ThrottledError


@pytest.fixture(scope="module")
def server():
    with ImapServer(settings="auth_mechanisms = plain login\n") as server:
        yield server


@pytest.fixture
def user(server):
    return server.new_user().fill()


@pytest.fixture
def proxy(server):
    with closing(Fickle(server.port)) as proxy:
        yield proxy


@pytest.fixture
def home(new_home, user, proxy):
    """Its config is written, and nothing has been read yet."""
    home = new_home()
    set_up(home, user, proxy)
    return home


def set_up(home, user, proxy):
    url = f"imap://{user.name}@127.0.0.1:{proxy.port}"
    startup.initialise(home.config, {"imap": url, "password_command": f"echo {PASSWORD}"})


def once(home):
    with closing(home.mailbox()) as mailbox:
        file_once(mailbox)
        return tuple(mailbox.ledger.labels.totals().values())


def on(*words, answer):
    return lambda line: answer if all(word in line for word in words) else None


def with_attachment(kind, size, *, text_last=False):
    message, chance = EmailMessage(), random.Random(size)
    message["From"], message["Subject"] = "bob@example.org", "the photos"
    message.add_attachment(chance.randbytes(size), maintype="image", subtype="jpeg", filename="a.jpg")
    message.add_attachment(letter(kind).partition(b"\n\n")[2].decode(), disposition="inline")
    if not text_last:
        message.get_payload().reverse()
    return message.as_bytes()


@pytest.mark.parametrize("text_last", [False, True])
def test_a_long_message_is_the_same_message_without_its_attachment(home, user, proxy, text_last):
    raw = user.put(with_attachment("spam", 2_000_000, text_last=text_last))
    with closing(home.mailbox()) as box:
        before = proxy.bytes
        fetched = box.store.fetch("INBOX", [max(box.store.names("INBOX"))])
        [(_, reading)] = read_fetched(box.store.inbox, fetched, None).found
    assert (reading.identity.digest, reading.tokens) == (read_one(raw).identity.digest, read_one(raw).tokens)
    assert proxy.bytes - before < 200_000


def test_the_pdf_of_a_long_message_is_downloaded_and_read(home, user):
    user.put(attached(pdf_of(letter("spam").decode()) + b"%" * 200_000, head="From: a@offers.example.com\n"))
    with home.mailbox() as box:
        [(_, fetched)] = box.store.fetch("INBOX", [max(box.store.names("INBOX"))])
    assert fetched.start and "Subject:" in parse_safely(fetched.data, fetched.start).text


def test_a_renamed_folder_is_not_downloaded_again(home, user, proxy):
    user.client.create_folder("Archive")
    for number in range(30):
        user.put(letter("ham"), "Archive", date=datetime(2026, 1, 1 + number))
    before = once(home)
    user.client.rename_folder("Archive", "Archives")
    proxy.commands.clear()
    assert once(home) == before
    assert not [command for command in proxy.commands if b"BODY" in command]


def test_a_folder_that_was_refused_at_set_up_is_old_mail_later(new_home, user, proxy):
    user.client.create_folder("Archive")
    user.put(letter("ham"), "Archive")
    proxy.on_command = on(b"Archive", answer="refuse")
    home = new_home()
    set_up(home, user, proxy)
    assert once(home) == (25, 25, 0)
    assert "Archive" in " ".join(home.status()["refusals"])
    proxy.on_command = lambda line: None
    assert (once(home), home.status()["refusals"]) == ((26, 25, 0), [])


def test_old_mail_that_slides_into_view_does_not_move(home, user):
    old = user.put(letter("spam"))
    with closing(home.mailbox()) as box:
        box.ledger.folders.set_horizon("INBOX", (box.store.names("INBOX"), box.store.horizon("INBOX"))[1])
    new = user.put(letter("spam"))
    once(home)
    assert (old in user.contents("INBOX"), new in user.contents("Junk")) == (True, True)


def test_one_message_or_keyword_that_cannot_be_read_stops_only_itself(home, user, proxy):
    once(home)
    first, refused, last = (user.put(letter("spam"), flags=[flag]) for flag in ("2026", "Work", "UID"))

    def refuse_27(line):
        uid_set = line.split()[3] if b"UID FETCH" in line and b"BODY" in line else b""
        return "refuse" if uid_set in (b"27", b"26:28", b"27:28") else None

    proxy.on_command = refuse_27
    home.run("run", "--once")
    assert user.contents("Junk")[25:] == [first, last]
    proxy.on_command = lambda line: None
    once(home)
    assert user.contents("Junk")[25:] == [first, last, refused]


@pytest.mark.parametrize("verb", [b" MOVE ", b" COPY "])
def test_a_move_that_the_server_only_claims_loses_nothing(new_home, verb):
    with ImapServer(["MOVE"] if verb == b" COPY " else []) as server, closing(Fickle(server.port)) as proxy:
        user, home = server.new_user().fill(), new_home()
        set_up(home, user, proxy)
        spam, proxy.on_command = user.put(letter("spam")), on(verb, answer="lie")
        assert "but it has not" in home.run("run", "--once", code=1).err
        assert spam in user.contents("INBOX")
        proxy.on_command = lambda line: None
        assert (once(home), spam in user.contents("Junk")) == ((25, 25, 0), True)


def test_an_original_that_the_server_only_claims_to_delete_is_removed_later(new_home):
    with ImapServer(["MOVE"]) as server, closing(Fickle(server.port)) as proxy:
        user, home = server.new_user().fill(), new_home()
        set_up(home, user, proxy)
        spam = user.put(letter("spam"))
        proxy.on_command = on(b"STORE", b"Deleted", answer="lie")
        with pytest.raises(RefusedError):
            once(home)
        proxy.on_command = lambda line: None
        assert (once(home), spam in user.contents("INBOX"), user.contents("Junk").count(spam)) == (
            (25, 25, 0),
            False,
            1,
        )


def test_appointments_and_notes_teach_nothing(home, user):
    for folder in ("Calendar", "Contacts", "Kalender"):
        user.client.create_folder(folder)
        for number in range(25):
            subject = f"Retrieval using the IMAP4 protocol failed for the following message: {number}"
            user.put(letter("ham", Subject=subject if folder == "Kalender" else "lunch"), folder)
    assert once(home) == (25, 25, 0)


def logins(proxy):
    return sum(command.startswith((b"AUTHENTICATE", b"LOGIN")) for command in proxy.commands)


def test_a_refused_password_is_not_repeated_in_a_hurry_by_any_process(home, proxy):
    proxy.on_command = on(b"AUTHENTICATE", answer=b"NO [AUTHENTICATIONFAILED] Invalid credentials")
    proxy.commands.clear()
    for _ in range(5):
        with pytest.raises(LoginRefusedError), closing(home.mailbox()) as box:
            retrain.retrain(box)
    assert logins(proxy) == 2


@pytest.mark.parametrize("answer", [b"NO [LIMIT] Slow down", b"NO [ALERT] Too many simultaneous connections"])
def test_a_busy_server_is_not_a_wrong_password(home, proxy, answer):
    proxy.on_command = on(b"AUTHENTICATE", answer=answer)
    for _ in range(3):
        with pytest.raises(ThrottledError, match="takes no login just now"):
            once(home)
    proxy.on_command = lambda line: None
    assert once(home) == (25, 25, 0)


def test_login_is_tried_where_plain_is_offered_but_not_available(home, proxy):
    home.config.write_text(home.config.read_text().replace(PASSWORD, "ascii"))
    proxy.on_command = on(b"AUTHENTICATE", answer=b"NO Mechanism is not available")
    with pytest.raises(LoginRefusedError):
        once(home)
    assert proxy.commands[-1].startswith(b"LOGIN")


def test_where_idle_is_refused_it_polls_on_the_same_connection(home, proxy):
    proxy.on_command = on(b"IDLE", answer=b"NO Not now")
    proxy.commands.clear()
    with closing(home.mailbox()) as box:
        assert [box.store.wait(5, to_move=True) for _ in range(3)] == [False] * 3
        assert (logins(proxy), proxy.commands.count(b"IDLE"), "IDLE" in box.store.refusals()[0]) == (1, 1, True)
