"""The settings: where their file is, what it may say, and the IMAP accounts that it names."""
