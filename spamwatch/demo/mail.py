"""The live demo: a real mailbox and the real daemon, on the sample mail."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from spamwatch.config import settings as config
from spamwatch.config.paths import CONFIG_NAME, shipped
from spamwatch.errors import SpamwatchError
from spamwatch.labels import LABELS
from spamwatch.mail.message import parse
from spamwatch.mailbox.inventory import find_mailboxes
from spamwatch.mailbox.retrain import retrain
from spamwatch.mailbox.startup import initialise
from spamwatch.review.server import serve

_MARK = ".spamwatch-demo"  # tells a demo's folder from a real mailbox, which must not learn made-up mail
_PATIENCE = 60


def run_demo(folder: Path | None, say: Callable[..., None], *, once: bool) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        settings = _set_up(folder or Path(stack.enter_context(TemporaryDirectory(prefix="spamwatch-demo-"))), say)
        command = [sys.executable, "-P", "-m", "spamwatch", "--config", str(settings.path), "run"]
        daemon = stack.enter_context(subprocess.Popen(command))
        stack.callback(daemon.terminate)

        say("Starting the daemon, and dropping the test messages into its inbox.", "")
        filed = {
            sample: _drop(sample, settings, daemon) for sample in sorted((shipped("sample_mail") / "test").iterdir())
        }
        say(
            "",
            *(f"{path.parent.name + '/':6}{path.name:30}{parse(s.read_bytes()).subject}" for s, path in filed.items()),
            "",
        )
        if not once:
            say(f"Drop mail into {settings.inbox}, or move a message between ham/ and spam/ to correct it.")
            say(f"To see why: spamwatch --config {shlex.quote(str(settings.path))} explain FILE")
            serve(settings.path, None, 0, lambda link: say(f"Or check and correct them at {link}", "Ctrl-C stops.", ""))


def _set_up(folder: Path, say: Callable[..., None]) -> config.Config:
    if (folder / _MARK).exists():
        settings = config.load(folder / CONFIG_NAME)
    elif any((folder / name).exists() for name in (CONFIG_NAME, "inbox", *LABELS)):
        raise SpamwatchError(f"{folder}: already holds a mailbox; give the demo a folder of its own")
    else:
        settings, _ = initialise(folder / CONFIG_NAME, {})
        (folder / _MARK).touch()
        for label in LABELS:
            for sample in (shipped("sample_mail") / label).iterdir():
                shutil.copyfile(sample, folder / label / sample.name)
    [mailbox] = find_mailboxes(settings)
    with mailbox.open() as box:
        examples = retrain(box).summary.examples
    say(f"Set up {settings.path.parent}, and trained on {examples['ham']} ham and {examples['spam']} spam (made up).")
    return settings


def _drop(sample: Path, settings: config.Config, daemon: subprocess.Popen[bytes]) -> Path:
    """Put a message in the inbox, and return where the daemon files it."""

    def filed() -> set[Path]:
        return {path for folder in (settings.ham, settings.spam) for path in folder.glob(f"{sample.stem}*")}

    before = filed()
    os.rename(shutil.copyfile(sample, settings.inbox / ".arriving"), settings.inbox / sample.name)
    deadline = time.monotonic() + _PATIENCE
    while not (new := filed() - before):
        if daemon.poll() is not None or time.monotonic() > deadline:
            raise SpamwatchError(f"the daemon did not file {sample.name}; see its log above")
        time.sleep(0.01)
    return new.pop()
