"""Follow a board, and answer questions about it."""
