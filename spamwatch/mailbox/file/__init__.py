"""Giving verdicts, filing new mail, and correcting."""
