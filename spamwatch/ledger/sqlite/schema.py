"""The ledger's format. No query joins a shareable table to one of the store's own, so the two can be kept apart."""

from spamwatch.ledger.tables import FORMAT

APPLICATION = 0x7370616D  # "spam"

SHAREABLE = {
    "facts": "CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID",
    # See `Entry`. `size` is the bytes of its tokens, or 0 once they are dropped.
    "messages": """CREATE TABLE messages (
        id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, label TEXT NOT NULL, act TEXT NOT NULL,
        first_label TEXT NOT NULL, time REAL NOT NULL, sure INTEGER NOT NULL DEFAULT 0,
        marked INTEGER NOT NULL DEFAULT 0, tokenizer INTEGER NOT NULL, size INTEGER NOT NULL,
        prior TEXT NOT NULL DEFAULT 'verdict', unsure INTEGER NOT NULL DEFAULT 0, sender INTEGER NOT NULL DEFAULT 0,
        authenticated INTEGER NOT NULL DEFAULT 0, read_on INTEGER NOT NULL DEFAULT 0,
        server INTEGER NOT NULL DEFAULT 0, name INTEGER NOT NULL DEFAULT 0);
        CREATE INDEX messages_by_sender ON messages (sender) WHERE sender != 0""",
    "tokens": "CREATE TABLE tokens (id INTEGER PRIMARY KEY, hashes BLOB NOT NULL)",
    # See `marks_of_sent`.
    "sent": "CREATE TABLE sent (mark INTEGER PRIMARY KEY, time REAL NOT NULL DEFAULT 0)",
    # See `Event`.
    "history": """CREATE TABLE history (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, kind TEXT NOT NULL, digest BLOB NOT NULL, name BLOB NOT NULL,
        label TEXT NOT NULL, score REAL, reason TEXT NOT NULL);
        CREATE INDEX corrections ON history (id) WHERE kind = 'correction'""",
}

LOCAL = {
    "store_facts": "CREATE TABLE store_facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID",
    # See `Folder`. `version` is the store's word for the contents that the places are known to match, and
    # `horizon` its word for where the mail that was there at set-up ends.
    "folders": """CREATE TABLE folders (
        name BLOB PRIMARY KEY, title BLOB NOT NULL, role TEXT NOT NULL, basis TEXT NOT NULL, since INTEGER NOT NULL,
        sampled INTEGER NOT NULL, present INTEGER NOT NULL, version TEXT NOT NULL DEFAULT '',
        horizon TEXT NOT NULL DEFAULT '') WITHOUT ROWID""",
    # See `Place`.
    "places": """CREATE TABLE places (
        folder BLOB NOT NULL, key BLOB NOT NULL, name BLOB NOT NULL, state TEXT NOT NULL, via TEXT NOT NULL,
        size INTEGER NOT NULL, date INTEGER NOT NULL, inode INTEGER NOT NULL, since INTEGER NOT NULL,
        digest BLOB NOT NULL, route INTEGER NOT NULL, alias INTEGER NOT NULL, left_at INTEGER NOT NULL,
        target BLOB NOT NULL, cause TEXT NOT NULL, PRIMARY KEY (folder, key)) WITHOUT ROWID;
        CREATE INDEX places_by_digest ON places (digest, route, since);
        CREATE INDEX places_by_alias ON places (alias, route, since) WHERE alias != 0;
        CREATE INDEX places_by_state ON places (state, digest, size) WHERE state != 'present'""",
    # See `Wish`.
    "wishes": """CREATE TABLE wishes (
        digest BLOB PRIMARY KEY, label TEXT NOT NULL, time REAL NOT NULL, name BLOB NOT NULL, tokens BLOB NOT NULL,
        cause TEXT NOT NULL) WITHOUT ROWID""",
}

NEW = f"""
PRAGMA page_size = 2048;
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT};
BEGIN; {"; ".join((SHAREABLE | LOCAL).values())}; COMMIT;
PRAGMA journal_mode = WAL;
"""
