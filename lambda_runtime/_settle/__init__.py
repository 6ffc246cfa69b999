"""Step 3: outcomes become dead letters, delays and a response."""
