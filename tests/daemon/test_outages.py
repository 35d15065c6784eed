"""While the ledger takes no writes, verdicts go on, lessons wait, and `status` says so."""

import resource
import subprocess

import pytest
from postgres import sql
from support import ask, deliver, letter, mail_in, move, request, wait_until

from spamwatch.errors import OutageError
from spamwatch.mailbox.file.delivery import check

pytestmark = pytest.mark.sqlite

FULL = """CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
    CREATE TRIGGER a BEFORE INSERT ON history EXECUTE FUNCTION full_disk();
    CREATE TRIGGER b BEFORE INSERT ON messages EXECUTE FUNCTION full_disk()"""


def set_read_only(server, database, value):
    name = database.rpartition("/")[2]
    sql(server.url(), f"ALTER DATABASE {name} SET default_transaction_read_only = {value}")
    sql(server.url(), f"SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE datname = '{name}'")


@pytest.mark.parametrize("how", ["read-only", "full"])
def test_a_database_that_takes_no_writes_is_an_outage(new_home, maildir, postgres, database, how):
    home = new_home().init("--maildir", maildir, "--database", database)
    daemon = home.start()
    daemon.wait_for("retrained")
    sql(database, FULL) if how == "full" else set_read_only(postgres, database, "on")
    assert "takes no writes" in home.run("status", code=1).err
    assert home.run("filter", "--mailbox", "default", stdin=letter("spam")).out.startswith("X-Spam-Flag: YES")
    rescued = move(mail_in(maildir / ".Junk")[0], maildir, subfolder="new")
    for times in (1, 2):
        deliver(maildir, letter("spam"))
        daemon.wait_for("-> .Junk/", times)
    sql(database, "DROP FUNCTION full_disk CASCADE") if how == "full" else set_read_only(postgres, database, "off")
    daemon.wait_for("learnt ham")
    wait_until(lambda: len(home.json("history")) == 3)
    assert rescued.exists()


def test_filter_marks_mail_on_a_full_disk_and_its_delivery_is_no_label(home):
    done = subprocess.run(
        [*home.command, "filter"],
        env=home.env,
        input=letter("spam"),
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
    )
    assert (done.stdout.startswith(b"X-Spam-Flag: YES"), b"not recorded" in done.stderr) == (True, True)
    (home.spam / "delivered").write_bytes(done.stdout)
    assert "Nothing new" in home.run("retrain").out


def test_spamd_answers_on_a_full_disk(home, address):
    daemon = home.start("--spamd", address)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (4000, 4000))
    assert b"Spam: True" in ask(address, request("CHECK", letter("spam")))


def test_what_may_be_a_reply_to_the_user_is_kept_while_the_ledger_is_out_of_reach(home, monkeypatch):
    def fail(*_):
        raise OutageError("away")

    with home.mailbox() as box:
        monkeypatch.setattr(box.ledger.labels, "of", fail)
        checks = [check(letter("spam", **headers), box.site, box) for headers in ({}, {"In_Reply_To": "<a@b>"})]
    assert [one.judged.judgement.verdict for one in checks] == ["spam", "unsure"]
