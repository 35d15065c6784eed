"""Keeping the ledger in step with the folders, and learning from what has moved."""
