"""What all commands share: flags, a config file, exit statuses and messages."""

import argparse
import gc
import reprlib
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NoReturn, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from pipeline.errors import Interrupted, SearchFailed
from pipeline.terminal.streams import readers_optional
from pipeline.uris import without_credentials
from pipeline.wording import flag
from search_spaces.yaml_file import did_you_mean, read_mapping
from vit.errors import InputError

SCRIPT = "vit-search"
POSITIONAL = "positional"  # annotates an optional field that needs no flag


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def parse[Model: BaseModel](
    model: type[Model], command: str, arguments: Sequence[str] | None = None
) -> Model:
    """Flags win over `--config FILE`. Both reach `model` as text, so the same rules parse them."""
    parser = _parser(model, command)
    given, unknown = parser.parse_known_args(arguments)
    if unknown:
        word, flags = unknown[0].partition("=")[0], map(flag, _fields(model))
        raise InputError(f"{word} is not a flag. {did_you_mean(word, flags)}")
    flagged = vars(given)
    config = flagged.pop("config", None)
    written = _read_config(model, config) if config else {}
    return validated(
        model,
        written | flagged,
        lambda name: flag(name) if name in flagged else f"{config}: {name}",
    )


def validated[Model: BaseModel](
    model: type[Model], values: dict[str, Any], named: Callable[[str], str] = str
) -> Model:
    """With an error that gives the value and the rule. `named` says where a value came from."""
    if unknown := values.keys() - _fields(model).keys():
        name = min(unknown)
        raise InputError(f"{name} is not an option. {did_you_mean(name, _fields(model))}")
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        rule = first["msg"].replace("Input", "it", 1).removeprefix("Value error, ")
        if not first["loc"]:
            raise InputError(f"{rule}.") from None
        where = named(str(first["loc"][0]))
        raise InputError(f"{where} is {reprlib.repr(first['input'])}, but {rule}.") from None


def invocation(command: str) -> str:
    """As this process was started, so that a hint can be pasted."""
    return (
        f"{SCRIPT} {command}"
        if Path(sys.argv[0]).name == SCRIPT
        else f"python -m pipeline.{command}"
    )


def _fields(model: type[BaseModel]) -> dict[str, FieldInfo]:
    """By the names that users write."""
    return {field.alias or name: field for name, field in model.model_fields.items()}


def _parser(model: type[BaseModel], command: str) -> argparse.ArgumentParser:
    """A field's title is its placeholder in the help. Required fields are positional."""
    parser = _Parser(
        invocation(command),
        description=model.__doc__,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    for name, field in _fields(model).items():
        origin, text = get_origin(field.annotation), field.description
        if field.is_required():
            count = "+" if origin is list else None
            parser.add_argument(name, nargs=count, metavar=field.title, help=text)
        elif POSITIONAL in field.metadata:
            count = "*" if origin is list else "?"
            parser.add_argument(name, nargs=count, metavar=field.title, help=text)
        elif origin is tuple:
            parser.add_argument(flag(name), action="append", metavar=field.title, help=text)
        elif field.annotation is bool:
            parser.add_argument(flag(name), action="store_true", help=text)
        else:
            kind = "|".join(get_args(field.annotation)) if origin is Literal else "N"
            usual = "" if field.default is None else f" Default: {field.default}."
            parser.add_argument(flag(name), metavar=field.title or kind, help=f"{text}{usual}")
    parser.add_argument("--config", metavar="FILE", type=Path, help="A YAML file of these flags.")
    return parser


def _read_config(model: type[BaseModel], path: Path) -> dict[str, Any]:
    written = read_mapping(path)
    if unknown := written.keys() - _fields(model).keys():
        name = min(unknown)
        raise InputError(f"{path}: {name} is not a flag. {did_you_mean(name, _fields(model))}")
    unset = ("", "~", "null", "Null", "NULL", "None")
    for name, value in written.items():
        if value in unset and _fields(model)[name].default is not None:
            raise InputError(f"{path}: {name} has no value. Give one, or leave the line out.")
    return {name: value for name, value in written.items() if value not in unset}


@contextmanager
def exit_statuses(resumes: str | None = None) -> Iterator[None]:
    """Expected failures end in one message. `resumes` names the command, if it can go on."""
    again = f"{invocation(resumes or '')} {shlex.join(sys.argv[1:])}".rstrip()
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
    finally:
        if "triton" not in sys.modules:  # it would report its uncollected objects as leaks
            gc.freeze()  # or Python spends a second on collecting our libraries as it exits


def _leave(status: int, message: str) -> NoReturn:
    with readers_optional():
        print(without_credentials(message), file=sys.stderr)
    sys.exit(status)
