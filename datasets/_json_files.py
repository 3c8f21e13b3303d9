"""Reading a release's JSON file into typed values."""

from pathlib import Path

from lubench import UserError
from lubench.kit import read_text, refuse_hollow


def read_json[T](file: Path, shape: type[T]) -> T:
    """The file's content as `shape`, such as a dataclass. Fields that `shape` lacks are ignored."""
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(shape).validate_json(read_text(file))
    except ValidationError as error:
        refuse_hollow(file)
        first = error.errors()[0]
        place = "/".join(map(str, first["loc"]))
        where = f"{file}, at {place}" if place else file
        raise UserError(f"{where}: {first['msg']}") from error
