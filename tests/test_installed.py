"""As users install it, and away from the checkout."""

import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import pytest
from imap_server import PASSWORD, ImapServer
from support import ROOT, letter, wait_until

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demos_an_imap_account_the_service_and_the_review_page_work(source, new_home, tmp_path, monkeypatch):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("needs a clone")
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "-m", "venv", "venv"], check=True)
    pip, package = [tmp_path / "venv/bin/pip", "-q"], f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", ROOT], check=True)
        [package] = tmp_path.glob("*.whl")
    subprocess.run([*pip, "install", "--no-compile", package], check=True)
    home = new_home()
    home.command = [tmp_path / "venv/bin/spamwatch"]

    assert "spam/ spam-card-locked" in home.run("demo", "mail", "--once").out
    assert home.run("demo", "watermelon", "--json").out.startswith("{")
    assert "spam" in home.run("demo", "textbook").out
    assert "spamwatch[postgres]" in home.run("init", "--database", "postgresql://127.0.0.1:1/none", code=1).err
    with ImapServer() as server:
        user = server.new_user().fill()
        home.init("--imap", f"imap://{user.name}@127.0.0.1:{server.port}", "--password-command", f"echo {PASSWORD}")
        raw = user.put(letter("spam", Subject="winner winner"))
        home.run("run", "--once")
        assert raw in user.contents("Junk")
        assert "ExecStart" in home.run("unit").out
        home.env["PATH"] = str(tmp_path / "venv/bin")  # with no service manager on it
        try:
            home.run("start")
            assert home.run("status").out.startswith("Working.")
        finally:
            home.run("stop")
        with subprocess.Popen([*home.command, "review"], env=home.env, stdout=subprocess.PIPE, text=True) as page:
            try:
                link, fetch = page.stdout.readline().split()[1], build_opener(ProxyHandler({})).open
                wait_until(lambda: b"winner winner" in fetch(link).read())
                assert fetch(f"{link}static/review.js").status == 200
            finally:
                page.terminate()
