"""Look for HTML, style sheets and PDFs that are slow to judge, by repeating seeded random pieces of them.

usage: slow_input.py [SECONDS [SEED]]
"""

import random
import sys
import time
from pathlib import Path

from rig import row

sys.path.append(str(Path(__file__).parent.parent))

from documents import attached, bomb, pdf, pdf_of

from spamwatch.batch.parser import parse_safely
from spamwatch.batch.reader import load_reader
from spamwatch.mail.fields import passages
from spamwatch.mail.tokens import tokenize, tokenize_passages

HTML = (
    "<|>|</|<div|<div>|</div>|<p>|<b|<b>|<td>|<table>|<option>|<template>|<style>|</style>|<style|<script>|<title>|"
    "<!--|-->|<!|<?|=|\"|'|a=N|aN|class=kN|id=|hidden|style=|'display:none'|'font-size:0'|&amp;|&#N|&aN|&|word|wordN|"
    "字|\u200b|http://aN.example|://|xn--N| | |\n"
).split("|")
CSS = "{|}|.kN|#iN|,|;|:|display|none|font-size|0|opacity|@media|/*|*/|\"|'|(|)|!|\\|.k{display:none}".split("|")
PDF = b"BT|ET|/F 9 Tf|(word) Tj|[(a)9(b)]TJ|q|Q|/X Do|0 0 9 9 re|f|W n|1 0 0 1 1 1 cm|[|<<|(|BI|0 -1 Td".split(b"|")
FORM = b"<</Subtype/Form/BBox[0 0 9 9]/Resources<</XObject<</X 6 0 R>>>>/Length 11>>\nstream\n/X Do /X Do\nendstream"


def repeated(chance, pieces, size):
    """A few pieces, again and again, with another number for N each time."""
    start, unit = ("".join(chance.choices(pieces, k=chance.randint(least, 6))) for least in (0, 1))
    count = size // len(unit)
    body = "".join(unit.replace("N", str(n)) for n in range(count // 3)) if "N" in unit else unit * count
    return start + body + chance.choice(pieces), f"{start!r} and {unit!r}"


def generate(chance):
    size, kind = chance.choice([100_000, 1_000_000, 8_000_000]), chance.choice(["HTML", "HTML", "CSS", "parts", "PDF"])
    if kind == "PDF":
        piece = b" ".join(chance.choices(PDF, k=chance.randint(1, 5))) + b" "
        content = bomb(piece, size // 20_000) if chance.random() < 0.5 else pdf(piece * 9999, objects=[FORM])
        return attached(content), f"PDF {piece}"
    text, name = repeated(chance, CSS if kind == "CSS" else HTML, size // 500 if kind == "parts" else size)
    if kind == "CSS":
        text = chance.choice(["<style>{}</style><p class=k>a", "<p style='{}'>a"]).format(text)
    part = f"Content-Type: text/html; charset=utf-8\n\n{text}\n"
    raw = "Content-Type: multipart/mixed; boundary=b\n\n" + f"--b\n{part}" * 500 if kind == "parts" else part
    return raw.encode(), f"{kind} of {size} {name}"


def seconds_to_judge(raw):
    start = time.perf_counter()
    tokenize([message := parse_safely(raw)])
    if texts := passages(message):
        tokenize_passages(message, texts)
    return time.perf_counter() - start


if __name__ == "__main__":
    seconds, seed = map(int, [*sys.argv[1:], *["20", "0"][len(sys.argv) - 1 :]])
    chance, end, times = random.Random(seed), time.monotonic() + seconds, []
    load_reader()
    seconds_to_judge(attached(pdf_of("which loads the libraries")))
    while time.monotonic() < end:
        raw, name = generate(chance)
        times.append((seconds_to_judge(raw), name))
    for took, name in sorted(times, reverse=True)[:8]:
        row(name, f"{took:.2f} s")
    helper = Path(f"/proc/self/task/{Path('/proc/self').resolve().name}/children").read_text().split()[0]
    peak = next(line for line in Path(f"/proc/{helper}/status").read_text().splitlines() if "VmHWM" in line)
    row(f"{len(times)} messages", f"the parser's peak memory was {int(peak.split()[1]) // 1024} MB")
