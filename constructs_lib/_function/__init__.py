"""The Lambda function that every construct has: its options, their rules, and building it."""
