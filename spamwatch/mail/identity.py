"""What tells messages apart. The hashes are part of the ledger's format."""

import re
from typing import NamedTuple

ID_BYTES = 6  # of a digest, which name a message to the user


class Identity(NamedTuple):
    digest: bytes  # the same in every copy, whoever delivered, marked or saved it
    route: int  # of the topmost Received header, or 0: tells a second delivery from a copy of the first
    alias: int  # or 0: stays when a client rebuilds the message, but others can claim it too
    message_id: int  # or 0
    replies_to: tuple[int, ...]
    sender: str  # the From header, raw
    flagged: bool  # some filter has called it spam
    forged: bool = False  # some server says that it fails DMARC
    authenticated: bool = False  # `server` says that it passes; see `senders.as_believed`
    server: int = 0  # of the domain that tops its Authentication-Results, or 0
    name: int = 0  # of the sender's name, or 0
    recipients: str = ""  # the headers that name them, raw
    unrecorded: bool = False  # `filter` has judged it, and could not enter that in the ledger
    former_digest: bytes = b""  # of a long message: the digest of all of it, as ledger formats 1 and 2 had it
    is_test: bool = False  # it holds GTUBE


def is_id(text: str) -> bool:
    return bool(re.fullmatch(f"[0-9a-fA-F]{{{2 * ID_BYTES}}}", text))


def id_of(digest: bytes) -> str:
    return digest[:ID_BYTES].hex()
