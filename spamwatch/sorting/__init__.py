"""One mailbox's rules: judge and file mail, notice the user's moves, and retrain."""
