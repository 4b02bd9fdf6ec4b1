"""Error rates and late fusion."""
