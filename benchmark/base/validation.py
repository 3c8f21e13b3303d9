"""Checking values that a user gave against the types of their settings."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from .errors import UserError, unknown
from .spelling import respell, respelled


def checked(
    values: Mapping[str, Any], types: Mapping[str, Any], place: str, kind: str = "setting"
) -> dict[str, Any]:
    """`values` converted to their `types`. An unknown name or a wrong value is a `UserError` at `place`."""
    rules = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True, coerce_numbers_to_str=True)
    converted = {}
    for name, value in respelled(values, types, place).items():
        if name not in types:
            raise UserError(f"{place}: {unknown(kind, name, types)}")
        if isinstance(value, bool) and "bool" not in repr(types[name]) and types[name] is not Any:
            raise UserError(f"{place}: {name} cannot be true or false")
        value = _choices_respelled([value] if _lacks_brackets(value, types[name]) else value, types[name])
        try:
            converted[name] = TypeAdapter(tuple[types[name]], config=rules).validate_python((value,))[0]  # type: ignore[valid-type]
        except ValidationError as error:
            first = error.errors()[0]
            if first["type"] in ("missing", "too_long", "tuple_type"):
                cause = "It takes a list of a fixed length, in square brackets; see its default in the docs."
                raise UserError(f"{place}: {name} is {value!r}. {cause}") from error
            if all(each["input"] is value for each in error.errors()):
                causes = ". Or: ".join(each["msg"] for each in error.errors())
                raise UserError(f"{place}: {name} is {value!r}. {causes}.") from error
            key = ".".join(map(str, (name, *first["loc"][1:])))
            raise UserError(f"{place}: {key} is {first['input']!r}. {first['msg']}.") from error
    return converted


def _lacks_brackets(value: Any, kind: Any) -> bool:
    """Whether `value` is a single one, for a list of any length."""
    if get_origin(kind) is Annotated:
        return _lacks_brackets(value, get_args(kind)[0])
    any_length = get_origin(kind) is list or (get_origin(kind) is tuple and ... in get_args(kind))
    return any_length and isinstance(value, str | int | float)


def _choices_respelled(value: Any, kind: Any) -> Any:
    """`Cosine` for `cosine`, in a setting that offers a choice of words, or a list of them."""

    def words(each: Any) -> list[str]:
        inner = get_args(each)
        return (
            [w for w in inner if isinstance(w, str)]
            if get_origin(each) is Literal
            else [w for a in inner for w in words(a)]
        )

    if not (known := words(kind)):
        return value
    return [respell(each, known) for each in value] if isinstance(value, list) else respell(value, known)
