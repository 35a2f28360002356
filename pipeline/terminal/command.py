"""What all commands share: flags, a config file, exit statuses and messages."""

import argparse
import reprlib
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import tyro
from pydantic import BaseModel, ValidationError

from pipeline.errors import Interrupted, SearchFailed
from pipeline.tracking.uri import without_credentials
from search_spaces.yaml_file import did_you_mean, read_mapping
from vit.errors import InputError

Model = TypeVar("Model", bound=BaseModel)


def parse(model: type[Model], command: str, arguments: Sequence[str] | None = None) -> Model:
    """Flags win over `--config FILE`, which wins over the defaults."""
    first = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    first.add_argument("--config", type=Path)
    known, rest = first.parse_known_args(arguments)
    try:
        return tyro.cli(
            model,
            args=rest,
            default=_configured(model, known.config) if known.config else tyro.MISSING_NONPROP,
            prog=f"python -m pipeline.{command} [--config FILE]",
            config=(tyro.conf.FlagCreatePairsOff,),
        )
    except ValidationError as error:
        raise InputError(_explain(error, "--")) from None


@contextmanager
def exit_statuses(resumes: str | None = None) -> Iterator[None]:
    """Expected failures end in one message and no traceback. `resumes` names a command that does."""
    again = shlex.join(["python", "-m", f"pipeline.{resumes}", *sys.argv[1:]])
    hint = f" To go on, run the same command:\n  {again}" if resumes else ""
    try:
        yield
    except InputError as error:
        _leave(2, f"error: {error}")
    except SearchFailed as error:
        _leave(1, f"error: {error}")
    except OSError as error:
        _leave(1, f"error: {error}.{hint}")
    except KeyboardInterrupt as error:
        _leave(error.status if isinstance(error, Interrupted) else 130, f"Interrupted.{hint}")


def _leave(status: int, message: str) -> NoReturn:
    print(without_credentials(message), file=sys.stderr)
    sys.exit(status)


def _configured(model: type[Model], path: Path) -> Model:
    written: dict[str, Any] = read_mapping(path)
    for name in written.keys() - model.model_fields.keys():
        raise InputError(f"{path}: {name} is not a flag. {did_you_mean(name, model.model_fields)}")
    unset = ("", "~", "null", "Null", "NULL", "None")
    try:
        return model.model_validate({k: v for k, v in written.items() if v not in unset})
    except ValidationError as error:
        raise InputError(_explain(error, f"{path}: ")) from None


def _explain(error: ValidationError, prefix: str) -> str:
    first = error.errors()[0]
    rule = first["msg"].replace("Input", "it", 1).removeprefix("Value error, ")
    if not first["loc"]:
        return f"{rule}."
    name = str(first["loc"][0]).replace("_", "-")
    return f"{prefix}{name} is {reprlib.repr(first['input'])}, but {rule}."
