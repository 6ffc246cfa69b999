"""Reading what is inside a body. Each module is imported by the `Record` method that needs it."""
