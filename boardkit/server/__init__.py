"""The board server: Durable Streams over HTTP, on SQLite or PostgreSQL. It knows nothing of keys.

A request passes through `connection` (slow peers), `gate` (rate, metrics, logs), `app` (routes and
tokens), `reading` or `writing` (HTTP), `service` (group commit and waiters) and `stores`.
Whether an append is taken is decided in `rules`, the same way for both stores.
"""
