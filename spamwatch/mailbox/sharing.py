"""A mailbox's place in the shared database. psycopg is loaded only for a config that names one."""

from spamwatch.config import Config
from spamwatch.errors import printable
from spamwatch.rules.names import as_address
lazy from spamwatch.ledger.postgres import Postgres, postgres_at
lazy from spamwatch.ledger.shared import SharedTables


def database_of(config: Config) -> Postgres:

    return postgres_at(config.database)


def shared_name(name: str) -> str:
    return printable(as_address(name)).lower()


def shared_tables(config: Config, name: str) -> SharedTables | None:
    if not config.database:
        return None

    return SharedTables(database_of(config), shared_name(name))
