"""Plain folders, Maildirs and mbox files: list, read, and move safely."""
