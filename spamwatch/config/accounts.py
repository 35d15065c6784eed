"""An IMAP account, as the config names it."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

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
        return f"imap{'s' * self.tls}://{self.user}@{host}" + ("" if self.port in (143, 993) else f":{self.port}")


@dataclass(frozen=True)
class Account:
    server: Server
    command: str  # prints the password or the token
    uses_token: bool
    named_folders: Named


def parse_server(text: str) -> Server:
    """An error never quotes the text, which may hold a password."""
    if not (found := _URL.fullmatch(text.strip())) or not 0 < int(found[4] or 1) < 65536:
        raise ValueError("must be like imaps://ann@example.org@imap.example.org, with :PORT if that is not the usual")
    if ":" in found[2]:
        raise ValueError("must not hold a password; have password_command print it")
    tls = found[1].lower() == "imaps"
    return Server(tls, unquote(found[2]), found[3].strip("[]").lower(), int(found[4] or (993 if tls else 143)))
