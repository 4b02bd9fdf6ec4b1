"""Options, settings and files that several tools share."""
