"""Learn to rank rare events from a stream."""
