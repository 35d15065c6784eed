"""Which mailboxes there are: those of the config's stores or, with no folders, those that have been taught."""

import os
from contextlib import suppress

from spamwatch.config.settings import Config
from spamwatch.errors import OutageError, SpamwatchError
from spamwatch.mailbox.locks import Claim
from spamwatch.mailbox.mailbox import Mailbox, Site
from spamwatch.rules.names import Names, is_fit
from spamwatch.stores.discovery import find_stores, is_pattern
from spamwatch.stores.store import Store


def find_mailboxes(config: Config, wanted: str | None = None, *, create: bool = False) -> list[Mailbox]:
    """Every mailbox of the config, or the one that is wanted. Only a host with no folders can `create` that."""
    stores = find_stores(config) if config.folders else dict.fromkeys(_users(config, wanted), Store())
    if config.maildir and not stores and not is_pattern(config.maildir):
        raise SpamwatchError(f"{config.maildir}: not a Maildir; it has neither cur/ nor INBOX/cur/")
    site = Site(config, stores.keys())
    if wanted is None:
        return [Mailbox(name, store, site) for name, store in stores.items()]
    names = Names(stores)
    if not (name := names.match(wanted) or (create and not config.folders and names.new(wanted))):
        raise SpamwatchError(f"no mailbox is named {wanted}; `spamwatch status` lists them")
    return [Mailbox(name, stores.get(name, Store()), site)]


def is_served(config: Config) -> bool:
    """Whether a daemon is running for any of it."""
    claims = (mailbox.claim() for mailbox in find_mailboxes(config)) if config.folders else [Claim(config.state)]
    return any(claim.is_taken() for claim in claims)


def why_no_mailbox(config: Config) -> str:
    return f"{config.maildir} matches no Maildir yet" if config.folders else "no user has taught it anything yet"


def users_in_state(config: Config) -> list[str]:
    """The mailboxes that a host with no folders has a ledger or a model of."""
    with suppress(FileNotFoundError):
        return list(filter(is_fit, os.listdir(config.state / "mailboxes")))
    return []


def _users(config: Config, wanted: str | None) -> list[str]:
    users = users_in_state(config)
    try:
        users += Site(config).database.names() if config.database else ()
    except OutageError:
        if wanted is None or not Names(users).match(wanted):
            raise
    return sorted(users)
