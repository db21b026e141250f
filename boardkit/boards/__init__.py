"""One small adapter for each kind of board. `choose` picks one from an address."""
