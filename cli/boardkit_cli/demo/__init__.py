"""`boardkit demo`: a real board, a swarm of real processes, and a rogue."""
