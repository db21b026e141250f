"""What an auditor may ask of a board, beyond the format's rules."""
