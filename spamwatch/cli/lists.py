"""Commands for the senders whose mail is kept, or junked, whatever its score."""

lazy from shlex import quote

import click

from spamwatch.cli import options
from spamwatch.cli.options import config_option, mailbox_option, say
from spamwatch.errors import SpamwatchError
lazy from spamwatch.config.lists import ListName, list_of, put_on
lazy from spamwatch.config.settings import parse_senders
lazy from spamwatch.mail.addresses import addresses
lazy from spamwatch.mail.identity import is_id
lazy from spamwatch.mailbox.report.history import sender_of


def _list_command(name: ListName, summary: str) -> click.Command:
    @click.command(name, help=f"{summary}\n\nAn ID means that message's sender. With no argument, it lists them.")
    @click.argument("named", metavar="[ADDRESS|DOMAIN|ID]...", nargs=-1)
    @click.option("--remove", is_flag=True, help="Take them off the list.")
    @mailbox_option
    @config_option
    def command(named: tuple[str, ...], remove: bool, wanted: str | None) -> None:
        config = options.load_config()
        if not named:
            say(*sorted(getattr(config, name)) or [f"The {name} list is empty."])
        for sender in [sender for what in named for sender in _senders(name, what, wanted)]:
            if not remove:
                former = put_on(config.path, sender, name)
                moved = f", and no longer on the {former} list" if former not in (name, None) else ""
                say(f"{sender} is on the {name} list{moved}. To take it off: spamwatch {name} --remove {quote(sender)}")
            elif list_of(config, sender) == name:
                put_on(config.path, sender, None)
                say(f"{sender} is off the {name} list.")
            else:
                say(f"{sender} was not on the {name} list.")
        if named and (len(config.accounts) > 1 or wanted):
            say("The list holds for every mailbox of this config.")

    return command


def _senders(name: ListName, what: str, wanted: str | None) -> list[str]:
    if is_id(what):
        return [sender_of(options.one_mailbox(wanted, writable=True), what)]
    try:
        return sorted(parse_senders(addresses(what) or what if "<" in what else what))  # as a mail client copies them
    except ValueError as error:
        raise SpamwatchError(f"{name} {error}") from None


allow = _list_command("allow", "Keep the mail of these senders, whatever its score.")
block = _list_command("block", "Junk the mail of these senders, whatever its score.")
