"""What comes before any filing: the first set-up and the rehearsal that a dry run works in."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from spamwatch.config import settings as configuration
from spamwatch.config.settings import Config
from spamwatch.errors import SpamwatchError
from spamwatch.ledger.ledger import FILE_NAME
from spamwatch.ledger.sqlite.database import make_private
from spamwatch.mailbox.follow.setup import set_up, set_up_time
from spamwatch.mailbox.inventory import find_mailboxes
from spamwatch.mailbox.mailbox import Mailbox, Site


def refuse_to_overwrite(path: Path) -> None:
    if path.exists():
        raise SpamwatchError(f"{path}: exists and was left as it is; for a second filter, add --config OTHER.yaml")
    if (path.parent / "cur").is_dir():
        raise SpamwatchError(f"{path.parent}: a Maildir cannot hold the config; if you meant a pattern, quote it")


def with_password(config: Config, password: str) -> Config:
    """For trying a password before it is kept."""
    return replace(config, accounts={name: replace(one, password=password) for name, one in config.accounts.items()})


def initialise(path: Path, settings: Mapping[str, str], password: str = "") -> tuple[Config, list[Mailbox]]:
    """Write a config and prepare its mailboxes. If that fails, no config is left to stand in the way of another try."""
    config, text = configuration.example(path, settings)
    config = with_password(config, password)
    refuse_to_overwrite(path)
    if config.database:
        Site(config).database.identity()  # which logs in
    mailboxes = find_mailboxes(config) if config.folders else []
    path.parent.mkdir(parents=True, exist_ok=True)
    for mailbox in mailboxes if config.accounts else ():
        mailbox.store.folders()  # which logs in
    path.touch(0o600, exist_ok=False)  # people write secrets there
    try:
        path.write_text(text, "utf-8")
        set_up_time(config)
        for mailbox in mailboxes:
            # Of many mailboxes, one that cannot be read is left for the daemon to report and try again.
            with suppress(OSError) if len(mailboxes) > 1 else nullcontext(), mailbox.open() as box:
                box.store.prepare()
                set_up(box, at_init=True)
    except BaseException:
        path.unlink()
        raise
    return config, mailboxes


@contextmanager
def rehearsal(config: Config, wanted: str | None) -> Iterator[Config]:
    """The same settings on a throwaway copy of the state, with nothing served or published."""
    with TemporaryDirectory() as folder:
        copy = replace(config, state=Path(folder), spamd=None, metrics=None, database="", dry_run=True)
        for path in filter(Path.is_file, config.state.glob("*")):
            shutil.copy2(path, copy.state)
        for mailbox in find_mailboxes(config, wanted):
            state = copy.state / mailbox.state.relative_to(config.state)
            make_private(state)
            with mailbox.open(writable=False) as box:
                box.ledger.copy_to(state / FILE_NAME)
                with suppress(FileNotFoundError):
                    shutil.copy(box.model_file.path, state)
        yield copy
