"""From checked bytes back to objects and columns."""
