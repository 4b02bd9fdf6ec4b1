"""Running HTK command lines: built in or with real HTK, on local cores or on a cluster."""
