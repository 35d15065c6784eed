"""What a mailbox has learnt, on disk: the SQLite ledger, and the model that is derived from it."""
