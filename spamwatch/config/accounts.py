"""An IMAP account, as the config names it."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote
lazy import ssl

from spamwatch.rules.roles import Named

_URL = re.compile(r"(?i)(imaps?)://([^/\s]+)@(\[[0-9a-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?/?(?:INBOX/?)?")


@dataclass(frozen=True)
class Server:
    tls: bool  # from the start, and not by STARTTLS
    user: str
    host: str
    port: int

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == (993 if self.tls else 143) else f":{self.port}"
        user = re.sub(r"[%:/\s]", lambda special: quote(special[0], safe=""), self.user)
        return f"imap{'s' * self.tls}://{user}@{host}{port}"

    @property
    def login(self) -> str:
        return f"{self.user}@{self.host}"


@dataclass(frozen=True)
class Account:
    server: Server
    command: str  # prints the password or the token; without one, the password is kept by `passwords`
    uses_token: bool
    named_folders: Named
    folder: Path = Path()  # the config's, in which the command runs
    password: str = field(default="", repr=False)  # one that has just been typed, and is to be tried


def parse_server(text: str) -> Server:
    """An error never quotes the text, which may hold a password."""
    if not (found := _URL.fullmatch(text.strip())) or not 0 < int(found[4] or 1) < 65536:
        raise ValueError("must be like imaps://ann@example.org@imap.example.org, with :PORT if that is not the usual")
    if ":" in found[2]:
        raise ValueError("must not hold a password; leave it out, and spamwatch asks for it")
    tls = found[1].lower() == "imaps"
    return Server(tls, unquote(found[2]), found[3].strip("[]").lower(), int(found[4] or (993 if tls else 143)))


def tls_context() -> ssl.SSLContext:
    """It verifies, but not so strictly as to reject a private authority that `openssl req -x509` has made."""
    context = ssl.create_default_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
