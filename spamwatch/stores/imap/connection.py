"""The one connection to an IMAP account: logging in, selecting folders, waiting for news, and faults as one line."""

import ipaddress
import logging
import socket
import ssl
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError, ProtocolError

from spamwatch.config.accounts import Account
from spamwatch.errors import LoginRefusedError, SpamwatchError
from spamwatch.stores.store import RefusedError

TIMEOUT = 30.0  # seconds of silence, after which a connection is taken for dead
_COMMAND_TIMEOUT = 120.0  # time to type a passphrase

logging.getLogger("imapclient").addHandler(logging.NullHandler())  # or its warnings would reach the terminal


class Connection:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._client: IMAPClient | None = None
        self._selected: tuple[str, bool] | None = None  # the folder, and whether it is writable
        self._state: dict[bytes, Any] = {}

    @contextmanager
    def use(self) -> Iterator[IMAPClient]:
        """After any fault but a refusal, the next use connects anew."""
        url = self._account.server.url
        try:
            self._client = self._client or self._connect()
            yield self._client
        except (IMAPClientAbortError, ProtocolError, OSError, UnicodeError) as error:
            self.close()
            if isinstance(error, ssl.SSLCertVerificationError):
                raise SpamwatchError(f"{url}: its certificate is not valid: {error.verify_message}") from None
            cause = (
                f"no answer for {TIMEOUT:.0f} seconds" if "timed out" in str(error) else getattr(error, "strerror", "")
            )
            raise SpamwatchError(f"{url}: the connection failed: {cause or error}") from None
        except IMAPClientError as error:
            raise (RefusedError if self._client else SpamwatchError)(f"{url}: {error}") from None

    def _connect(self) -> IMAPClient:
        server, secret, context = self._account.server, self._secret(), ssl.create_default_context()
        client = IMAPClient(server.host, server.port, ssl=server.tls, ssl_context=context, timeout=TIMEOUT)
        try:
            client.normalise_times = False
            client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # it sends some commands in pieces
            if not server.tls and (not _is_loopback(server.host) or client.has_capability("LOGINDISABLED")):
                if not client.has_capability("STARTTLS"):
                    raise SpamwatchError(
                        f"{server.url}: offers no STARTTLS, so the password was not sent; use imaps://"
                    )
                client.starttls(context)
            self._log_in(client, secret)
            if client.has_capability("ID"):  # without which NetEase refuses to select a folder
                with suppress(IMAPClientError):
                    client.id_({"name": "spamwatch"})
        except BaseException:
            with suppress(OSError):
                client.shutdown()
            raise
        return client

    def _secret(self) -> str:
        """Asked for at each login, so that a token is always fresh."""
        key = "token_command" if self._account.uses_token else "password_command"
        try:
            done = subprocess.run(self._account.command, shell=True, stdout=subprocess.PIPE, timeout=_COMMAND_TIMEOUT)
        except subprocess.TimeoutExpired:
            raise SpamwatchError(f"{key} did not finish in {_COMMAND_TIMEOUT:.0f} seconds") from None
        secret = done.stdout.decode("utf-8-sig", "replace").partition("\n")[0].removesuffix("\r")
        if done.returncode or not secret:
            raise SpamwatchError(
                f"{key} {f'failed with status {done.returncode}' if done.returncode else 'printed nothing'}"
            )
        return secret

    def _log_in(self, client: IMAPClient, secret: str) -> None:
        server = self._account.server
        try:
            if self._account.uses_token and client.has_capability("AUTH=XOAUTH2"):
                client.oauth2_login(server.user, secret)
            elif self._account.uses_token:
                client.oauthbearer_login(server.user, secret)
            elif client.has_capability("AUTH=PLAIN"):  # which, unlike LOGIN, takes any character
                client.plain_login(server.user, secret)
            else:
                client.login(server.user, secret)
        except LoginError as error:
            if isinstance(error.__context__, IMAPClientAbortError):
                raise error.__context__ from None
            answer = str(error).replace(secret, "…")
            kind = SpamwatchError if "UNAVAILABLE" in answer else LoginRefusedError
            what = "token_command" if self._account.uses_token else "password_command"
            raise kind(f"{server.url}: the login was refused ({answer}); check the user's name and {what}") from None

    def select(self, folder: str, *, writable: bool = False, again: bool = False) -> dict[bytes, Any]:
        """The folder's state when it was selected. No folder is ever closed, since CLOSE expunges."""
        if again or self._selected not in ((folder, True), (folder, writable)):
            self._selected = None
            with self.use() as client:
                self._state = client.select_folder(folder, readonly=not writable)
            self._selected = folder, writable
        return self._state

    def idle(self, seconds: float) -> None:
        """Return when the selected folder changes, or after so long."""
        try:
            with self.use() as client:
                client.idle()
                client.idle_check(seconds)
                client.idle_done()
        except RefusedError:  # news came before the server's go-ahead, and IMAPClient is out of step
            self.close()

    def interrupt(self) -> None:
        """Make whatever another thread is waiting for fail now."""
        if client := self._client:
            with suppress(OSError):
                socket.socket.shutdown(client.socket(), socket.SHUT_RDWR)

    def close(self) -> None:
        client, self._client, self._selected = self._client, None, None
        if client:
            with suppress(OSError):
                client.shutdown()


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
