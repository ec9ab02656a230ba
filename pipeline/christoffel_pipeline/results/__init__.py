"""Reading a finished store, and putting its scores to work."""
