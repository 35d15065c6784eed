"""Entering labels in the ledger."""
