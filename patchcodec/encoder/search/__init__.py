"""The choice of a tile's patches."""
