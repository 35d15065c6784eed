"""Running a command in a process of its own, forked from one that has done the imports. That halves the tests' time.

Daemons, and commands under another Python setting, start the usual way.
"""

import multiprocessing
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

COMMAND = [sys.executable, "-m", "spamwatch"]

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["preloaded"])
_STREAMS = ("stdin", "stdout", "stderr")


def run(command, arguments, env, stdin):
    if command != COMMAND or env.get("PYTHONPATH") != os.environ.get("PYTHONPATH"):
        return subprocess.run([*command, *arguments], env=env, input=stdin, capture_output=True, timeout=90)
    with TemporaryDirectory() as folder:
        given, out, err = (Path(folder, name) for name in _STREAMS)
        given.write_bytes(stdin)
        process = _CONTEXT.Process(target=_main, args=(arguments, env, folder))
        process.start()
        process.join(90)
        process.kill()
        return subprocess.CompletedProcess(arguments, process.exitcode, out.read_bytes(), err.read_bytes())


def _main(arguments, env, folder):
    from spamwatch.__main__ import main

    for number, name in enumerate(_STREAMS):
        os.dup2(os.open(Path(folder, name), os.O_RDWR | os.O_CREAT), number)
        setattr(sys, name, open(number, "w" if number else "r", closefd=False))  # noqa: SIM115
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = arguments
    main()
