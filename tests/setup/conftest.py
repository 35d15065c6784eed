import os
import pty
import select
import subprocess
from contextlib import closing, suppress

import pytest
from internet import Internet


@pytest.fixture
def internet(tmp_path):
    with closing(Internet(tmp_path)) as stand_ins:
        yield stand_ins


@pytest.fixture
def desk(new_home, tmp_path):
    """Makes homes on a machine whose service managers are the given scripts, and never the real ones."""
    homes = []

    def make(name="home", **scripts):
        homes.append(home := new_home(name))
        (tmp_path / "bin").mkdir(exist_ok=True)
        for program, script in scripts.items():
            (tmp_path / "bin" / program).write_text(f'#!/bin/sh\necho {program} "$@" >> {tmp_path}/calls\n{script}\n')
            (tmp_path / "bin" / program).chmod(0o755)
        home.env |= {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path / "config")}
        return home

    yield make
    for home in homes:
        subprocess.run([*home.command, "stop"], env=home.env, capture_output=True)


@pytest.fixture
def typed():
    """Runs a command at a terminal, types each answer at its prompt, and returns all that the screen showed."""

    def run(home, arguments, *answers, code=0):
        terminal, theirs = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        process = subprocess.Popen([*home.command, *arguments], env=home.env, start_new_session=True, **streams)
        os.close(theirs)
        screen, answered, waiting = b"", 0, list(answers)
        with suppress(OSError):
            while select.select([terminal], [], [], 60)[0] and (more := os.read(terminal, 9999)):
                screen += more
                if waiting and waiting[0][0].encode() in screen[answered:] and screen.endswith(b": "):
                    os.write(terminal, waiting.pop(0)[1].encode() + b"\n")
                    answered = len(screen)
        os.close(terminal)
        assert (process.wait(30), waiting) == (code, []), screen.decode()
        return screen.decode()

    return run
