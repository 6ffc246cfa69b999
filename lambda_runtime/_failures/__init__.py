"""Failed records, kept in S3 or SQS until they are redriven."""
