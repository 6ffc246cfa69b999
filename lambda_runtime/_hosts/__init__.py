"""Hosts that receive messages themselves, and feed the same processor as a mapping does."""
