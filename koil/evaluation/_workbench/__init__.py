"""`compare`: candidates and streams make runs, and runs make a comparison."""
