"""Validation through pydantic, with errors that never quote the input."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from .._intents import InvalidPayload

_MOST_PROBLEMS = 10
_LARGEST_INDEX = 100_000  # A larger number in a location is a key, and so a value.


def validate(model: Any, payload: str | dict[str, Any]) -> Any:
    """`payload` is JSON text, or a value that is already decoded."""
    adapter = _adapter(model)
    from pydantic import ValidationError

    try:
        if isinstance(payload, str):
            return adapter.validate_json(payload)
        return adapter.validate_python(payload)
    except ValidationError as error:
        problems = error.errors(include_url=False, include_context=False, include_input=False)
    # Raised out here so that pydantic's error, which prints the input, is not attached. Its
    # messages can quote values too, so only their codes are used.
    names = set(_field_names(adapter.core_schema))
    listed = [f"{_place(p['loc'], names)}: {p['type']}" for p in problems[:_MOST_PROBLEMS]]
    more = f"; and {len(problems) - len(listed):,} more" if len(problems) > len(listed) else ""
    name = getattr(model, "__name__", "value")
    raise InvalidPayload(f"Not a valid {name}: {'; '.join(listed)}{more}")


@lru_cache(maxsize=256)
def _adapter(model: Any) -> Any:
    try:
        from pydantic import TypeAdapter
    except ImportError as error:
        raise ImportError(
            "record.parse needs pydantic 2. Add it to the requirements.txt in the handler's folder."
        ) from error
    return TypeAdapter(model)


def _place(location: tuple[str | int, ...], names: set[str]) -> str:
    """Keys that the model does not declare came from the sender, and are shown as `*`."""
    parts = (
        str(part)
        if part in names or (isinstance(part, int) and 0 <= part < _LARGEST_INDEX)
        else "*"
        for part in location
    )
    return ".".join(parts) or "body"


def _field_names(schema: object) -> Iterator[str]:
    if isinstance(schema, dict):
        if isinstance(schema.get("fields"), dict):
            yield from schema["fields"]
        for key, value in schema.items():
            if key in ("name", "validation_alias") and isinstance(value, str):
                yield value
            elif key != "default":
                yield from _field_names(value)
    elif isinstance(schema, list | tuple):
        for item in schema:
            yield from _field_names(item)
