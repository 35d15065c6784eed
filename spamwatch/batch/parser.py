"""Parsing mail where it can do no harm. A message that overruns or kills its parser stops nothing else.

Strangers write the mail, and libraries in C read some of it. So it is parsed in a process that an alarm may end: in a
batch's worker, or else in a helper that gets each message over a socket and sends it back parsed.
"""

import os
import pickle
import signal
import socket
import sys
import threading
from contextlib import suppress
lazy from io import BufferedRWPair

from spamwatch.errors import UnreadableError
lazy from spamwatch.batch import pdf, workers
lazy from spamwatch.mail.message import Message, parse

SECONDS = 5.0  # for one message; no known one takes more than a second

type _Job = tuple[bytes, bytes, bool]  # the arguments of `parse`


def parse_safely(raw: bytes, start: bytes = b"", *, laid_out: bool = False) -> Message:
    job = raw, start, laid_out
    if workers.is_worker():
        return _parse_in_time(job)
    with _lock:
        # The first helper may have been killed while it was idle.
        answer = _ask_helper(job) or _ask_helper(job)
    if isinstance(answer, Exception):
        raise answer
    if not answer:
        raise UnreadableError("it crashes the program that reads it")
    return answer


def start_helper() -> _Helper:
    global _helper
    if not _helper or _helper.parent != os.getpid():
        _helper = _Helper()
    return _helper


def _ask_helper(job: _Job) -> Message | Exception | None:
    """None if the helper has died, other than by its alarm."""
    global _helper
    helper = start_helper()
    try:
        pickle.dump(job, helper.stream)
        helper.stream.flush()
        answer: Message | Exception = pickle.load(helper.stream)
        return answer
    except BaseException as error:
        _helper = None
        was_late = helper.end() == -signal.SIGALRM
        if not isinstance(error, OSError | EOFError | pickle.UnpicklingError):
            raise
        return UnreadableError(f"it takes over {SECONDS:.0f} seconds to read") if was_late else None


class _Helper:
    """It ends when its socket closes. A fork is quicker to start, but is not safe beside other threads."""

    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.parent, self.stream = os.getpid(), ours.makefile("rwb")
            if threading.active_count() > 1:
                actions = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)]
                command = [sys.executable, "-P", "-m", __name__]
                self._process = os.posix_spawn(sys.executable, command, os.environ, file_actions=actions)
            elif not (process := os.fork()):
                os.dup2(theirs.fileno(), 0)
                _serve()
            else:
                self._process = process

    def end(self) -> int:
        """Return its exit code."""
        os.kill(self._process, signal.SIGKILL)
        with suppress(OSError):
            self.stream.close()
        return os.waitstatus_to_exitcode(os.waitpid(self._process, 0)[1])


def _serve() -> None:
    try:
        os.closerange(1, os.sysconf("SC_OPEN_MAX"))  # it must not hold the parent's locks or pipes
        workers.leave_signals_to_parent()
        stream = socket.socket(fileno=0).makefile("rwb")
        while True:
            _answer(stream)
    finally:
        os._exit(0)


def _answer(stream: BufferedRWPair) -> None:
    job = pickle.load(stream)
    try:
        answer: Message | Exception = _parse_in_time(job)
    except Exception as error:
        answer = error
    pickle.dump(answer, stream)
    stream.flush()


def _parse_in_time(job: _Job) -> Message:
    signal.setitimer(signal.ITIMER_REAL, SECONDS)
    try:
        message = parse(*job)
        for contents in (message.contents, *([message.enclosed.contents] if message.enclosed else ())):
            if contents.pdfs:
                contents.add_pdf_text(pdf.text_of(contents.pdfs))
        return message
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


_lock = threading.Lock()
_helper: _Helper | None = None

if __name__ == "__main__":
    _serve()
