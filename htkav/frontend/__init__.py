"""From a corpus to its features: the front end, the cache and the fitted transforms."""
