"""What a mailbox can tell its user."""
