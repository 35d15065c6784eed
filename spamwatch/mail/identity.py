"""What tells messages apart. The hashes are part of the ledger's format."""

from typing import NamedTuple


class Identity(NamedTuple):
    digest: bytes  # the same in every copy, whoever delivered, marked or saved it
    route: int  # of the last Received header, or 0: tells a second delivery from a copy of the first
    message_id: int  # or 0
    replies_to: tuple[int, ...]
    sender: str  # the From header, raw
    flagged: bool  # some filter has called it spam
