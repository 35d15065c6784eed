# spamwatch settings. Relative paths are relative to this file, and ~ is your home.
# A commented key shows its default or an example. A running daemon takes up a saved change within seconds.

# Mail dropped into the inbox is filed in ham or spam. Move a message to correct it.
inbox: inbox
ham: ham
spam: spam
# Unsure mail goes to ham unless it has a folder of its own. In a Maildir or an account, this is a folder's name, and
# without it unsure mail stays in the inbox.
# unsure: unsure

# Or, instead of the folders above, a Maildir, or a pattern such as /var/vmail/*/*/Maildir.
# maildir: ~/Maildir

# Or an IMAP account. `spamwatch login` asks for its password, and keeps it.
# imap: imaps://ann@example.org@imap.example.org
# Instead, a command can print the password, or an OAuth 2 token. It runs in this file's folder.
# password_command: pass show mail
# token_command: oama access ann@example.org
# Or several, each with those keys and any of the folder keys below.
# accounts: {home: {imap: "imaps://ann@imap.example.org", password_command: pass show home}}

# Or no folders at all, on a host that only serves spamd. Each user gets a mailbox with their first TELL.
# folders: false

# `spamwatch status` shows the role of each folder. To set one, give a name or a list. Spam moves to the first junk.
# junk: [Rubbish, Old rubbish]
# trash: Old
# sent: Outgoing
# drafts: Unfinished
# archive: [Work, Family]
# ignore: Everything

# Where spamwatch keeps what it has learnt.
state: state
# Several hosts can share labels, history and models in PostgreSQL. The password can go here, or in ~/.pgpass.
# database: postgresql://spamwatch@db.example.org/spamwatch

# From -3 to 3. Higher junks less good mail and misses more spam.
# caution: 0

# Senders, by address or by domain (subdomains included), whose mail is kept or junked whatever its score.
# `spamwatch allow` and `spamwatch block` add to these.
# allow: [friend@example.org, example.net]
# block: [offers.example.com]

# Every so many days, put a message in the inbox that lists what was junked. 0 is never.
# digest_days: 0

# How often the daemon rereads the folders and, if labels have changed, retrains.
# retrain_minutes: 60

# Look this often, instead of waiting for file events or IMAP's IDLE. 0 uses those where they work.
# poll_seconds: 0

# Serve SpamAssassin's protocol on a socket, a loopback port or HOST:PORT.
# spamd: spamd.sock
# The socket is closed to other users, except for this group.
# spamd_group: mail
# Over TCP, anyone who can connect could teach the filter.
# spamd_tell_over_tcp: false

# A site model, trained from these files or folders, serves a mailbox until it has enough mail of its own.
# site_ham: [site/ham]
# site_spam: [site/spam]

# Write Prometheus metrics to this file, for node_exporter's textfile collector.
# metrics: spamwatch.prom
