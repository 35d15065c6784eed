"""PDFs for tests and benchmarks."""

import base64
import zlib


def pdf(content, *, packed=False, objects=()):
    """One page with that content stream. It has no table of offsets, which readers rebuild."""
    stream = content if packed else zlib.compress(content)
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R"
        b"/Resources<</Font<</F 5 0 R>>/XObject<</X 6 0 R>>>>>>",
        b"<</Length %d/Filter/FlateDecode>>\nstream\n%s\nendstream" % (len(stream), stream),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        *objects,
    ]
    numbered = b"".join(b"%d 0 obj\n%s\nendobj\n" % pair for pair in enumerate(objects, 1))
    return b"%PDF-1.4\n" + numbered + b"trailer\n<</Root 1 0 R>>\n%%EOF\n"


def pdf_of(text):
    return pdf(b"BT /F 9 Tf 12 TL 20 780 Td %s ET" % b" ".join(b"(%s) '" % line for line in text.encode().splitlines()))


def bomb(piece, megabytes):
    """A PDF whose content is that piece, again and again."""
    packer, block = zlib.compressobj(9), piece * (2**20 // len(piece))
    first = packer.compress(block) + packer.flush(zlib.Z_FULL_FLUSH)
    again = packer.compress(block) + packer.flush(zlib.Z_FULL_FLUSH)
    return pdf(first + again * (megabytes - 1), packed=True)


def attached(data, kind="application/pdf", note="", head="From: kim@elsewhere.example\nSubject: document\n"):
    return (
        f"{head}Content-Type: multipart/mixed; boundary=b\n\n--b\n\n{note}\n"
        f"--b\nContent-Type: {kind}\nContent-Transfer-Encoding: base64\n\n{base64.encodebytes(data).decode()}--b--\n"
    ).encode()
