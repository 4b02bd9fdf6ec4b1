"""Hidden Markov models as arrays: scoring, training, editing, networks and search."""
