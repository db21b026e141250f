"""Bytes to values and back, as docs/format.md has them. It uses no network, disk or clock."""
