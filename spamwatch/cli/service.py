"""Commands that run, start and stop the daemon."""

from contextlib import ExitStack
lazy from dataclasses import replace

import click

from spamwatch.cli import options
from spamwatch.cli.options import config_option, mailbox_option, say
from spamwatch.errors import SpamwatchError
lazy from spamwatch.config.settings import Config, config_file, example
lazy from spamwatch.daemon.loop import Daemon
lazy from spamwatch.daemon.once import file_once
lazy from spamwatch.mailbox.inventory import is_served
lazy from spamwatch.mailbox.site_model import retrain_site
lazy from spamwatch.mailbox.startup import rehearsal
lazy from spamwatch.setup.service import services
lazy from spamwatch.setup.units import systemd_unit


@click.command()
@config_option
def start() -> None:
    """Run in the background from now on."""
    config = options.load_config()
    best, *others = services(config)
    if any(service.is_running() for service in (best, *others)):
        say("It is already running.")
    elif is_served(config):
        raise SpamwatchError("`spamwatch run` is already running with this config; stop that, and start it again")
    else:
        say(*best.start(), f"To see how it is doing: {options.command_for(config)} status")


@click.command()
@config_option
def stop() -> None:
    """Stop running in the background, and stay stopped after a reboot."""
    try:
        config = options.load_config()
    except SpamwatchError:  # a daemon outlasts a broken config, and its path is enough to find that by
        config = example(config_file(options.config_path()), {})[0]
    if [service for service in services(config) if service.stop()]:
        say("It has stopped, and stays so after a reboot. What it has learnt is kept.")
    elif is_served(options.load_config()):
        raise SpamwatchError("it is running, but not through `spamwatch start`; stop it where it was started")
    else:
        say("It is not running.")


@click.command()
@click.option("--once", is_flag=True, help="File what is in the inbox, and exit.")
@click.option("--dry-run", is_flag=True, help="Show what would move, and change nothing.")
@click.option("--spamd", metavar="SOCKET|[HOST:]PORT", help="Also serve SpamAssassin's protocol.")
@mailbox_option
@config_option
def run(once: bool, dry_run: bool, spamd: str | None, wanted: str | None) -> None:
    """File new mail and learn from your moves, until stopped."""
    if spamd and (once or dry_run):
        raise click.UsageError("--spamd does not go with --once or --dry-run")
    try:
        override = {"spamd": options.spamd_address(spamd)} if spamd else {}
    except ValueError as error:
        raise SpamwatchError(f"--spamd {error}") from None

    with ExitStack() as stack:

        def load() -> Config:
            config = replace(options.load_config(), **override)  # type: ignore[arg-type]
            if not config.folders and (once or dry_run or wanted or not config.spamd):
                raise SpamwatchError(f"{config.path}: with `folders: false`, `run` only serves spamd, for every user")
            return stack.enter_context(rehearsal(config, wanted)) if dry_run else config

        if once:
            config = load()
            if config.site_ham:
                retrain_site(config)
            options.for_each(options.mailboxes_of(config, wanted), file_once)
        else:
            Daemon(load, wanted).run()


@click.command()
@click.option("--system", is_flag=True, help="The sandboxed template unit, instead of the user unit.")
@config_option
def unit(system: bool) -> None:
    """Print a systemd unit for this installation and config."""
    click.echo(systemd_unit(options.load_config(), system=system), nl=False)
