"""Records, geometry, nearest-neighbour search, metrics and errors."""
