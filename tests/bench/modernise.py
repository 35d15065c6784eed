"""Dress a corpus as modern mail: 8 KB of DKIM and ARC headers, 100 KB of HTML, and a 2 MB attachment on one in twenty.

usage: modernise.py CORPUS NEW_FOLDER
"""

import random
import sys
from base64 import encodebytes
from html import escape
from itertools import cycle, islice
from pathlib import Path
from quopri import encodestring

from rig import load_corpus

from spamwatch.mail.message import parse

CELL = (
    '<tr><td align="left" class="row" style="padding:8px 24px;font-family:Helvetica,Arial,sans-serif;font-size:15px;'
    'line-height:22px;color:#333333"><a href="https://click.example.com/{}" style="color:#333333">{}</a></td></tr>\n'
)


def modernise(raw, chance):
    message = parse(raw)
    head = b""
    for name in ("DKIM-Signature", "ARC-Seal", "ARC-Message-Signature", "ARC-Authentication-Results") * 3:
        value = encodebytes(chance.randbytes(460)).strip().replace(b"\n", b"\n\t")
        head += b"%s: i=1; a=rsa-sha256; d=example.com; s=one;\n\tb=%s\n" % (name.encode(), value)
    head += (
        f"From: news@example.com\nSubject: {message.subject}\nContent-Type: multipart/mixed; boundary=part\n\n".encode()
    )
    lines = islice(cycle(message.text.splitlines() or [""]), 280)
    html = "<style>" + ".row { margin: 0 }\n" * 500 + "</style><table>"
    html += "".join(CELL.format(chance.randbytes(30).hex(), escape(line[:80])) for line in lines)
    form = b"--part\nContent-Type: %s\nContent-Transfer-Encoding: %s\n\n%s\n"
    body = form % (b"text/html; charset=utf-8", b"quoted-printable", encodestring(html.encode()))
    if chance.random() < 0.05:
        body += form % (b"application/pdf; name=report.pdf", b"base64", encodebytes(chance.randbytes(2_000_000)))
    return head + body + b"--part--\n"


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    for number, (label, raw) in enumerate(load_corpus(sys.argv[1])[:600]):
        path = Path(sys.argv[2], label, f"{number}.eml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(modernise(raw, random.Random(number)))
