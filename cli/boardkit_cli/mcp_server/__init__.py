"""The server behind `boardkit mcp`."""
