"""A mailbox of each kind as its user sees it in the state machine. Folders are inbox, good, junk, trash and others."""

import os
import shutil
from itertools import count

from imap_server import PASSWORD
from support import deliver, mail_in, make_maildir

_serial = count()


class OnDisk:
    def __init__(self, root):
        self.root, self.backup = root / "mail", root / "backup"

    def close(self):
        pass

    def contents(self, folder):
        return [path.read_bytes() for path in mail_in(self.path(folder)) if path.is_file()]

    def _find(self, raw, folder):
        return next(path for path in mail_in(self.path(folder)) if path.is_file() and path.read_bytes() == raw)

    def delete(self, raw, folder):
        self._find(raw, folder).unlink()

    def rewrite_all(self):
        """As a restore with `cp -r` does: every name stays, and no inode or time."""
        shutil.copytree(self.root, copy := self.root.with_name("copy"), copy_function=shutil.copyfile)
        shutil.rmtree(self.root)
        copy.rename(self.root)

    def back_up(self, folder):
        shutil.rmtree(self.backup, ignore_errors=True)
        shutil.copytree(self.path(folder), self.backup)

    def restore(self, raw, folder):
        [saved, *_] = (path for path in mail_in(self.backup) if path.is_file() and path.read_bytes() == raw)
        if not (target := self.path(folder) / saved.relative_to(self.backup)).exists():
            shutil.copy2(saved, target)
            return True
        return False


class Plain(OnDisk):
    keeps_ham_in, targets = "good", ("good", "junk")
    settings = "inbox: mail/inbox\nham: mail/good\nspam: mail/junk\n"

    def path(self, folder):
        (self.root / folder).mkdir(parents=True, exist_ok=True)
        return self.root / folder

    def put(self, raw, folder, read=False):
        (self.path(folder) / f"{next(_serial)}.eml").write_bytes(raw)

    def copy(self, raw, source, target, read):
        shutil.copyfile(self._find(raw, source), self.path(target) / f"{next(_serial)}.eml")

    def move(self, raw, source, target, read):
        path = self._find(raw, source)
        taken = (self.path(target) / path.name).exists()
        path.rename(self.path(target) / (f"{next(_serial)}.eml" if taken else path.name))

    def resync(self):
        for path in list(self.root.rglob("*.eml")):
            path.rename(path.with_name(f"{next(_serial)}.eml"))

    def rename_junk(self, name):
        self.path("junk").rename(aside := self.root / "aside")
        aside.rename(self.path("junk") / name)


class Maildir(OnDisk):
    keeps_ham_in, targets = "inbox", ("inbox", "good", "junk", "trash", "Roskakori")
    settings = "maildir: mail\n"

    def path(self, folder):
        name = {"inbox": "", "good": ".Archive"}.get(folder, f".{folder.title()}")
        return self.root / name if (self.root / name / "cur").exists() else make_maildir(self.root / name)

    def put(self, raw, folder, read=False):
        path = deliver(self.path(folder), raw, *(("cur", ":2,S") if read else ()))
        self._age([path] if folder == "junk" else [])

    def _age(self, paths):
        """No person acts within the second of a delivery. A Sieve script that keeps two copies does."""
        for path in paths:
            os.utime(path, (path.stat().st_mtime - 2,) * 2)

    def rewrite_all(self):
        super().rewrite_all()
        self._age(mail_in(self.path("junk")))

    def _name(self, stem, read):
        return f"cur/{stem}:2,S" if read else f"new/{stem}"

    def copy(self, raw, source, target, read):
        os.link(self._find(raw, source), self.path(target) / self._name(f"{next(_serial)}.host", read))

    def move(self, raw, source, target, read):
        path = self._find(raw, source)
        stem = path.name.partition(":")[0]
        if any(other.name.partition(":")[0] == stem for other in mail_in(self.path(target))):
            stem = f"{next(_serial)}.host"
        path.rename(self.path(target) / self._name(stem, read))

    def resync(self):
        for path in [path for path in self.root.rglob("*") if path.parent.name in ("cur", "new")]:
            flags = path.name.partition(":2,")[2]
            (path.parent.with_name("cur") / f"{next(_serial)}.again,U=1:2,{flags}").write_bytes(path.read_bytes())
            path.unlink()
        self._age(mail_in(self.path("junk")))

    def rename_junk(self, name):
        self.path("junk").rename(self.root / f".{name.title()}")


class Imap:
    keeps_ham_in, targets = "inbox", ("inbox", "good", "junk", "trash", "Roskakori")

    def __init__(self, server, root, port=None):
        self._user, self._made, self._backup = server.new_user(), {"INBOX"}, {}
        self._client = self._user.client
        url = f"imap://{self._user.name}@127.0.0.1:{port or server.port}"
        self.settings = f"imap: {url}\npassword_command: echo {PASSWORD}\n"

    def close(self):
        self._client.logout()

    def path(self, folder):
        name = {"inbox": "INBOX", "good": "Archive"}.get(folder, folder.title())
        if name not in self._made:
            self._made.add(name)
            self._client.create_folder(name)
        return name

    def contents(self, folder):
        return self._user.contents(self.path(folder))

    def put(self, raw, folder, read=False):
        self._user.put(raw, self.path(folder), ["\\Seen"] * read)

    def delete(self, raw, folder):
        self._user.delete(raw, self.path(folder))

    def copy(self, raw, source, target, read):
        target, uid = self.path(target), self._user.uid(raw, self.path(source))
        self._client.set_flags(uid, ["\\Seen"] * read)
        self._client.copy(uid, target)

    def move(self, raw, source, target, read):
        self.copy(raw, source, target, read)
        self.delete(raw, source)

    def resync(self):
        """Every message gets a new UID, as when a server rebuilds its indexes."""
        for name in self._made:
            if uids := list(self._user.listing(name)):
                self._client.copy(uids, name)
                self._client.delete_messages(uids)
                self._client.expunge()

    def rewrite_all(self):
        """Every folder but the inbox gets a new UIDVALIDITY."""
        for name in self._made - {"INBOX"}:
            self._client.create_folder("copy")
            if uids := list(self._user.listing(name)):
                self._client.copy(uids, "copy")
            self._client.select_folder("INBOX")
            self._client.delete_folder(name)
            self._client.rename_folder("copy", name)

    def rename_junk(self, name):
        self._client.select_folder("INBOX")
        self._client.rename_folder("Junk", name)
        self._made ^= {"Junk", name}

    def back_up(self, folder):
        self._backup = {one["raw"]: one for one in self._user.listing(self.path(folder), "INTERNALDATE").values()}

    def restore(self, raw, folder):
        self._user.put(raw, self.path(folder), date=self._backup[raw][b"INTERNALDATE"])
        return True
