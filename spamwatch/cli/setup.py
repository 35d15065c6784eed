"""Commands that set a mailbox up, and ask for its password."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from spamwatch.cli import options
from spamwatch.cli.options import config_option, mailbox_option, say
from spamwatch.cli.status import folder_table
from spamwatch.config import paths
from spamwatch.errors import LoginRefusedError, SpamwatchError, printable
from spamwatch.labels import SPAM
lazy from spamwatch.cli.training import retrain_in_turn
lazy from spamwatch.config import passwords
lazy from spamwatch.config.accounts import Server, parse_server
lazy from spamwatch.config.settings import Config, parse_database
lazy from spamwatch.mailbox.mailbox import Mailbox
lazy from spamwatch.mailbox.report.status import note_trouble
lazy from spamwatch.mailbox.startup import initialise, refuse_to_overwrite, with_password
lazy from spamwatch.setup import providers
lazy from spamwatch.setup.autoconfig import find_server
lazy from spamwatch.stores.store import Store

_ADDRESS = r"[^@/\s]+@[\w-]+(\.[\w-]+)+"
_TRIES = 3


@click.command(context_settings=options.TAKES_EXTRAS)
@click.argument("where", metavar="[ADDRESS|DIR]", required=False)
@click.option("--imap", metavar="URL", help="Filter this account, such as imaps://ann@example.org@imap.example.org.")
@click.option("--password-command", metavar="COMMAND", help="Prints the account's password, which is then not kept.")
@click.option("--token-command", metavar="COMMAND", help="Prints its OAuth 2 token, instead.")
@click.option("--maildir", metavar="PATH", help="Filter this Maildir, or each that a quoted pattern matches.")
@click.option("--spamd", metavar="SOCKET|[HOST:]PORT", help="Serve spamd there. By itself: keep no folders.")
@click.option("--database", metavar="URL", help="Share what is learnt, in postgresql://user@host/name.")
@config_option
def init(where: str | None, **given: str | None) -> None:
    """Set up a filter for your mail.

    Give your ADDRESS, or an option for a Maildir or a mail server. With neither, it makes plain folders.
    The config is written in DIR, or else in your config folder.
    """
    options.refuse_extras("quote a pattern, so that the shell leaves it alone")
    if "://" in (where or ""):  # which is not repeated, as it may hold a password
        raise SpamwatchError("a server's URL goes after --imap, and without its password")
    keys = _checked({key: value for key, value in given.items() if value})
    address = _address_in(where or "") if not keys.keys() & {"imap", "maildir"} else ""
    folder = Path(where).expanduser() if where and not address else None
    path = folder or options.config_path()
    if path.is_dir() or (path.suffix not in (".yaml", ".yml") and folder):
        path /= paths.CONFIG_NAME
    refuse_to_overwrite(path)
    if address:
        keys["imap"] = _agreed_server(address, has_token="token_command" in keys).url
    if "imap" in keys:
        keys["digest_days"] = "7"
    elif keys.keys() - {"database"} == {"spamd"}:
        keys["folders"] = "false"
    elif keys.keys() <= {"database"} and not folder and path == Path(paths.default_config()):
        keys |= {name: f"~/spamwatch-mail/{name}" for name in ("inbox", "ham", "spam")}

    if "imap" in keys and not keys.keys() & {"password_command", "token_command"}:
        password, (config, mailboxes) = _with_typed_password(
            parse_server(keys["imap"]), lambda typed: initialise(path, keys, typed)
        )
        say(f"The password is kept in {passwords.keep(config.accounts[mailboxes[0].name], password)}.")
    else:
        config, mailboxes = initialise(path, keys)
    say(f"Wrote {config.path}")
    _say_what_comes_next(config, mailboxes)


def _checked(keys: dict[str, str]) -> dict[str, str]:
    """With paths that hold from any folder."""
    if maildir := keys.get("maildir"):
        keys["maildir"] = os.path.abspath(os.path.expanduser(maildir))
    for key, parse in ("imap", parse_server), ("database", parse_database), ("spamd", options.spamd_address):
        try:
            if key in keys and isinstance(parsed := parse(keys[key]), Path):
                keys[key] = str(parsed)
        except ValueError as error:
            raise SpamwatchError(f"--{key} {error}") from None
    return keys


def _address_in(text: str) -> str:
    """Nothing, if the text names a folder."""
    address = text.replace("＠", "@").strip().removeprefix("mailto:").strip("<>").rstrip(".")
    if "@" not in address or "/" in address or os.path.isdir(text):
        return ""
    if not re.fullmatch(_ADDRESS, address):
        raise SpamwatchError(f"{text}: an address is like ann@example.org; for a folder of this name, write ./{text}")
    return address


def _agreed_server(address: str, *, has_token: bool) -> Server:
    by_hand = f"spamwatch init --imap imaps://{address}@HOST"
    if not (server := find_server(address, has_token=has_token)):
        raise SpamwatchError(f"found no server for {address}; check it, or ask for the IMAP host and run: {by_hand}")
    say(f"The mail of {address} is at {server.host}, port {server.port}, with the user name {server.user}.")
    if not sys.stdin.isatty():
        say(*_advice(server))
        raise SpamwatchError(
            f"nothing was sent, as nobody can agree; if it is right: spamwatch init --imap {server.url}"
        )
    if not click.confirm(f"Log in to {server.host}?"):
        raise SpamwatchError(f"nothing was sent; for another server, run: {by_hand}")
    return server


def _advice(server: Server) -> list[str]:
    provider = providers.by_host(server.host)
    if not provider or not provider.advice:
        return []
    return [f"{provider.name} does not take your usual password here, but {provider.advice}"]


def _with_typed_password[Result](server: Server, log_in: Callable[[str], Result]) -> tuple[str, Result]:
    """Ask until the server takes one. Without a terminal, there is one try, with a line of standard input."""
    providers.refuse_if_oauth_only(server.host)
    say(*_advice(server))
    tries_left = _TRIES if sys.stdin.isatty() else 1
    while True:
        if sys.stdin.isatty():
            password = click.prompt(f"Password for {printable(server.user)}", hide_input=True)
        else:
            password = sys.stdin.buffer.readline().decode("utf-8-sig", "replace").rstrip("\r\n")
        if not password:
            raise SpamwatchError("standard input has no password; run this in a terminal, or give it on a line there")
        try:
            return password, log_in(password)
        except LoginRefusedError as error:
            if not (tries_left := tries_left - 1):
                raise
            options.complain(f"{error}; was the password mistyped?")


def _say_what_comes_next(config: Config, mailboxes: list[Mailbox]) -> None:
    command = options.command_for(config)
    if not config.folders:
        say(f"Next: {command} run. Each user gets a mailbox when you first teach it, with `spamc -u USER -L spam`.")
        if isinstance(config.spamd, tuple):
            say("Over TCP, anyone who can connect could do that, so it is refused until you set spamd_tell_over_tcp.")
        return
    if not config.maildir and not config.accounts:
        say(f"Next: put good mail in {config.ham} and spam in {config.spam}, then run: {command} start")
        say(f"It files whatever arrives in {config.inbox}.")
        return
    if len(mailboxes) == 1:
        say(*_roles(mailboxes[0].store))
    else:
        say(f"The pattern matches {len(mailboxes)} Maildirs now. Others are noticed when they appear.")
    if config.accounts:
        say("Learning from some of your mail. If this is interrupted, it goes on when spamwatch starts.")
        retrain_in_turn(mailboxes)
        say("Each week, a message in your inbox will list what was junked.")
    say(f"Next: {command} start", f"To see first what it would do with new mail: {command} run --dry-run")


def _roles(store: Store) -> Iterator[str]:
    yield "The mail that is there now will not move. In the inbox and archives it teaches ham, and in junk, spam."
    folders = store.folders()
    yield from folder_table([(folder.title, folder.role, folder.basis) for folder in folders])
    junk = store.destination(SPAM)
    yield f"New spam will move to {store.address(junk.name)}"
    if junk not in folders:
        yield "That folder does not exist yet. If your spam is in another, name it as `junk` in the config."
    else:
        yield "If a folder is taken for the wrong kind, name it in the config, as in `trash: Old`."


@click.command()
@mailbox_option
@config_option
def login(wanted: str | None) -> None:
    """Give an IMAP account's password anew. A running daemon uses it at once."""
    config = options.load_config()
    if not config.accounts:
        raise SpamwatchError(f"{config.path}: names no IMAP account, so there is no password")
    mailbox = options.one_mailbox(wanted, writable=False).mailbox
    account = config.accounts[mailbox.name]

    def log_in(password: str) -> None:
        with options.mailboxes_of(with_password(config, password), mailbox.name)[0].open() as box:
            box.store.forget_refused_login()
            box.store.folders()

    if account.command:
        log_in("")
        say("The login works with the command in the config, so no password is kept.")
    else:
        password, _ = _with_typed_password(account.server, log_in)
        say(f"The password works. It is kept in {passwords.keep(account, password)}.")
    note_trouble(mailbox, "")
