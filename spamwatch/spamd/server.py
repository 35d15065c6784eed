"""The spamd server's sockets. None of them ever blocks, so a slow client delays nobody."""

import grp
import os
import selectors
import socket
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from spamwatch.config.settings import Address
from spamwatch.errors import SpamwatchError
from spamwatch.log import log
from spamwatch.spamd.commands import Commands
from spamwatch.spamd.protocol import Receiver, RefusalError
from spamwatch.spamd.shortcut import is_same_user

MAX_CLIENTS = 512
MAX_SECONDS = 300.0  # for a request, which a filter may stream while the mail is still arriving
_REPLY_SECONDS = 30.0
MAX_BUFFERED = 512 * 1024 * 1024  # by all clients together
_SMALL = 1024 * 1024  # a request that large ones never crowd out
_PARTING_SECONDS = 2.0  # for a refused client to finish sending; closing at once would reset it before it reads


class _Client:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.receiver = Receiver()
        self.deadline = time.monotonic() + MAX_SECONDS
        self.unsent: memoryview | None = None  # None until there is a reply
        self.refused = False
        self.held = 0  # bytes of memory
        self.events = 0


class Server:
    def __init__(
        self, selector: selectors.BaseSelector, address: Address | str, group: str, commands: Commands
    ) -> None:
        """An address that is text is the abstract name for `filter`."""
        self.address, self.group, self.commands = address, group, commands
        self._selector = selector
        self._clients: set[_Client] = set()
        self._held = 0
        where = "{}:{}".format(*address) if isinstance(address, tuple) else address
        try:
            self._listener = _listen_on_path(address, group) if isinstance(address, Path) else _listen(address)
        except OSError as error:
            raise SpamwatchError(f"{where}: cannot serve spamd there: {error.strerror or error}") from None
        self._listener.setblocking(False)
        selector.register(self._listener, selectors.EVENT_READ, self._accept)
        if not isinstance(address, str):
            log(f"serving spamd on {where}")

    def close(self) -> None:
        for client in list(self._clients):
            self._drop(client)
        self._selector.unregister(self._listener)
        self._listener.close()
        if isinstance(self.address, Path):
            self.address.unlink(missing_ok=True)

    def expire(self) -> float:
        """Turn away clients that are out of time, and return the seconds until the next round."""
        now = time.monotonic()
        for client in [client for client in self._clients if client.deadline < now]:
            if client.unsent is None:
                self._refuse(client, RefusalError("EX_TIMEOUT", f"no whole request within {MAX_SECONDS:.0f} seconds"))
            else:
                self._drop(client)
        return 1.0

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:
            return
        if isinstance(self.address, str) and not is_same_user(connection):
            connection.close()
            return
        connection.setblocking(False)
        client = _Client(connection)
        self._clients.add(client)
        if len(self._clients) <= MAX_CLIENTS:
            self._receive(client)
            return
        self._refuse(client, RefusalError("EX_TEMPFAIL", "too many connections"))
        if len(self._clients) > 2 * MAX_CLIENTS:
            self._drop(client)

    def _receive(self, client: _Client) -> None:
        try:
            data = client.connection.recv(1 << 16 if client.held < 1 << 16 else 1 << 20)
        except BlockingIOError:
            self._wait(client, selectors.EVENT_READ)
            return
        except OSError:
            self._drop(client)
            return
        if client.refused:
            if not data:
                self._drop(client)
            return
        try:
            self._claim(client, client.held + len(data))
            if request := client.receiver.feed(data):
                self._claim(client, len(request.message))  # which may have been compressed, and may go back whole
                self.commands.answer(request, partial(self._reply, client))
            else:
                self._wait(client, selectors.EVENT_READ)
        except RefusalError as refusal:
            if client.unsent is None:
                self._refuse(client, refusal)

    def _refuse(self, client: _Client, refusal: RefusalError) -> None:
        client.refused = True
        self._reply(client, refusal.reply)

    def _reply(self, client: _Client, data: bytes) -> None:
        client.receiver = Receiver()
        client.unsent = memoryview(data)
        client.deadline = time.monotonic() + (_PARTING_SECONDS if client.refused else _REPLY_SECONDS)
        self._hold(client, len(data))
        self._send(client)

    def _send(self, client: _Client) -> None:
        assert client.unsent is not None
        try:
            with suppress(BlockingIOError):
                client.unsent = client.unsent[client.connection.send(client.unsent) :]
            if client.unsent:
                self._wait(client, selectors.EVENT_WRITE)
                return
            if client.refused:
                client.connection.shutdown(socket.SHUT_WR)
                self._wait(client, selectors.EVENT_READ)
                return
        except OSError:
            pass
        self._drop(client)

    def _claim(self, client: _Client, size: int) -> None:
        self._hold(client, size)
        if self._held > MAX_BUFFERED and size > _SMALL:
            raise RefusalError("EX_TEMPFAIL", "too much mail at once")

    def _hold(self, client: _Client, size: int) -> None:
        self._held += size - client.held
        client.held = size

    def _wait(self, client: _Client, events: int) -> None:
        if events != client.events:
            handler = partial(self._receive if events == selectors.EVENT_READ else self._send, client)
            (self._selector.modify if client.events else self._selector.register)(client.connection, events, handler)
            client.events = events

    def _drop(self, client: _Client) -> None:
        if client.events:
            self._selector.unregister(client.connection)
        client.events = 0
        client.connection.close()
        self._hold(client, 0)
        self._clients.discard(client)


def _listen(address: tuple[str, int] | str) -> socket.socket:
    family = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    return socket.create_server(address, family=family, backlog=1024)


def _listen_on_path(path: Path, group: str) -> socket.socket:
    try:
        group_id = (int(group) if group.isdecimal() else grp.getgrnam(group).gr_gid) if group else None
    except KeyError:
        raise OSError(f"spamd_group {group} does not exist") from None
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe, suppress(BlockingIOError):
            try:
                probe.connect(str(path))
            except ConnectionRefusedError:  # left by a crash
                path.unlink()
    listener = socket.socket(socket.AF_UNIX)
    mask = os.umask(0o177)
    try:
        listener.bind(str(path))
        if group_id is not None:
            os.chown(path, -1, group_id)
            path.chmod(0o660)
        listener.listen(1024)
    except OSError:
        listener.close()
        raise
    finally:
        os.umask(mask)
    return listener
