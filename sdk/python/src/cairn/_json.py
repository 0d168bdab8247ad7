"""JSON in which numbers keep their digits, and in which nothing is changed in silence."""

import json
import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

_quote = json.JSONEncoder(ensure_ascii=False).encode


def loads(text: str | bytes) -> Any:
    """Is json.loads, except that a number whose value a float would change is a Decimal."""
    return json.loads(text, parse_int=_integer, parse_float=_fraction)


def _integer(text: str) -> int:
    # Python limits the digits that int() and str() convert, to 640 at the least. Decimal has no limit.
    return int(text) if len(text) < 640 else int(Decimal(text))


def _fraction(text: str) -> float | Decimal:
    double = float(text)
    return double if repr(double) == text or Decimal(repr(double)) == Decimal(text) else Decimal(text)


def dumps(value: object) -> str:
    """Is json.dumps, except that it writes a Decimal as a number.

    Raises TypeError or ValueError for what JSON cannot hold, such as NaN, a set, bytes or a key that is no str.
    """
    try:
        text = _write(value)
        text.encode()
    except RecursionError:
        raise ValueError("JSON cannot hold a value that contains itself, or is nested this deeply") from None
    except UnicodeEncodeError:
        raise ValueError("JSON cannot hold a string with half of a surrogate pair") from None
    return text


def _write(value: object) -> str:
    if value is None or isinstance(value, str | bool):
        return _quote(value)
    if isinstance(value, int):
        return str(Decimal(value))
    if isinstance(value, float) and math.isfinite(value):
        return float.__repr__(value)  # a subclass, such as NumPy's, has a repr of its own
    if isinstance(value, Decimal) and value.is_finite():
        return str(value)
    if isinstance(value, float | Decimal):
        raise ValueError(f"JSON cannot hold {value}")
    if isinstance(value, list | tuple):
        return "[" + ",".join([_write(item) for item in value]) + "]"
    if isinstance(value, Mapping):
        return "{" + ",".join([f"{_key(key)}:{_write(item)}" for key, item in value.items()]) + "}"
    raise TypeError(f"JSON cannot hold a value of type {type(value).__name__}")


def _key(key: object) -> str:
    if not isinstance(key, str):
        raise TypeError(f"JSON cannot hold a key of type {type(key).__name__}")
    return _quote(key)
