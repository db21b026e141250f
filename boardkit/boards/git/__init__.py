"""A board on a branch of a git repository."""
