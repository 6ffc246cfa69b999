"""`make bench`. Nothing here is a test: it prints what it measures."""
