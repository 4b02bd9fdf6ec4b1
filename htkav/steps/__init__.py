"""The HTK procedures that word and speaker recognition share."""
