"""Shell recipes: one directory with a `run.sh` per protocol."""
