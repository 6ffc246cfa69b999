"""Calls to AWS. Nothing here is imported on the way through a healthy batch."""
