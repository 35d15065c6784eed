"""A naive Bayes spam filter that watches a folder or a Maildir."""
