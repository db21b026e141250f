"""`verify`, and what auditors build on it."""
