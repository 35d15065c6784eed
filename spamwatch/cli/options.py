"""What the commands share: their common options, the config and mailboxes that those choose, and safe output."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
lazy from rich.console import Console
lazy from rich.markup import escape
lazy from rich.progress import Progress as Bar

from spamwatch.config import paths
from spamwatch.errors import SpamwatchError, describe, printable
lazy from spamwatch.batch.reader import Progress
lazy from spamwatch.config.settings import Address, Config, example, load, parse_address
lazy from spamwatch.mailbox.inventory import find_mailboxes, why_no_mailbox
lazy from spamwatch.mailbox.mailbox import Mailbox, OpenMailbox


def _remember_config(context: click.Context, _: click.Parameter, value: str | None) -> None:
    if value:
        context.meta["config"] = value


config_option = click.option(
    "--config",
    metavar="FILE",
    expose_value=False,
    callback=_remember_config,
    help="The settings. Default: $SPAMWATCH_CONFIG, else your config folder.",
)
mailbox_option = click.option("--mailbox", "wanted", metavar="NAME", help="One of several mailboxes.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_PATHS: dict[str, Any] = {"multiple": True, "metavar": "PATH", "type": os.path.expanduser}
ham_option = click.option("--ham", help="Good mail: a file, mbox, folder, Maildir, or - for a pipe.", **_PATHS)
spam_option = click.option("--spam", help="Spam, likewise. Both can be repeated.", **_PATHS)
TAKES_EXTRAS = {"allow_extra_args": True}


def refuse_extras(hint: str) -> None:
    """For a command that `TAKES_EXTRAS`: a shell's pattern gives more arguments than the user meant."""
    if extras := click.get_current_context().args:
        raise click.UsageError(f"unexpected argument {printable(re.sub('://.*', '://…', extras[0]))}; {hint}")


def config_path() -> Path:
    return Path(paths.config_path(click.get_current_context().meta.get("config")))


def load_config() -> Config:
    return load(config_path())


def command_for(config: Config) -> str:
    """How to call spamwatch with this config."""
    is_usual = config.path == Path(paths.config_path()).absolute()
    return "spamwatch" if is_usual else f"spamwatch --config {shlex.quote(str(config.path))}"


def spamd_address(text: str) -> Address:
    return parse_address(text, Path())


def has_config() -> bool:
    return config_path().exists() or config_path() != Path(paths.default_config())


def mailboxes_of(config: Config, wanted: str | None, *, create: bool = False) -> list[Mailbox]:
    mailboxes = find_mailboxes(config, wanted, create=create)
    if not mailboxes:
        complain(why_no_mailbox(config))
    return mailboxes


def one_mailbox(wanted: str | None, *, writable: bool, needs_config: bool = True, create: bool = False) -> OpenMailbox:
    config = load_config() if needs_config or has_config() else example(config_path(), {})[0]
    if create and wanted is None and not config.folders:
        raise SpamwatchError("this host serves any user, so name one with --mailbox")
    mailboxes = mailboxes_of(config, wanted, create=create)
    if len(mailboxes) != 1:
        raise SpamwatchError(
            f"the config matches {len(mailboxes)} mailboxes, as `status` lists; choose one with --mailbox NAME"
        )
    return click.get_current_context().with_resource(mailboxes[0].open(writable=writable))


def for_each(mailboxes: list[Mailbox], action: Callable[[OpenMailbox], None]) -> None:
    """A fault in one mailbox does not stop the others, but the command fails in the end."""
    failed = False
    for mailbox in mailboxes:
        try:
            with mailbox.open() as box:
                action(box)
        except (OSError, SpamwatchError) as error:
            complain(describe(error))
            failed = True
    if failed:
        sys.exit(1)


def say(*lines: str) -> None:
    try:
        sys.stdout.write("".join([printable(line) + "\n" for line in lines]))
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would try again as it exits, and report that too
        raise OSError(error.errno, error.strerror, "standard output") from None


def complain(line: str) -> None:
    click.echo(f"spamwatch: {printable(line)}", err=True)


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield lambda done, found: None
        return

    # It is redrawn from here and not by a thread, which workers would be forked from.
    with Bar(console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task = bar.add_task(escape(printable(title)), total=0)

        def advance(done: int, found: int) -> None:
            bar.update(task, advance=done, total=(bar.tasks[0].total or 0) + found, refresh=True)

        yield advance
