"""Finding an address's IMAP server, as mail clients do (draft-ietf-mailmaint-autoconfig, and RFC 6186).

All sources are asked at once, and the best that answers in time is taken. DNS is not authenticated, so the user must
agree to the host before it gets a password.
"""

import re
import threading
import time
import urllib.request
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from http.client import HTTPException
from typing import NamedTuple
from urllib.parse import quote
from xml.etree import ElementTree

import dns.exception
import dns.resolver

from spamwatch.config.accounts import Server, parse_server, tls_context
from spamwatch.errors import SpamwatchError
from spamwatch.mail.addresses import organisation
from spamwatch.setup import providers

SECONDS = 4.0  # for all the sources together
_MAX_SIZE = 100_000
_PATH = "mail/config-v1.1.xml"
_NO_ANSWER = (OSError, ValueError, LookupError, HTTPException, ElementTree.ParseError, dns.exception.DNSException)


class _Setting(NamedTuple):
    server: Server
    takes_passwords: bool = True


def find_server(address: str, *, has_token: bool = False) -> Server | None:
    """Raises an error if the only settings that were found are of no use."""
    found = _find(address)
    if found and not found.takes_passwords and not has_token:
        raise SpamwatchError(f"{found.server.host} {providers.OAUTH_ONLY}")
    return found.server if found else None


def _find(address: str) -> _Setting | None:
    try:
        domain = address.rpartition("@")[2].lower().encode("idna").decode()
    except UnicodeError:
        raise SpamwatchError(f"{address}: what follows the @ is no domain") from None
    if provider := providers.by_domain(domain):
        return _of_provider(provider, address)
    answers = [
        _ask(lambda: _from_web(f"https://autoconfig.{domain}/{_PATH}?emailaddress={quote(address)}", address)),
        _ask(lambda: _from_web(f"https://{domain}/.well-known/autoconfig/{_PATH}", address)),
        _ask(lambda: _from_exchanger(domain, address)),
        _ask(lambda: _from_service_record("imaps", domain, address)),
        _ask(lambda: _from_service_record("imap", domain, address)),
    ]
    deadline, refusals = time.monotonic() + SECONDS, []
    for answer in answers:
        try:
            if setting := answer.result(max(0, deadline - time.monotonic())):
                return setting
        except SpamwatchError as refusal:
            refusals.append(refusal)
        except _NO_ANSWER:
            continue
    if refusals:
        raise refusals[0]
    return None


def _ask(source: Callable[[], _Setting | None]) -> Future[_Setting | None]:
    """In a thread that cannot keep the program from ending, as an executor's would."""
    answer: Future[_Setting | None] = Future()

    def work() -> None:
        try:
            answer.set_result(source())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return answer


def _of_provider(provider: providers.Provider, address: str) -> _Setting:
    return _Setting(Server(True, _filled(provider.user, address), provider.host, 993), provider.takes_passwords)


def _from_exchanger(domain: str, address: str) -> _Setting | None:
    """Whoever receives a domain's mail most likely keeps it too."""
    records = dns.resolver.resolve(f"{domain}.", "MX", lifetime=SECONDS)
    host = min(records, key=lambda record: record.preference).exchange.to_text(omit_final_dot=True).lower()
    if provider := providers.by_exchanger(host):
        return _of_provider(provider, address)
    return _from_web(f"https://autoconfig.{organisation(host)}/{_PATH}", address)


def _from_service_record(scheme: str, domain: str, address: str) -> _Setting:
    records = dns.resolver.resolve(f"_{scheme}._tcp.{domain}.", "SRV", lifetime=SECONDS)
    best = min(records, key=lambda record: (record.priority, -record.weight))
    return _Setting(_server(scheme, address, best.target.to_text().rstrip("."), str(best.port)))


class _OnlyToHttps(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, req, fp, code, msg, headers, newurl):  # type: ignore[no-untyped-def]
        is_secure = newurl.startswith("https://")
        return super().redirect_request(req, fp, code, msg, headers, newurl) if is_secure else None


def _from_web(url: str, address: str) -> _Setting | None:
    opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=tls_context()), _OnlyToHttps)
    with opener.open(url, timeout=SECONDS) as response:
        root = ElementTree.fromstring(response.read(_MAX_SIZE))
    refusal = ""
    for setting in root.iterfind(".//{*}incomingServer[@type='imap']"):
        host, port, security, user = (
            _filled(setting.findtext(f"{{*}}{tag}", "").strip(), address)
            for tag in ("hostname", "port", "socketType", "username")
        )
        ways = {(way.text or "").strip().lower() for way in setting.iterfind("{*}authentication")}
        if not (scheme := {"SSL": "imaps", "STARTTLS": "imap"}.get(security.upper())):
            refusal = f"{host[:100]} is offered only without TLS, which would show your password to others"
            continue
        with suppress(ValueError):
            return _Setting(_server(scheme, user or address, host, port), ways != {"oauth2"})
    if refusal:
        raise SpamwatchError(refusal)
    return None


def _server(scheme: str, user: str, host: str, port: str) -> Server:
    if not re.fullmatch(r"[a-zA-Z0-9.-]+", host):  # with an @ in it, another host would get the password
        raise ValueError(host)
    return parse_server(f"{scheme}://{quote(user, safe='@')}@{host}:{port}")


def _filled(text: str, address: str) -> str:
    local, _, domain = address.rpartition("@")
    return text.replace("%EMAILADDRESS%", address).replace("%EMAILLOCALPART%", local).replace("%EMAILDOMAIN%", domain)
