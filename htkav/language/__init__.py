"""Word networks, bigrams, and edits to label sequences. This package does not import NumPy."""
