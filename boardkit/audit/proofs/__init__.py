"""Files that somebody keeps as proof."""
