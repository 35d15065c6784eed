"""A real Dovecot that keeps mail in its own format and speaks TLS, a user's client, and a relay that can misbehave."""

import grp
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from dovecot import free_port
from imapclient import IMAPClient
from support import letter, require, wait_until

PASSWORD = "s3crét phrase"
EXTENSIONS = {"MOVE", "IDLE", "CONDSTORE", "SPECIAL-USE", "UIDPLUS", "ID", "NAMESPACE"}

_CONFIG = """\
base_dir = {path}/run
state_dir = {path}/run
log_path = {path}/dovecot.log
protocols = imap
listen = 127.0.0.1
ssl_cert = <{path}/cert.pem
ssl_key = <{path}/key.pem
default_internal_user = {user}
default_internal_group = {group}
default_login_user = {user}
first_valid_uid = 1
mail_location = mdbox:~/mdbox
mail_fsync = never
mail_max_userip_connections = 100
mailbox_idle_check_interval = 1 secs
auth_failure_delay = 0
auth_mechanisms = plain xoauth2
imap_capability = IMAP4rev1 LITERAL+ {extensions}
passdb {{
  driver = passwd-file
  args = {path}/passwords
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={path}/home/%n
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  service_count = 0
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
namespace inbox {{
  inbox = yes
  separator = /
  mailbox Roskaposti {{
    special_use = \\Junk
  }}
}}
"""


class ImapServer:
    def __init__(self, without=(), settings=""):
        program, openssl = require("dovecot", "openssl")
        self.path = path = Path(
            tempfile.mkdtemp(prefix="spamwatch-", dir="/dev/shm" if os.path.isdir("/dev/shm") else None)
        )
        path.chmod(0o755)
        account = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
        (path / "home").mkdir()
        os.chown(path / "home", account.pw_uid, account.pw_gid)
        self.certificate, self.port, self.tls_port = path / "cert.pem", free_port(), free_port()
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", path / "key.pem"]
        name = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(
            [openssl, "req", "-x509", *key, *name, "-out", self.certificate], check=True, capture_output=True
        )
        (path / "passwords").write_text("".join(f"user{n}@example.org:{{plain}}{PASSWORD}\n" for n in range(6000)))
        values = {"user": account.pw_name, "group": grp.getgrgid(account.pw_gid).gr_name, "path": path}
        values |= {"port": self.port, "tls_port": self.tls_port, "extensions": " ".join(EXTENSIONS - set(without))}
        (path / "dovecot.conf").write_text(_CONFIG.format(**values) + settings.replace("PATH", str(path)))
        (path / "dovecot.log").touch()
        self._process = subprocess.Popen([program, "-F", "-c", path / "dovecot.conf"])
        self._users = iter(range(6000))
        wait_until(self._is_listening, "for Dovecot")

    def _is_listening(self):
        assert self._process.poll() is None, self.log
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False

    @property
    def log(self):
        return (self.path / "dovecot.log").read_text()

    def change_password(self, name, password):
        path = self.path / "passwords"
        path.write_text(path.read_text().replace(f"{name}:{{plain}}{PASSWORD}", f"{name}:{{plain}}{password}"))
        time.sleep(1.1)  # Dovecot looks at the file once a second at most

    def new_user(self):
        return User(f"user{next(self._users)}@example.org", self.port)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait(30)
        shutil.rmtree(self.path, ignore_errors=True)


class User:
    """What a person's mail client does."""

    def __init__(self, name, port):
        self.name, self.client = name, IMAPClient("127.0.0.1", port, ssl=False, timeout=30)
        self.client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client.plain_login(name, PASSWORD)

    def fill(self, junk="Junk", each=25):
        self.client.create_folder(junk)
        for folder, kind in (("INBOX", "ham"), (junk, "spam")):
            for number in range(each):
                self.put(letter(kind, number), folder, ["\\Seen"])
        return self

    def put(self, raw, folder="INBOX", flags=(), date=None):
        self.client.append(folder, raw, flags, date)
        return raw

    def listing(self, folder, *items):
        """The answer for each UID, with the message as `raw`."""
        self.client.select_folder(folder)
        answers = self.client.fetch(self.client.search("ALL"), ["BODY.PEEK[]", "FLAGS", *items])
        return {uid: one | {"raw": one[b"BODY[]"].replace(b"\r\n", b"\n")} for uid, one in answers.items()}

    def contents(self, folder):
        return [one["raw"] for one in self.listing(folder).values() if b"\\Deleted" not in one[b"FLAGS"]]

    def uid(self, raw, folder):
        return next(uid for uid, one in self.listing(folder).items() if one["raw"] == raw)

    def copy(self, raw, source, target):
        self.client.copy(self.uid(raw, source), target)

    def delete(self, raw, folder):
        self.client.delete_messages(self.uid(raw, folder))
        self.client.expunge()

    def move(self, raw, source, target):
        self.copy(raw, source, target)
        self.delete(raw, source)


class Relay:
    """Passes connections on to a port on loopback. `on_data(to_server, data)` may return "cut" or "drop"."""

    def __init__(self, port, delay=0):
        self.on_data, self.bytes, self.connections = lambda to_server, data: None, 0, 0
        self._listener, self._delay = socket.create_server(("127.0.0.1", 0)), delay
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, args=[port], daemon=True).start()

    def _accept(self, port):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                self.connections += 1
                server = socket.create_connection(("127.0.0.1", port))
                for source, target in ((client, server), (server, client)):
                    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    queue = SimpleQueue()
                    threading.Thread(target=self._receive, args=[source, queue, source is client], daemon=True).start()
                    threading.Thread(target=self._send, args=[queue, target], daemon=True).start()

    def _receive(self, source, queue, to_server):
        with suppress(OSError):
            while (data := source.recv(1 << 20)) and (action := self.on_data(to_server, data)) != "cut":
                self.bytes += len(data)
                if action != "drop":
                    queue.put((time.monotonic() + self._delay, data))
        queue.put(None)

    def _send(self, queue, target):
        with suppress(OSError), target:
            for due, data in iter(queue.get, None):
                time.sleep(max(0, due - time.monotonic()))
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
