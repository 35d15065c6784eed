"""The forms in which files hold mail, and the files that hold none. Bytes go in, and bytes or a cause come out."""

import re
from importlib import import_module
from io import BytesIO

from spamwatch.mail import MAX_SIZE
from spamwatch.stores.store import Obstacle, Skipped

_USE_IMAP = "so filter this account over IMAP instead"
_UNPACK = "an archive; unpack it first"
BINARY = Skipped(Obstacle.NOT_MAIL, "not mail, but binary data")
STUB = Skipped(Obstacle.NOT_MAIL, "mbsync's placeholder for a large message")
INDEX = Skipped(Obstacle.NOT_MAIL, "a mail client's index or settings")
_BY_START = {
    b"CRYPTED\x03\x07": Skipped(Obstacle.SEALED, f"encrypted by Dovecot's mail_crypt, {_USE_IMAP}"),
    b"Dovecot-LZ4": Skipped(Obstacle.SEALED, f"compressed in Dovecot's own LZ4 format, {_USE_IMAP}"),
    **dict.fromkeys((b"PK\x03\x04", b"7z\xbc\xaf", b"Rar!\x1a"), Skipped(Obstacle.NOT_MAIL, _UNPACK)),
    b"\xd0\xcf\x11\xe0": Skipped(Obstacle.NOT_MAIL, "an Outlook .msg or Office file; save the message as .eml"),
    b"!BDN": Skipped(Obstacle.NOT_MAIL, "an Outlook .pst file; convert it to mbox, as readpst does"),
    b"%PDF-": Skipped(Obstacle.NOT_MAIL, "not mail, but a PDF; save the message as .eml"),
    **dict.fromkeys((b"// <!-- <mdb:mork", b"SQLite format 3\0", b"bplist0"), INDEX),
}
_STARTS = tuple(_BY_START)
_COMPRESSED = re.compile(rb"(?P<gzip>\x1f\x8b\x08)|(?P<bz2>BZh\d1AY)|(?P<zstd>\x28\xb5\x2f\xfd)|(?P<lzma>\xfd7zXZ\0)")
_TEXT_START = re.compile(rb"[\w-]{2,40}: |From |\xff\xfe|\xfe\xff")
_CONTROLS = re.compile(rb"[\0-\x08\x10-\x19\x1c-\x1f]")
_EMLX = re.compile(rb"(\d{1,9}) *\n")
_STUB_BODY = re.compile(
    rb"\n\r?\nHaving a size of \w+, this message is over the MaxSize limit\.\r?\n"
    rb"Flag it and sync again \(Sync mode \w+\) to fetch its real contents\.\s*"
    rb"(?:The original message is flagged as important\.\s*)?\Z"
)
_HEADER_END = re.compile(rb"\n\r?\n")


def unwrap(name: str, data: bytes) -> bytes | Skipped:
    """The message or the mbox in a file, up to a byte past the size limit."""
    if compressed := _COMPRESSED.match(data):
        try:
            with import_module(f"compression.{compressed.lastgroup}").open(BytesIO(data)) as file:
                data = file.read(MAX_SIZE + 1)
        except MemoryError:
            raise
        except Exception as error:  # each library has errors of its own
            return Skipped(Obstacle.SEALED, f"compressed, and damaged or too large ({error})")
    if data.startswith(_STARTS):
        return next(skipped for start, skipped in _BY_START.items() if data.startswith(start))
    if data.startswith(b"ustar", 257) and b"\0" in data[:100]:
        return Skipped(Obstacle.NOT_MAIL, _UNPACK)
    if name.endswith(".emlx") and (length := _EMLX.match(data)):  # Apple Mail: a length, the message, and its flags
        data = data[length.end() : length.end() + int(length[1])]
    if not _TEXT_START.match(data) and len(_CONTROLS.findall(data, 0, 1024)) > 2 + min(len(data), 1024) / 50:
        return BINARY
    return STUB if _is_stub(name, data) else data


def _is_stub(name: str, data: bytes) -> bool:
    """mbsync stores a stub for a message over its MaxSize. If that moves, the next sync deletes the real message.

    The whole body must be mbsync's, so a sender who imitates it has no room left for anything else.
    """
    body = _STUB_BODY.search(data, max(0, len(data) - 300))
    if not body or _HEADER_END.search(data, 0, body.start() + 1):
        return False
    return ",U=" in name or b"\nX-TUID:" in data  # under AltMap, the name has no number
