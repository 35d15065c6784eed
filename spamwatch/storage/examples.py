"""Which of the ledger's messages the model learns from, and which give way to keep the ledger bounded."""

from typing import NamedTuple

from spamwatch.labels import HAM, MINIMUM, SPAM, Label
from spamwatch.storage.ledger import BY_USER, Ledger, Origin

MAX_EXAMPLES = 5000  # of each label
MAX_VERDICTS = 1200  # of each side
BYTES_PER_EXAMPLE = 4000  # on average, so that long mail cannot outgrow memory
_MAX_LABELS = 500_000  # remembered without their tokens
_KEEP_VERDICT = 30 * 86400  # once it has neither tokens nor a file
_SCARCE_HAM = 50


class Stored(NamedTuple):
    digest: bytes
    label: Label
    origin: str
    tokens: bytes


def _labelled(ledger: Ledger, label: Label) -> int:
    """How many messages the user has given this label, counted only as far as it matters."""
    statement = "SELECT count(*) FROM (SELECT 1 FROM messages WHERE label = ? AND origin IN (?,?,?) LIMIT ?)"
    return int(ledger.database.run(statement, [label, *BY_USER, _SCARCE_HAM])[0][0])


def _lives_on_provisional_ham(ledger: Ledger) -> bool:
    return _labelled(ledger, HAM) < MINIMUM[HAM] and _labelled(ledger, SPAM) > 0


def mark(ledger: Ledger) -> str:
    """A text that changes whenever the examples do, and is empty until there are any."""
    change = ledger.database.fact("change") or ""
    if _lives_on_provisional_ham(ledger):
        change += str(ledger.database.run("SELECT max(time) FROM messages WHERE label = 'ham'")[0][0])
    return change


def select(ledger: Ledger) -> list[Stored]:
    """The user's labels and, with care, some of our own verdicts.

    A model that feeds on its own verdicts decays. So a verdict counts only if the user has corrected something since,
    which shows that they look, and only if it was sure, or is ham while ham labels are scarce.
    """
    [(reviewed,)] = ledger.database.run("SELECT max(time) FROM messages WHERE origin = 'corrected'")
    statement = """
        SELECT digest, label, origin, time, hashes FROM messages JOIN tokens USING (id)
        WHERE origin IN (?,?,?)
           OR origin = 'verdict' AND (time <= ? AND (sure OR label = 'ham' AND ?) OR label = 'ham' AND ?)"""
    values = [*BY_USER, reviewed or 0, _labelled(ledger, HAM) < _SCARCE_HAM, _lives_on_provisional_ham(ledger)]
    rows = ledger.database.run(statement, values)
    # By digest, so that the model does not depend on the order of reading, but the user's deliberate acts by time.
    rows.sort(key=lambda row: (row[3] if row[2] in (Origin.SINGLED, Origin.CORRECTED) else 0, row[0]))
    return [Stored(digest, label, origin, tokens) for digest, label, origin, _, tokens in rows]


def trim(ledger: Ledger, now: float) -> None:
    """Drop the tokens of the oldest examples, corrections last. Digest and origin stay, or we would mistake them."""
    database = ledger.database
    surplus = database.run(
        """SELECT id FROM (
               SELECT id, origin, count(*) OVER newer AS rank, sum(size) OVER newer AS bytes,
                      iif(origin = 'verdict', ?, ?) AS room
               FROM messages WHERE size
               WINDOW newer AS (PARTITION BY label, origin = 'verdict', origin = 'forgotten'
                                ORDER BY origin = 'corrected' DESC, time DESC, id DESC))
           WHERE rank > room OR bytes > room * ? OR origin = 'forgotten'""",
        [MAX_VERDICTS, MAX_EXAMPLES, BYTES_PER_EXAMPLE],
    )
    _in_steps(ledger, surplus, "UPDATE messages SET size = 0 WHERE id = ?")
    unneeded = (
        "SELECT id FROM messages WHERE NOT size AND NOT EXISTS (SELECT 1 FROM places WHERE digest = messages.digest)"
    )
    surplus = database.run(f"{unneeded} AND origin = 'verdict' AND time < ?", [now - _KEEP_VERDICT])
    if database.run("SELECT count(*) FROM messages")[0][0] > _MAX_LABELS:
        surplus += database.run(f"{unneeded} AND origin = 'placed' ORDER BY time DESC LIMIT -1 OFFSET ?", [_MAX_LABELS])
    _in_steps(ledger, surplus, "DELETE FROM messages WHERE id = ?")
    ledger.places.drop_long_gone(int(now * 1e9))
    database.shrink()


def _in_steps(ledger: Ledger, ids: list[tuple[int]], statement: str) -> None:
    """Drop the tokens of these messages and run the statement on each, without keeping the daemon from the ledger."""
    ids.sort()
    for start in range(0, len(ids), 256):
        with ledger.transaction():
            ledger.database.run_many("DELETE FROM tokens WHERE id = ?", ids[start : start + 256])
            ledger.database.run_many(statement, ids[start : start + 256])
