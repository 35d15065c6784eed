"""Spreading jobs over the CPUs that this process may use."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any
lazy import multiprocessing
lazy from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

from spamwatch.errors import SpamwatchError

_WORTH_FORKING = 3  # jobs
_MAX_WORKERS = 8  # more would wait for the one process that writes the ledger
# Once it has freed a block this large, glibc keeps that much instead of paging it in again for every batch.
_KEEP_MEMORY = 16 * 1024 * 1024
_work: Callable[[Any], Any] | None = None  # in a worker: inherited through fork, with the model that it refers to


def spread[Job, Result](work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """Like `map`, in order, and with few results waiting at any time. The work must not use a ledger that is open.

    A worker has no workers of its own.
    """
    jobs = iter(jobs)
    first = list(islice(jobs, _WORTH_FORKING))
    cpus = os.process_cpu_count() or 1
    if len(first) < _WORTH_FORKING or cpus == 1 or _work:
        yield from map(work, chain(first, jobs))
        return

    workers = min(cpus, _MAX_WORKERS)
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start, (work, os.getpid()))
    try:
        yield from pool.map(_run, chain(first, jobs), buffersize=4 * workers)
    except BrokenExecutor:
        raise SpamwatchError("a worker process was killed; run the command again") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start(work: Callable[[Any], Any], parent: int) -> None:
    global _work
    _work = work
    bytes(_KEEP_MEMORY)
    end_with(parent)


def _run(job: object) -> Any:
    assert _work
    return _work(job)


def end_with(parent: int) -> None:
    """Make this process end when its parent does, however that ends, and leave Ctrl-C to the parent."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()
