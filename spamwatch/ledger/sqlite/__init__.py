"""The ledger's own file."""
