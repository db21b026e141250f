"""The `boardkit` command: parse, call the SDK, print.

Commands import the SDK and rich inside their functions, so that each pays only for what it uses.
"""
