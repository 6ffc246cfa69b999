"""Turns an `entry` folder into a function's code, and the runtime into a layer, without Docker."""


class BundlingError(Exception):
    """Becomes one line of a `ConfigurationError`."""
