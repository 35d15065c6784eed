"""A proxy in front of an IMAP server that misbehaves at seeded random, in ways that providers are reported to."""

import random
import re
import socket
import threading
from collections import Counter
from contextlib import suppress

_NOISE = [
    b"* OK [ALERT] Still here\r\n",
    b"* NO [UNAVAILABLE] One of our servers is slow\r\n",
    b"* FLAGS (\\Answered \\Flagged \\Deleted \\Seen \\Draft 2026 UID $Junk)\r\n",
    b"* 0 RECENT\r\n",
    b'* STATUS "Elsewhere" (MESSAGES 0 UIDNEXT 1 UIDVALIDITY 1)\r\n',
]
_LITERAL = re.compile(rb"\{(\d+)\}\r\n\Z")


class Fickle:
    """While `rate` is above 0, that share of the commands meets a fault. `on_command(line)` may name one."""

    FAULTS = ("refuse", "throttle", "cut before", "cut after", "cut within", "say nothing", "lie", "noise", "split")

    def __init__(self, port, seed=0):
        self.rate, self.faults, self.commands, self.bytes = 0, Counter(), [], 0
        self.on_command = lambda line: None
        self.chance = random.Random(seed)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, args=[port], daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self, port):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                threading.Thread(target=self._serve, args=[client, port], daemon=True).start()

    def _serve(self, client, port):
        with suppress(OSError, EOFError), client, socket.create_connection(("127.0.0.1", port)) as server:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with client.makefile("rb") as commands, server.makefile("rb") as answers:
                client.sendall(answers.readline())
                tag = b""
                for line in commands:
                    is_command = b" " in line and not line.startswith(b"DONE")
                    tag = line.split()[0] if is_command else tag
                    fault = self._fault_for(line) if is_command else None
                    self._pass_on(line, tag, fault, client, server, answers)

    def _fault_for(self, line):
        self.commands.append(line.partition(b" ")[2].strip())
        fault = self.on_command(line) or (self.chance.random() < self.rate and self.chance.choice(self.FAULTS))
        if fault in ("say nothing", "lie") and not re.search(rb" (UID |LIST|STATUS|SELECT|EXAMINE)", line):
            return None
        if fault == "refuse" and b" AUTHENTICATE" in line:
            return "throttle"
        self.faults[fault] += 1
        return fault

    def _pass_on(self, line, tag, fault, client, server, answers):
        instead = {
            "refuse": b"NO [UNAVAILABLE] Try later",
            "throttle": b"BAD Request is throttled. Suggested Backoff Time: 1 milliseconds",
            "lie": b"OK Done",  # though nothing was
        }.get(fault, fault if isinstance(fault, bytes) else None)
        if fault == "cut before":
            raise EOFError
        if instead:
            client.sendall(b"%s %s\r\n" % (tag, instead))
            return
        server.sendall(line)
        *untagged, last = self._answer(answers, tag)
        if fault == "noise":
            untagged.insert(self.chance.randint(0, len(untagged)), self.chance.choice(_NOISE))
        answer = b"".join(() if fault == "say nothing" else untagged) + last
        self.bytes += len(answer)
        place = self.chance.randrange(len(answer)) if fault in ("cut within", "split") else 0
        client.sendall(answer[:place])
        if fault in ("cut after", "cut within"):
            raise EOFError
        client.sendall(answer[place:])

    def _answer(self, answers, tag):
        """Its lines, each with its literals."""
        while True:
            whole = line = answers.readline()
            while literal := _LITERAL.search(line):
                whole += answers.read(int(literal[1])) + (line := answers.readline())
            if not whole:
                raise EOFError
            yield whole
            if whole.startswith((tag + b" ", b"+")):
                return
