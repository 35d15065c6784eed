"""The ledger's format. No query joins a shareable table to one of the store's own, so the two can be kept apart."""

FORMAT = 2
APPLICATION = 0x7370616D  # "spam"

SHAREABLE = {
    "facts": "CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID",
    # See `Entry`. `size` is the bytes of its tokens, or 0 once they are dropped.
    "messages": """CREATE TABLE messages (
        id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, label TEXT NOT NULL, origin TEXT NOT NULL,
        first_label TEXT NOT NULL, time REAL NOT NULL, sure INTEGER NOT NULL DEFAULT 0,
        marked INTEGER NOT NULL DEFAULT 0, tokenizer INTEGER NOT NULL, size INTEGER NOT NULL,
        prior TEXT NOT NULL DEFAULT 'verdict')""",
    "tokens": "CREATE TABLE tokens (id INTEGER PRIMARY KEY, hashes BLOB NOT NULL)",
    "sent": "CREATE TABLE sent (message_id INTEGER PRIMARY KEY)",  # hashes
    # See `Event`.
    "history": """CREATE TABLE history (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, kind TEXT NOT NULL, digest BLOB NOT NULL, name BLOB NOT NULL,
        label TEXT NOT NULL, score REAL, reason TEXT NOT NULL);
        CREATE INDEX corrections ON history (id) WHERE kind = 'correction'""",
}

LOCAL = {
    "store_facts": "CREATE TABLE store_facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID",
    # See `Folder`. `version` is the store's word for the contents that the places are known to match.
    "folders": """CREATE TABLE folders (
        name BLOB PRIMARY KEY, title BLOB NOT NULL, role TEXT NOT NULL, basis TEXT NOT NULL, since INTEGER NOT NULL,
        sampled INTEGER NOT NULL, present INTEGER NOT NULL, version TEXT NOT NULL DEFAULT '') WITHOUT ROWID""",
    # See `Place`.
    "places": """CREATE TABLE places (
        folder BLOB NOT NULL, key BLOB NOT NULL, name BLOB NOT NULL, state TEXT NOT NULL, via TEXT NOT NULL,
        size INTEGER NOT NULL, date INTEGER NOT NULL, inode INTEGER NOT NULL, since INTEGER NOT NULL,
        digest BLOB NOT NULL, route INTEGER NOT NULL, alias INTEGER NOT NULL, left_at INTEGER NOT NULL,
        target BLOB NOT NULL, cause TEXT NOT NULL, PRIMARY KEY (folder, key)) WITHOUT ROWID;
        CREATE INDEX places_by_digest ON places (digest, route, since);
        CREATE INDEX places_by_alias ON places (alias, route, since) WHERE alias != 0;
        CREATE INDEX places_by_state ON places (state, digest, size) WHERE state != 'present'""",
}

NEW = f"""
PRAGMA page_size = 2048;
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT};
BEGIN; {"; ".join((SHAREABLE | LOCAL).values())}; COMMIT;
PRAGMA journal_mode = WAL;
"""

NEW_MAILBOX, NEW_MODEL = "spamwatch_mailbox", "spamwatch_model"  # channels; a notification's text is the name

# The shareable tables, for every mailbox at once. A mailbox's id is a hash of its name, so no query need look it up.
_OWNER = "mailbox bigint NOT NULL REFERENCES mailboxes ON DELETE CASCADE"
_TABLES = f"""
CREATE TABLE format (version integer NOT NULL, identity uuid NOT NULL);
INSERT INTO format VALUES ({FORMAT}, gen_random_uuid());
CREATE TABLE mailboxes (id bigint PRIMARY KEY, name text NOT NULL, stale_since timestamptz);
CREATE INDEX ON mailboxes (stale_since) WHERE stale_since IS NOT NULL;
CREATE TABLE models ({_OWNER} PRIMARY KEY, mark text NOT NULL, data bytea NOT NULL);
CREATE TABLE facts ({_OWNER}, name text, value text, PRIMARY KEY (mailbox, name));
CREATE TABLE messages (
    {_OWNER}, id bigint GENERATED ALWAYS AS IDENTITY, time float8 NOT NULL, sure smallint NOT NULL,
    marked smallint NOT NULL, tokenizer integer NOT NULL, size integer NOT NULL, digest bytea, label text NOT NULL,
    origin text NOT NULL, first_label text NOT NULL, prior text NOT NULL, PRIMARY KEY (mailbox, digest));
CREATE TABLE tokens ({_OWNER}, id bigint, hashes bytea NOT NULL, PRIMARY KEY (mailbox, id));
ALTER TABLE tokens ALTER hashes SET STORAGE EXTERNAL;
CREATE TABLE sent ({_OWNER}, message_id bigint, PRIMARY KEY (mailbox, message_id));
CREATE TABLE history (
    {_OWNER}, id bigint GENERATED ALWAYS AS IDENTITY, time float8 NOT NULL, score float8, kind text NOT NULL,
    digest bytea NOT NULL, name bytea NOT NULL, label text NOT NULL, reason text NOT NULL, PRIMARY KEY (mailbox, id));
CREATE INDEX ON history (mailbox, id) WHERE kind = 'correction'
"""
# The clock is read under the lock, so times are in the order of the commits.
_LOCK = f"""
CREATE FUNCTION lock_mailbox(its_id bigint, its_name text) RETURNS float8 LANGUAGE plpgsql AS $$ BEGIN
    LOOP
        PERFORM FROM mailboxes WHERE id = its_id FOR NO KEY UPDATE;
        EXIT WHEN FOUND;
        INSERT INTO mailboxes VALUES (its_id, its_name) ON CONFLICT DO NOTHING;
        PERFORM pg_notify('{NEW_MAILBOX}', its_name);
    END LOOP;
    RETURN date_part('epoch', clock_timestamp());
END $$
"""
NEW_IN_POSTGRESQL = [*_TABLES.split(";"), _LOCK]
