"""The page that a browser gets for a board."""

from boardkit.server.wall.serving import WallPages

__all__ = ["WallPages"]
