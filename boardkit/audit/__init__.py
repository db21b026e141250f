"""`verify`, and what auditors build on it: gates, checkpoints and report formats."""
