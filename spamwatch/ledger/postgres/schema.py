"""The database's tables, and the steps from each released format to the next."""

from spamwatch.ledger.tables import FORMAT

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
    act text NOT NULL, first_label text NOT NULL, prior text NOT NULL, unsure smallint NOT NULL DEFAULT 0,
    sender bigint NOT NULL DEFAULT 0, authenticated smallint NOT NULL DEFAULT 0, read_on integer NOT NULL DEFAULT 0,
    server bigint NOT NULL DEFAULT 0, name bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (mailbox, digest));
CREATE INDEX ON messages (mailbox, sender) WHERE sender != 0;
CREATE TABLE tokens ({_OWNER}, id bigint, hashes bytea NOT NULL, PRIMARY KEY (mailbox, id));
ALTER TABLE tokens ALTER hashes SET STORAGE EXTERNAL;
CREATE TABLE sent ({_OWNER}, mark bigint, time float8 NOT NULL DEFAULT 0, PRIMARY KEY (mailbox, mark));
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
NEW = [*_TABLES.split(";"), _LOCK]

# Each step spells out what it makes, since the tables above will have moved on.
_FROM_2 = """
ALTER TABLE messages RENAME origin TO act;
ALTER TABLE messages ADD unsure smallint NOT NULL DEFAULT 0, ADD sender bigint NOT NULL DEFAULT 0,
    ADD authenticated smallint NOT NULL DEFAULT 0, ADD read_on integer NOT NULL DEFAULT 0,
    ADD server bigint NOT NULL DEFAULT 0, ADD name bigint NOT NULL DEFAULT 0;
UPDATE messages SET act = CASE act WHEN 'placed' THEN 'bulk' WHEN 'corrected' THEN 'moved' ELSE act END,
    prior = CASE prior WHEN 'placed' THEN 'bulk' WHEN 'corrected' THEN 'moved' ELSE prior END,
    unsure = (act = 'verdict' AND label = 'ham' AND sure = 0)::integer;
CREATE INDEX ON messages (mailbox, sender) WHERE sender != 0;
ALTER TABLE sent RENAME message_id TO mark;
ALTER TABLE sent ADD time float8 NOT NULL DEFAULT 0
"""
STEPS = {2: _FROM_2.split(";")}
