"""Sign entries, and get them into the log."""
