"""The one connection to an IMAP account. Every command goes through `run`, which tells the ways of failing apart.

A refusal concerns one command, and the connection stays. Throttling is waited out. After any other fault, the next
command connects anew.
"""

import re
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from imaplib import IMAP4
from pathlib import Path
from typing import Any, NamedTuple

from spamwatch.config.accounts import Account, Server
from spamwatch.errors import SpamwatchError
from spamwatch.stores.imap import login
from spamwatch.stores.imap.answers import Data, quoted
from spamwatch.stores.store import CONNECTION_FAILED, RefusedError, ThrottledError

type Command = Callable[[IMAP4], tuple[str, Any]]

_THROTTLED = re.compile(r"(?i)throttl|backoff|\[LIMIT\]|too many (request|command)|rate limit|bandwidth")
_BACKOFF = re.compile(r"(?i)backoff time: (\d+) milli")
_UNKNOWN_AUTHORITY = (2, 18, 19, 20, 21)  # OpenSSL's codes for a chain that ends at no trusted certificate
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "UNKNOWN_PROTOCOL", "PACKET_LENGTH_TOO_LONG")
_TRIES = 3
_LONGEST_SLEEP = 10.0  # seconds; a longer wait is left to the caller
_LEFT_OVER = ("FETCH", "SEARCH", "STATUS", "LIST", "COPYUID", "FLAGS", "RECENT")


class Selected(NamedTuple):
    raw: bytes
    is_writable: bool
    validity: int
    next_uid: int  # or 0
    messages: int
    keeps_keywords: bool


class Connection:
    def __init__(self, account: Account, refusals: Path) -> None:
        self._account, self._refusals, self._url = account, refusals, account.server.url
        self._imap: IMAP4 | None = None
        self.selected: Selected | None = None
        self.idle_refusal = ""

    @contextmanager
    def _use(self) -> Iterator[IMAP4]:
        try:
            if not self._imap:
                self._imap = login.connect(self._account, self._refusals)
                if "ID" in self._imap.capabilities:  # without which NetEase refuses to select a folder
                    with suppress(RefusedError):
                        self.run(lambda imap: imap.xatom("ID", '("name" "spamwatch")'))
            yield self._imap
        except (IMAP4.error, OSError, UnicodeError) as error:
            self.close()
            raise SpamwatchError(f"{self._url}: {_cause_of(error, self._account.server)}") from None

    def renew(self) -> None:
        """Connect, unless the connection that there is still works. It never tries a password that was refused."""
        with suppress(SpamwatchError):
            if self._imap:
                self.run(lambda imap: imap.noop())
        if not self._imap:
            login.refuse_if_refused(self._account, self._refusals)
        with self._use():
            pass

    def offers(self, capability: str) -> bool:
        with self._use() as imap:
            return capability in imap.capabilities

    def run(self, command: Command, *, code: str = "") -> Data:
        """The command's data or, with `code`, what the answer had under that response code."""
        for tries_left in reversed(range(_TRIES)):
            with self._use() as imap:
                status, data = _ask(imap, command)
                if status == "OK":
                    return imap.response(code)[1] if code else data
                answer = b" ".join(piece for piece in data if isinstance(piece, bytes)).decode(errors="replace")
                if not _THROTTLED.search(answer):
                    if status == "BAD":  # either this command is, or the whole session has gone bad
                        imap.noop()
                    raise RefusedError(f"the server says: {answer}")
            seconds = int(found[1]) / 1000 if (found := _BACKOFF.search(answer)) else 1.0
            if not tries_left or seconds > _LONGEST_SLEEP:
                break
            time.sleep(seconds)
        raise ThrottledError(f"{self._url}: the server asks us to slow down ({answer})", seconds)

    def by_uid(self, verb: str, *arguments: str | bytes, code: str = "") -> Data:
        return self.run(lambda imap: imap.uid(verb, *arguments), code=code)  # type: ignore[arg-type]

    def select(self, raw: bytes, *, writable: bool = False, again: bool = False) -> Selected:
        """The folder as it was when it was selected. No folder is ever closed, since CLOSE expunges."""
        old = self.selected if self.selected and self.selected.raw == raw else None
        if old and old.is_writable >= writable and not again:
            return old
        self.selected, name = None, quoted(raw)
        writable |= bool(old and old.is_writable)
        self.run(lambda imap: imap.select(name, readonly=not writable))  # type: ignore[arg-type]
        with self._use() as imap:
            validity, next_uid, messages = (_last_number(imap, code) for code in ("UIDVALIDITY", "UIDNEXT", "EXISTS"))
            keeps_keywords = rb"\*" in (imap.response("PERMANENTFLAGS")[1][-1] or b"")
        if validity is None or messages is None:
            raise RefusedError("the server's answer was cut short")
        self.selected = Selected(raw, writable, validity, next_uid or 0, messages, keeps_keywords)
        return self.selected

    def news(self) -> tuple[int | None, int]:
        """Since this was last asked: the selected folder's latest count, if one was given, and how many have left."""
        with self._use() as imap:
            return _last_number(imap, "EXISTS"), sum(map(bool, imap.response("EXPUNGE")[1]))

    def idle(self, seconds: float) -> int | None:
        """Return when the selected folder changes, or after so long. If mail has come, return the new count."""
        with self._use() as imap:
            try:
                with imap.idle(seconds) as heard:
                    kind, data = next((news for news in heard if news[0] in ("EXISTS", "EXPUNGE", "FETCH")), ("", []))
            except IMAP4.error as error:
                if not str(error).startswith(("idle denied", "unexpected status")):
                    raise
                self.idle_refusal = str(error)
                return None
        return int(data[0]) if kind == "EXISTS" and isinstance(data, list) else None

    def interrupt(self) -> None:
        """Make whatever another thread is waiting for fail now."""
        if imap := self._imap:
            with suppress(OSError):
                socket.socket.shutdown(imap.socket(), socket.SHUT_RDWR)

    def close(self) -> None:
        imap, self._imap, self.selected, self.idle_refusal = self._imap, None, None, ""
        if imap:
            with suppress(OSError):
                imap.shutdown()


def _cause_of(error: Exception, server: Server) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        is_private = error.verify_code in _UNKNOWN_AUTHORITY
        advice = "; if a private authority signed it, set SSL_CERT_FILE to that one's certificate" * is_private
        return f"its certificate is not valid: {error.verify_message.rstrip('.')}{advice}"
    if isinstance(error, ssl.SSLError) and error.reason in _NOT_TLS and server.tls:
        return (
            f"port {server.port} does not start with TLS; use the port for that, usually 993, or imap:// for STARTTLS"
        )
    is_silent = "timed out" in str(error)
    cause = f"no answer for {login.TIMEOUT:.0f} seconds" if is_silent else getattr(error, "strerror", "") or error
    return f"{CONNECTION_FAILED}: {cause}"


def _ask(imap: IMAP4, command: Command) -> tuple[str, Data]:
    """imaplib returns a NO, and raises at a BAD. It also keeps every line that nobody has asked for."""
    for kind in _LEFT_OVER:
        imap.response(kind)
    try:
        return command(imap)
    except IMAP4.readonly:
        imap.response("READ-ONLY")
        return "NO", [b"the folder is read-only"]
    except IMAP4.abort:
        raise
    except (IMAP4.error, ValueError) as error:
        return "BAD", [str(error).encode()]


def _last_number(imap: IMAP4, kind: str) -> int | None:
    found = re.match(rb"\d+", imap.response(kind)[1][-1] or b"")
    return int(found[0]) if found else None
