"""Web pages: the report, the checker, and what the server's wall shares with them."""
