"""What a client keeps on disk: keys, outboxes, notes on boards, and the cache."""
