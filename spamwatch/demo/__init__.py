"""The demos: the live filter on sample mail, and the two textbook classifiers."""
