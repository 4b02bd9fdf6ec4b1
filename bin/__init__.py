"""The launcher that `htkav bin` copies under the names of the HTK tools."""
