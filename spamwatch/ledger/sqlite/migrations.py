"""The steps from each released format to the next. All of them run in one transaction, so a kill leaves the old one.

Each step spells out the tables that it makes, since those in `schema.py` will have moved on.
"""

# Only a Maildir's names have a slash: new/NAME or cur/NAME.
_FROM_1 = f"""
ALTER TABLE messages ADD COLUMN prior TEXT NOT NULL DEFAULT 'verdict';
UPDATE messages SET label = 'ham', first_label = 'spam' WHERE origin = 'forgotten';
UPDATE messages SET origin = 'found' WHERE origin = 'placed' AND time < (SELECT value FROM facts WHERE name = 'set up');

CREATE TABLE history (
    id INTEGER PRIMARY KEY, time REAL NOT NULL, kind TEXT NOT NULL, digest BLOB NOT NULL, name BLOB NOT NULL,
    label TEXT NOT NULL, score REAL, reason TEXT NOT NULL);
CREATE INDEX corrections ON history (id) WHERE kind = 'correction';
INSERT INTO history SELECT id, time, kind, x'', name, label, score, '' FROM events;
DROP TABLE events;

CREATE TABLE store_facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO store_facts SELECT * FROM facts WHERE name = 'set up';
DELETE FROM facts WHERE name = 'set up';

DROP INDEX places_by_digest;
ALTER TABLE places RENAME TO old_places;
CREATE TABLE folders (
    name BLOB PRIMARY KEY, title BLOB NOT NULL, role TEXT NOT NULL, basis TEXT NOT NULL, since INTEGER NOT NULL,
    sampled INTEGER NOT NULL, present INTEGER NOT NULL, version TEXT NOT NULL DEFAULT '') WITHOUT ROWID;
INSERT INTO folders SELECT folder, folder,
    CASE WHEN role = 'JUNK' AND NOT instr(name, x'2f') THEN 'spam' WHEN role = 'OTHER' THEN 'drafts'
         ELSE lower(role) END,
    'NAME', 0, 0, 1, ''
    FROM old_places GROUP BY folder;
CREATE TABLE places (
    folder BLOB NOT NULL, key BLOB NOT NULL, name BLOB NOT NULL, state TEXT NOT NULL, via TEXT NOT NULL,
    size INTEGER NOT NULL, date INTEGER NOT NULL, inode INTEGER NOT NULL, since INTEGER NOT NULL,
    digest BLOB NOT NULL, route INTEGER NOT NULL, alias INTEGER NOT NULL, left_at INTEGER NOT NULL,
    target BLOB NOT NULL, cause TEXT NOT NULL, PRIMARY KEY (folder, key)) WITHOUT ROWID;
CREATE INDEX places_by_digest ON places (digest, route, since);
CREATE INDEX places_by_alias ON places (alias, route, since) WHERE alias != 0;
CREATE INDEX places_by_state ON places (state, digest, size) WHERE state != 'present';
INSERT INTO places SELECT folder, key, name,
    CASE WHEN gone THEN 'gone' WHEN digest IS NULL THEN 'unfetched' WHEN digest = x'' THEN 'not_mail'
         WHEN copy_until = {2**62} THEN 'copy' ELSE 'present' END,
    CASE WHEN junked THEN 'junk' WHEN digest IS NULL THEN 'set_up' ELSE 'filing' END,
    size, mtime, inode, CASE WHEN gone THEN noticed ELSE min(mtime, strftime('%s') * 1000000000) END,
    coalesce(digest, x''), route, 0, gone, x'', ''
    FROM old_places WHERE source IS NULL;
INSERT OR REPLACE INTO places SELECT CAST(CASE WHEN instr(source, x'2f') THEN 'INBOX' ELSE 'inbox' END AS BLOB),
    source, source, 'moving', 'delivery', size, mtime, inode, 0, digest, route, 0, 0, folder, ''
    FROM old_places WHERE source IS NOT NULL;
DROP TABLE old_places
"""

_FROM_2 = """
ALTER TABLE messages RENAME origin TO act;
UPDATE messages SET act = CASE act WHEN 'placed' THEN 'bulk' WHEN 'corrected' THEN 'moved' ELSE act END,
    prior = CASE prior WHEN 'placed' THEN 'bulk' WHEN 'corrected' THEN 'moved' ELSE prior END;
ALTER TABLE messages ADD COLUMN unsure INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN sender INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN authenticated INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN read_on INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN server INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN name INTEGER NOT NULL DEFAULT 0;
UPDATE messages SET unsure = 1 WHERE act = 'verdict' AND label = 'ham' AND NOT sure;
CREATE INDEX messages_by_sender ON messages (sender) WHERE sender != 0;
ALTER TABLE sent RENAME message_id TO mark;
ALTER TABLE sent ADD COLUMN time REAL NOT NULL DEFAULT 0;
ALTER TABLE folders ADD COLUMN horizon TEXT NOT NULL DEFAULT '';
UPDATE places SET state = 'unfetched', via = 'set_up'
    WHERE state = 'present' AND folder IN (SELECT name FROM folders WHERE role = 'sent');
UPDATE places SET via = 'junk' WHERE via = 'rescue';
CREATE TABLE wishes (
    digest BLOB PRIMARY KEY, label TEXT NOT NULL, time REAL NOT NULL, name BLOB NOT NULL, tokens BLOB NOT NULL,
    cause TEXT NOT NULL) WITHOUT ROWID
"""

STEPS = {1: _FROM_1.split(";"), 2: _FROM_2.split(";")}
