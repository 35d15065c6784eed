"""Logging in. No password goes to a server that is not proven, and none that was refused is repeated in a hurry."""

import ipaddress
import json
import re
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from imaplib import IMAP4, IMAP4_SSL
from pathlib import Path
from typing import NamedTuple

from spamwatch.config import passwords
from spamwatch.config.accounts import Account, Server, tls_context
from spamwatch.errors import LoginRefusedError, SpamwatchError
from spamwatch.stores.store import ThrottledError

TIMEOUT = 30.0  # seconds of silence, after which a connection is taken for dead
_COMMAND_TIMEOUT = 120.0  # time to type a passphrase
_BUSY = re.compile(
    r"(?i)\[(LIMIT|INUSE|UNAVAILABLE|SERVERBUG|THROTTLED)\]"
    r"|too many|maximum number|bandwidth|throttl|try again|temporar"
)
_WRONG = re.compile(r"(?i)AUTHENTICATIONFAILED|invalid cred|incorrect|wrong|password")
_REFUSED_PAUSE = 60, 3600  # the first, and the longest; servers lock an account after a few wrong passwords


class _Refusal(NamedTuple):
    times: int  # in a row
    answer: str
    time: float


def connect(account: Account, refusals: Path) -> IMAP4:
    """`refusals` is a file in which every process finds when the login was last refused."""
    server, secret, context = account.server, _secret(account), tls_context()
    count = _wait_if_refused(account, secret, refusals)
    if server.tls:
        imap: IMAP4 = IMAP4_SSL(server.host, server.port, ssl_context=context, timeout=TIMEOUT)
    else:
        imap = _greeted(server)
    try:
        imap.socket().settimeout(TIMEOUT)
        imap.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if not server.tls and (not _is_loopback(server.host) or "LOGINDISABLED" in imap.capabilities):
            if "STARTTLS" not in imap.capabilities:
                raise SpamwatchError(f"{server.url}: offers no STARTTLS, so the password was not sent; use imaps://")
            imap.starttls(context)
        _log_in(imap, account, secret)
    except BaseException as error:
        with suppress(OSError):
            imap.shutdown()
        if isinstance(error, LoginRefusedError):
            with suppress(OSError):
                refusals.touch(0o600)
                refusals.write_text(json.dumps([_fingerprint(account, secret), count + 1, str(error)]))
        raise
    with suppress(OSError):
        refusals.unlink()
    return imap


def _greeted(server: Server) -> IMAP4:
    """On a port for TLS, each side would wait for the other to speak first."""
    try:
        return IMAP4(server.host, server.port, timeout=TIMEOUT / 3)
    except TimeoutError:
        advice = f"if port {server.port} is one for TLS, as 993 is, use imaps://"
        raise SpamwatchError(f"{server.url}: no answer for {TIMEOUT / 3:.0f} seconds; {advice}") from None


def refuse_if_refused(account: Account, refusals: Path) -> None:
    """For a caller that nothing else keeps from trying again and again."""
    if refusals.exists() and (refusal := _last_refusal(account, _secret(account), refusals)):
        raise LoginRefusedError(f"{refusal.answer}; to have it tried again, run `spamwatch login`")


def _wait_if_refused(account: Account, secret: str, refusals: Path) -> int:
    """Return how often in a row this secret has been refused. A server's slip may explain the first time."""
    if not (refusal := _last_refusal(account, secret, refusals)):
        return 0
    until = refusal.time + min(_REFUSED_PAUSE[0] * 2 ** (refusal.times - 2), _REFUSED_PAUSE[1])
    if refusal.times > 1 and refusal.time <= time.time() < until:
        clock = time.strftime("%H:%M", time.localtime(until))
        raise LoginRefusedError(f"{refusal.answer}; the same is not tried again before {clock}")
    return refusal.times


def _last_refusal(account: Account, secret: str, refusals: Path) -> _Refusal | None:
    with suppress(OSError, ValueError):
        fingerprint, times, answer = json.loads(refusals.read_text())
        if fingerprint == _fingerprint(account, secret):
            return _Refusal(times, answer, refusals.stat().st_mtime)
    return None


def _fingerprint(account: Account, secret: str) -> str:
    """Enough to tell that a secret has changed, and far too little to find it by."""
    return sha256(repr((account.server, secret)).encode()).hexdigest()[:3]


def _secret(account: Account) -> str:
    """Asked for at each login, so that a token is always fresh."""
    if not account.command:
        return account.password or passwords.kept(account)
    key = "token_command" if account.uses_token else "password_command"
    try:
        done = subprocess.run(
            account.command, shell=True, cwd=account.folder, stdout=subprocess.PIPE, timeout=_COMMAND_TIMEOUT
        )
    except subprocess.TimeoutExpired:
        raise SpamwatchError(f"{key} did not finish in {_COMMAND_TIMEOUT:.0f} seconds") from None
    secret = done.stdout.decode("utf-8-sig", "replace").partition("\n")[0].removesuffix("\r")
    if done.returncode or not secret:
        outcome = f"failed with status {done.returncode}" if done.returncode else "printed nothing"
        raise SpamwatchError(f"{key} {outcome}; it runs in {account.folder}")
    return secret


def _log_in(imap: IMAP4, account: Account, secret: str) -> None:
    url, answer = account.server.url, "it offers no way to send this password"
    for attempt in _ways(imap, account, secret):
        try:
            attempt()
            return
        except IMAP4.abort:
            raise
        except IMAP4.error as error:
            answer = str(error).replace(secret, "…")
        if _BUSY.search(answer):
            raise ThrottledError(f"{url}: the server takes no login just now ({answer})")
        if _WRONG.search(answer):
            break
    key = "token_command" if account.uses_token else "password_command"
    advice = f"check the user's name and {key}" if account.command else "give the password anew with `spamwatch login`"
    raise LoginRefusedError(f"{url}: the login was refused ({answer})" + ("" if account.password else f"; {advice}"))


def _ways(imap: IMAP4, account: Account, secret: str) -> list[Callable[[], object]]:
    """iCloud has offered PLAIN and refused it, while taking LOGIN. That takes ASCII only."""
    user = account.server.user

    def by_sasl(mechanism: str, text: str) -> Callable[[], object]:
        replies = iter([text.encode()])  # after a refusal, a token's server wants an empty line
        return lambda: imap.authenticate(mechanism, lambda _: next(replies, b""))

    if account.uses_token and "AUTH=XOAUTH2" in imap.capabilities:
        return [by_sasl("XOAUTH2", f"user={user}\1auth=Bearer {secret}\1\1")]
    if account.uses_token:
        identity = user.replace("=", "=3D").replace(",", "=2C")
        return [by_sasl("OAUTHBEARER", f"n,a={identity},\1auth=Bearer {secret}\1\1")]
    ways = [by_sasl("PLAIN", f"\0{user}\0{secret}")] if "AUTH=PLAIN" in imap.capabilities else []
    if (user + secret).isascii() and (user + secret).isprintable():
        ways.append(lambda: imap.login(user, secret))
    return ways


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
