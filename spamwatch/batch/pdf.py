"""The text of a PDF, read by PDFium in a process of its own, whose time and memory are bounded."""

import os
import resource
import signal
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

lazy import pypdfium2

_SECONDS = 0.4  # of CPU time, so that a busy machine gives the same verdict
_MEMORY = 256 * 1024 * 1024
_PAGES = 3
_CHARACTERS = 10_000  # of each page


def text_of(documents: Sequence[bytes]) -> str:
    """As much as could be read. The calling process must have no other threads."""
    open_document = pypdfium2.PdfDocument  # imported once, and not in each child
    from_child, to_parent = os.pipe()
    if not (child := os.fork()):
        try:
            _limit()
            for document in documents:
                for page in islice(open_document(document), _PAGES):
                    text = page.get_textpage().get_text_range()[:_CHARACTERS]
                    os.write(to_parent, text.encode("utf-8", "replace") + b"\n")
        finally:
            os._exit(0)
    os.close(to_parent)
    with open(from_child, "rb") as pipe:
        written = pipe.read()
    os.waitpid(child, 0)
    return written.decode("utf-8", "replace")


def _limit() -> None:
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, _SECONDS)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError, ValueError):  # without /proc, the time limits the memory
        most = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + _MEMORY
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
