"""Keeping an account's password: in the system's keyring or, where there is none, in a private file."""

from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

lazy import keyring

from spamwatch.config.accounts import Account
from spamwatch.config.paths import replace_file
from spamwatch.errors import SpamwatchError

_SERVICE = "spamwatch"


def keep(account: Account, password: str) -> str:
    """Return where it is now, in words."""
    with suppress(Exception):  # each kind of keyring has errors of its own, and one drops what it is given
        keyring.set_password(_SERVICE, account.server.login, password)
        if keyring.get_password(_SERVICE, account.server.login) == password:
            _file(account).unlink(missing_ok=True)
            return "the system's keyring"
    _file(account).unlink(missing_ok=True)  # so that it is private, whatever the old one was
    replace_file(_file(account), password.encode())
    return f"{_file(account)}, which only you can read"


def kept(account: Account) -> str:
    with suppress(FileNotFoundError):
        return _file(account).read_text("utf-8-sig", "replace").partition("\n")[0]
    try:
        password, cause = keyring.get_password(_SERVICE, account.server.login), ""
    except Exception as error:
        password, cause = None, f" (the keyring is locked or missing: {type(error).__name__})"
    if not password:
        raise SpamwatchError(f"{account.server.url}: its password is not at hand{cause}; run `spamwatch login`")
    return password


def _file(account: Account) -> Path:
    return account.folder / f"password-{quote(account.server.login, safe='@')}"
