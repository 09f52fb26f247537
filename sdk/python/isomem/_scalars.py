"""Checks of the arguments that are not arrays. Their errors name the argument."""

import operator
from collections.abc import Collection
from typing import Any

from ._errors import InvalidValueError


def wrong_type(name: str, wanted: str, value: object) -> TypeError:
    return TypeError(f"{name} must be {wanted}, not {type(value).__name__}")


def integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise wrong_type(name, "an integer", value) from None


def seconds(timeout: Any) -> float:
    if not hasattr(timeout, "__float__"):
        raise wrong_type("timeout", "a real number", timeout)
    return float(timeout)


def require_one_of(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str):
        raise wrong_type(name, "a string", value)
    if value not in choices:
        raise InvalidValueError(f'{name} is "{value}"; pass one of {", ".join(choices)}')
