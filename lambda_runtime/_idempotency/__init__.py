"""Drops repeated deliveries: `claims` has the rules, and `table` the DynamoDB calls."""
