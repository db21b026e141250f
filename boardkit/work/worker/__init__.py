"""A worker: choose tasks, run them, and steal when idle."""
