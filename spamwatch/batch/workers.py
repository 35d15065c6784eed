"""Spreading jobs over the CPUs that this process may use."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, tee
from typing import Any
lazy import multiprocessing
lazy from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

_WORTH_FORKING = 3  # jobs
_MAX_WORKERS = 8  # more would wait for the one process that writes the ledger
# Once it has freed a block this large, glibc keeps that much instead of paging it in again for every batch.
_KEEP_MEMORY = 16 * 1024 * 1024
_work: Callable[[Any], Any] | None = None  # in a worker: inherited through fork, with the model that it refers to


def spread[Job, Result](work: Callable[[Job], Result], jobs: Iterable[Job], *, ahead: int = 0) -> Iterator[Result]:
    """Like `map`, in order, and with few results waiting at any time, or with so many jobs taken `ahead`.

    The work must not use a ledger that is open. A worker has no workers of its own. If one dies, this process does the
    rest, so work must be safe to repeat.
    """
    jobs = iter(jobs)
    first = list(islice(jobs, 0 if ahead else _WORTH_FORKING))
    cpus = os.process_cpu_count() or 1
    if (not ahead and len(first) < _WORTH_FORKING) or cpus == 1 or _work:
        yield from map(work, chain(first, jobs))
        return

    workers = min(cpus, _MAX_WORKERS)
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start, (work, os.getpid()))
    to_hand_out, unfinished = tee(chain(first, jobs))
    try:
        for result in pool.map(_run, to_hand_out, buffersize=ahead or 4 * workers):
            next(unfinished)
            yield result
    except BrokenExecutor:
        yield from map(work, unfinished)
    finally:
        pool.shutdown(cancel_futures=True)


def is_worker() -> bool:
    return _work is not None


def _start(work: Callable[[Any], Any], parent: int) -> None:
    global _work
    _work = work
    bytes(_KEEP_MEMORY)
    end_with(parent)


def _run(job: object) -> Any:
    assert _work
    return _work(job)


def end_with(parent: int) -> None:
    """Make this process end when its parent does, however that ends."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    leave_signals_to_parent()
    threading.Thread(target=watch, daemon=True).start()


def leave_signals_to_parent() -> None:
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
