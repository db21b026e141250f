"""The bk1 format (docs/format.md), with no network, disk, clock or randomness.

Reading:  text → `scanner` → `frames` → `log` → `entries` → `members`, `threads`, `tasks`.
`reader` runs those steps in the format's order. `writer` goes the other way.
"""
