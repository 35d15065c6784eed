"""One mailbox's ledger, in its two parts: what hosts can share, and where this store's mail is."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import cached_property
from itertools import batched
from pathlib import Path

from spamwatch.errors import LedgerError
from spamwatch.ledger.folders import Folders
from spamwatch.ledger.history import History
from spamwatch.ledger.labels import Labels
from spamwatch.ledger.places import Places
from spamwatch.ledger.sqlite import schema
from spamwatch.ledger.sqlite.database import Database
from spamwatch.ledger.tables import Facts, Tables
from spamwatch.ledger.wishes import Wishes
from spamwatch.rules import examples
from spamwatch.rules.labels import Act, Entry, outranks
lazy from spamwatch.bag import Bag
lazy from spamwatch.bayes.novelty import repetitions
lazy from spamwatch.ledger.postgres.tables import SharedTables

FILE_NAME = "ledger.sqlite"
CARRIED = "before-database.sqlite"  # the ledger as it was when its labels went to the database


class Ledger:
    def __init__(
        self,
        folder: Path,
        *,
        writable: bool,
        patience: float = 30,
        shared: SharedTables | None = None,
        has_places: bool = True,
    ) -> None:
        """With `shared`, the file keeps only the places, and a mailbox that has none needs no file."""
        self._path, self._patience = folder / FILE_NAME, patience
        self._has_places = has_places
        self._has_file = has_places or not shared or self._path.exists()
        self._writes_file = writable and self._has_file
        try:
            self._shareable = self._choose(shared)
        except BaseException:
            self.close()
            raise
        self.labels, self.history = Labels(self._shareable), History(self._shareable)

    @cached_property
    def _file(self) -> Database:
        return Database(self._path, writable=self._writes_file, patience=self._patience)

    @cached_property
    def folders(self) -> Folders:
        return Folders(self._file)

    @cached_property
    def places(self) -> Places:
        return Places(self._file)

    @cached_property
    def wishes(self) -> Wishes:
        return Wishes(self._file)

    @cached_property
    def store_facts(self) -> Facts:
        return Facts(self._file, "store_facts")

    def _choose(self, shared: SharedTables | None) -> Tables:
        """Places without their labels would pass for mail that has been learnt, so the file names their database."""
        if shared and not self._has_file:
            return shared
        home = self.store_facts["database"]
        astray = f"{self._path}: its labels are in another database; set `database` to that one"
        if not shared:
            if home:
                raise LedgerError(astray)
            return self._file
        has_labels = bool(self._file.run("SELECT 1 FROM messages LIMIT 1"))
        if home:
            shared.home = home, astray
        elif has_labels and not self._writes_file:
            return self._file  # until a command that writes carries them over
        if self._writes_file and (has_labels or not home):
            self._carry_over(shared, has_labels=has_labels)
        return shared

    def _carry_over(self, shared: SharedTables, *, has_labels: bool) -> None:
        """The database commits first. After a kill in between, doing it again changes nothing."""
        identity = shared.postgres.identity()
        self._file.check()
        with self._file.transaction(durable=True), shared.transaction(durable=True):
            if has_labels and not self.store_facts["database"]:  # another process may have been quicker
                with closing(Database(self._path, writable=False, patience=self._patience)) as before:
                    before.copy_to(self._path.with_name(CARRIED))
            _copy(self._file, shared, outranks)
            for table in schema.SHAREABLE:
                self._file.run(f"DELETE FROM {table}")
            self.store_facts["database"] = identity
            if self._has_places:
                Facts(shared, "facts")["store"] = self.store_facts["identity"] or ""
        self._file.shrink()

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        """The shared part commits first. If the other is then lost, a move is seen again, and teaches the same."""
        has_both = self._has_file and self._shareable is not self._file
        local = self._file.transaction(durable=durable) if has_both else nullcontext()
        with local, self._shareable.transaction(durable=durable):
            yield

    def is_taken_over(self) -> bool:
        """Whether another host has since found the mailbox's mail in its own store."""
        return self.labels.facts["store"] not in (None, self.store_facts["identity"] or "")

    def check(self) -> None:
        if self._has_file:
            self._file.check()

    def was_replaced(self) -> bool:
        return self._has_file and self._file.was_replaced()

    def close(self) -> None:
        if "_file" in vars(self):
            self._file.close()

    def copy_to(self, path: Path) -> None:
        """The copy is whole, and needs no database."""
        self._file.copy_to(path)
        if self._shareable is not self._file:
            with closing(Database(path, writable=True, patience=0)) as copy, copy.transaction(durable=True):
                _copy(self._shareable, copy, outranks)
                Facts(copy, "store_facts")["database"] = None

    def trim(self, now: float) -> None:
        """Keep the ledger within its bounds."""
        for group, room in examples.pools(self.labels.sizes()):
            scores = repetitions(self._bags([entry.digest for entry, _ in group])) if room else [0.0] * len(group)
            self.labels.drop_tokens(examples.surplus(group, scores, room))
        self.history.trim(now)
        expired = set(self.labels.expired(now))
        if self._has_places:
            self.places.drop_long_absent(int(now * 1e9))
            expired -= {place.digest for place in self.places.holding(list(expired))}
        if expired and (self._has_places or self.labels.facts["store"] is None):  # a store knows what it still holds
            self.labels.remove(list(expired))
        if self._has_file:
            self._file.shrink()

    def _bags(self, digests: list[bytes]) -> Iterator[Bag]:
        for some in batched(digests, 500):
            tokens = self.labels.tokens(some)  # another process may have dropped one
            yield from (Bag.from_stored(*tokens.get(digest, (bytes(4), 1))) for digest in some)

    def clear(self, *, labels: bool = True, places: bool = True) -> None:
        with self.transaction(durable=True):
            for table in schema.SHAREABLE if labels else ():
                self._shareable.run(f"DELETE FROM {table} WHERE :mine")
            for rows in ("places", "folders", "wishes", "store_facts WHERE name != 'database'") if places else ():
                self._file.run(f"DELETE FROM {rows}")

    def absorb(self, older: Ledger, *, places: bool) -> None:
        """Take over what an older ledger of the same mail knows. It prevails, except over a correction or a mark."""
        with self.transaction(durable=True):
            home = self.store_facts["database"]
            _copy(older._shareable, self._shareable, lambda newer, _: newer.is_correction or newer.act is Act.MARKED)
            for table in schema.LOCAL if places else ():
                if rows := older._file.run(f"SELECT * FROM {table}"):
                    self._file.run_many(f"INSERT OR REPLACE INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows)
            self.store_facts["database"] = home


def _copy(source: Tables, target: Tables, stands: Callable[[Entry, Entry], bool]) -> None:
    """Add one's labels and history to the other's. `stands` says whether an entry there outlasts one that comes."""
    theirs, ours = Labels(source), Labels(target)
    entries, now = [entry for entry, _ in theirs.sizes(0)], target.now()
    for some in batched(entries, 500):
        digests = [entry.digest for entry in some]
        there, tokens = ours.of(digests), theirs.tokens(digests)
        by_tokenizer: dict[int, list[tuple[Entry, bytes]]] = {}
        for entry in some:
            if entry.digest not in there or not stands(there[entry.digest], entry):
                hashes, version = tokens.get(entry.digest, (b"", 0))
                by_tokenizer.setdefault(version, []).append((entry._replace(time=min(entry.time, now)), hashes))
        for version, written in by_tokenizer.items():
            ours.write(written, version)
    known = set(History(target).all())
    History(target).add([event for event in History(source).all() if event not in known])
    ours.add_sent(theirs.sent())
    if entries:
        ours.facts["tokenizer"] = None
        ours.note_change()
