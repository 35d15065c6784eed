"""Mail in an IMAP account."""
