"""Back-off n-gram language models of any order, and their ARPA files."""
