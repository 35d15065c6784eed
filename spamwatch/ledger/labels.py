"""What is known of each message: its label, who gave it, and its token hashes. Never its text."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from spamwatch.errors import UnknownIdError
from spamwatch.labels import HAM, LABELS, SPAM
from spamwatch.ledger.tables import Facts, Tables
from spamwatch.mail import TOKENIZER
from spamwatch.mail.identity import Identity, is_id
from spamwatch.rules import examples
from spamwatch.rules.correspondents import Dealings, own_mark
from spamwatch.rules.labels import BY_USER, Act, Entry

_KEEP_VERDICT = 30 * 86400  # once it has neither tokens nor a place
_MAX_LABELS = 500_000  # remembered without their tokens
_COLUMNS = ", ".join(Entry._fields)
_ACTS = {act.value: act for act in Act}
_IS_LABEL = f"act IN ({', '.join(f"'{act}'" for act in BY_USER)})"
_TRAINS = f"({_IS_LABEL} OR act = 'filtered')"
_IS_CORRECTION = f"label != first_label AND {_IS_LABEL}"
_DEALINGS = f"""SELECT sender,
    max(CASE WHEN label = 'ham' AND {_IS_CORRECTION} AND act != 'guessed' THEN time ELSE 0 END),
    max(CASE WHEN label = 'spam' AND {_IS_LABEL} AND act != 'found' THEN time ELSE 0 END),
    count(CASE WHEN label = 'ham' AND read_on > 0 AND 'found' IN (act, prior) AND {_IS_LABEL} THEN 1 END),
    count(DISTINCT CASE WHEN label = 'ham' AND read_on > 0 AND (act = 'verdict' OR {_IS_LABEL}) THEN read_on END),
    coalesce(PASSES, 0) > 0
    FROM messages WHERE :mine AND sender != 0 AND sender IN ({{}}) GROUP BY sender"""
_DROP_TOKENS = "DELETE FROM tokens WHERE :mine AND id = (SELECT id FROM messages WHERE :mine AND digest = ?)"


def _entry(row: Sequence[Any]) -> Entry:
    digest, label, act, first_label, time, sure, marked, prior, unsure, sender, authenticated, *numbers = row
    return Entry(
        digest, label, _ACTS[act], first_label, time, bool(sure), bool(marked), _ACTS[prior], bool(unsure),
        sender, bool(authenticated), *numbers[:3],
    )  # fmt: skip


def _row(entry: Entry) -> tuple[object, ...]:
    """With plain values, which SQLite binds several times as fast."""
    digest, label, act, first_label, time, sure, marked, prior, unsure, sender, authenticated, *numbers = entry
    flags = int(sure), int(marked), str(prior), int(unsure)
    return digest, label, str(act), first_label, time, *flags, sender, int(authenticated), *numbers


class Labels:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self.now = tables.now
        self.facts = Facts(tables, "facts")

    def of(self, digests: Sequence[bytes]) -> dict[bytes, Entry]:
        rows = self._tables.run_for(f"SELECT {_COLUMNS} FROM messages WHERE :mine AND digest IN ({{}})", digests)
        return {row[0]: _entry(row) for row in rows}

    def known_as(self, identities: Sequence[Identity]) -> list[Identity]:
        """A long message that an earlier format knew keeps the digest that it had there."""
        known = self.of([identity.former_digest for identity in identities if identity.former_digest])
        return [one._replace(digest=one.former_digest) if one.former_digest in known else one for one in identities]

    def with_id(self, text: str) -> bytes | None:
        """The digest that an ID is the start of, or None if the text is no ID."""
        if not is_id(text):
            return None
        start, statement = bytes.fromhex(text), "SELECT digest FROM messages WHERE :mine AND digest BETWEEN ? AND ?"
        if len(rows := self._tables.run(statement, [start, start + b"\xff" * 16])) != 1:
            have = "several messages have" if rows else "no message has"
            raise UnknownIdError(f"{text}: {have} this ID; see `spamwatch history`")
        return bytes(rows[0][0])

    def write(self, entries: Sequence[tuple[Entry, bytes]], tokenizer: int = TOKENIZER) -> None:
        """Add or replace entries, each with its tokens, which may be empty."""
        rows = [(*_row(entry), tokenizer, len(tokens)) for entry, tokens in entries]
        self._tables.insert("messages", (*Entry._fields, "tokenizer", "size"), rows, keyed=True)
        self._tables.run_many(
            """INSERT INTO tokens (:mailbox, id, hashes) SELECT :mailbox, id, ? FROM messages WHERE :mine AND digest = ?
               ON CONFLICT (:mailbox, id) DO UPDATE SET hashes = excluded.hashes""",
            [(tokens, entry.digest) for entry, tokens in entries if tokens],
        )
        self._tables.run_many(_DROP_TOKENS, [(entry.digest,) for entry, tokens in entries if not tokens])

    def update(self, entries: Iterable[Entry]) -> None:
        """Replace entries, and keep their tokens."""
        changes = ", ".join(f"{column} = ?" for column in Entry._fields)
        self._tables.run_many(
            f"UPDATE messages SET {changes} WHERE :mine AND digest = ?", [(*_row(e), e.digest) for e in entries]
        )

    def note_change(self) -> None:
        """Record that the model is out of date."""
        self.facts["change"] = os.urandom(8).hex()
        self._tables.announce_change()

    def mark(self) -> str:
        """A text that changes whenever the examples do, and is empty until there are any."""
        change: str = self.facts["change"] or ""
        if change and examples.lives_on_verdicts(self._labelled()):
            change += str(self._tables.run("SELECT max(time) FROM messages WHERE :mine AND label = 'ham'")[0][0])
        return change

    def habits(self) -> examples.Habits:
        [(last,)] = self._tables.run(f"SELECT max(time) FROM messages WHERE :mine AND {_IS_CORRECTION}")
        return examples.Habits(self._labelled(), last or 0)

    def _labelled(self) -> dict[str, int]:
        statement = (
            f"SELECT count(*) FROM (SELECT 1 FROM messages WHERE :mine AND label = ? AND {_TRAINS} LIMIT ?) AS n"
        )
        return {label: self._tables.run(statement, [label, examples.SCARCE_HAM])[0][0] for label in LABELS}

    def count(self) -> int:
        return int(self._tables.run("SELECT count(*) FROM messages WHERE :mine")[0][0])

    def totals(self) -> dict[str, int]:
        """How many messages the user has labelled ham and spam, and how many of those were corrections."""
        statement = f"SELECT label, first_label, count(*) FROM messages WHERE :mine AND {_IS_LABEL} GROUP BY 1, 2"
        totals = {HAM: 0, SPAM: 0, "corrections": 0}
        for label, first_label, count in self._tables.run(statement):
            totals[label] += count
            totals["corrections"] += count * (label != first_label)
        return totals

    def count_filtered(self) -> int:
        return int(self._tables.run("SELECT count(*) FROM messages WHERE :mine AND act = 'filtered'")[0][0])

    def passed(self, since: float = 0) -> list[Entry]:
        """The mail that we have let through since then, that has no label, and that could still be an example."""
        condition = "act = 'verdict' AND label = 'ham' AND size > 0 AND time >= ?"
        return list(
            map(_entry, self._tables.run(f"SELECT {_COLUMNS} FROM messages WHERE :mine AND {condition}", [since]))
        )

    def sizes(self, least: int = 1) -> list[tuple[Entry, int]]:
        """Each entry that has at least so many bytes of tokens, and that number."""
        rows = self._tables.run(f"SELECT {_COLUMNS}, size FROM messages WHERE :mine AND size >= ? ORDER BY id", [least])
        return [(_entry(row), row[-1]) for row in rows]

    def tokens(self, digests: Sequence[bytes]) -> dict[bytes, tuple[bytes, int]]:
        """The tokens that are kept of these messages, and the version of the tokenizer that made them."""
        statement = "SELECT digest, hashes, tokenizer FROM messages NATURAL JOIN tokens WHERE :mine AND digest IN ({})"
        return {digest: (hashes, version) for digest, hashes, version in self._tables.run_for(statement, digests)}

    def with_old_tokens(self) -> list[bytes]:
        statement = "SELECT digest FROM messages WHERE :mine AND size > 0 AND tokenizer != ?"
        return [digest for (digest,) in self._tables.run(statement, [TOKENIZER])]

    def drop_tokens(self, digests: Sequence[bytes]) -> None:
        """Digest and act stay, or we would mistake the messages."""
        self._tables.run_in_steps(
            list(zip(digests)), _DROP_TOKENS, "UPDATE messages SET size = 0 WHERE :mine AND digest = ?"
        )

    def expired(self, now: float) -> list[bytes]:
        """The messages that need not be remembered, unless a folder still holds them."""
        spent = "SELECT digest FROM messages WHERE :mine AND size = 0"
        rows = self._tables.run(f"{spent} AND act IN ('verdict', 'filtered') AND time < ?", [now - _KEEP_VERDICT])
        if (excess := self.count() - _MAX_LABELS) > 0:
            rows += self._tables.run(f"{spent} AND act IN ('found', 'bulk') ORDER BY time LIMIT ?", [excess])
        return [digest for (digest,) in rows]

    def remove(self, digests: Sequence[bytes]) -> None:
        self._tables.run_in_steps(list(zip(digests)), "DELETE FROM messages WHERE :mine AND digest = ? AND size = 0")

    def add_sent(self, marks: Mapping[int, float]) -> None:
        """Each with the time of its message. The latest is kept."""
        known = self.sent_among(list(marks))
        later = [(mark, time) for mark, time in marks.items() if time >= known.get(mark, 0)]
        self._tables.insert("sent", ["mark", "time"], later, keyed=True)

    def sent(self) -> dict[int, float]:
        return dict(self._tables.run("SELECT mark, time FROM sent WHERE :mine"))

    def sent_among(self, marks: Sequence[int]) -> dict[int, float]:
        return dict(self._tables.run_for("SELECT mark, time FROM sent WHERE :mine AND mark IN ({})", marks))

    def dealings(self, senders: Iterable[int], servers: Sequence[int]) -> dict[int, Dealings]:
        senders = list(set(senders) - {0})
        sent = self.sent_among([*senders, *map(own_mark, senders)])
        passes = "min(CASE WHEN label = 'ham' THEN authenticated END)"  # with no server to believe, all must say so
        if servers:
            listed = ", ".join(f"{server:d}" for server in servers)
            passes = f"max(CASE WHEN label = 'ham' AND server IN ({listed}) THEN authenticated END)"
        statement = _DEALINGS.replace("PASSES", passes)
        rows = {sender: row for sender, *row in self._tables.run_for(statement, senders)}
        return {s: Dealings(own_mark(s) in sent, sent.get(s, 0), *rows.get(s, ())) for s in senders}
