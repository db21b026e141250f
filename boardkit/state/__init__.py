"""All that the log and the time decide (docs/format.md). It uses no network, disk or clock.

`State` is what the other packages feed and ask. Inside it, `reader` runs the format's steps in
order: text → frames → `log` → `entries` → `members`, `threads`, `tasks`.
"""
