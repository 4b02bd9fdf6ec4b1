"""The large-vocabulary decoder: a lexical prefix tree, searched with an n-gram language model."""
