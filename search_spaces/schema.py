"""From a preset's name or a YAML file to checked dimensions. The rules come from `Params`."""

import math
import reprlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from search_spaces.dimensions import Choice, Dimension, Range
from search_spaces.yaml_file import did_you_mean, read_mapping
from vit.errors import InputError
from vit.params import DROP_DETAILS, NO_BACKBONE, Params

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}
PRESETS["default"] = PRESETS["scratch"]  # unless a search finds that its data suits a backbone
FITTED_TO_DATA = ("patch_size", "min_keep")  # these may say `auto`

Request = dict[str, Dimension | Literal["auto"]]  # a space as written, before it meets the data


def read_space(source: str) -> Request:
    path = PRESETS.get(source, Path(source).expanduser())
    path = path if path.exists() else PRESETS.get(source.lower(), path)
    if not path.exists():
        hint = did_you_mean(source, PRESETS)
        raise InputError(f"--space {source!r} is neither a file nor a preset. {hint}")
    return _checked(read_mapping(path), str(path))


def space_from(settings: Mapping[str, Any]) -> Request:
    """From what a file would hold, as Python's values."""
    if not settings:
        raise InputError("The space is empty. Name at least one setting.")
    return _checked(_as_written(settings), "The space")


def _as_written(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(name): _as_written(each) for name, each in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_as_written(each) for each in value]
    return str(value)


def _checked(written: dict[str, Any], origin: str) -> Request:
    try:
        request = {name: _dimension(name, entry) for name, entry in written.items()}
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    if (details := request.keys() & DROP_DETAILS) and "drop_type" not in request:
        raise InputError(f"{origin}: {min(details)} has no effect without drop_type. Add that too.")
    return request


def _dimension(name: str, entry: Any) -> Dimension | Literal["auto"]:
    if name not in Params.model_fields:
        raise InputError(f"{name} is not a setting. {did_you_mean(name, Params.model_fields)}")
    if isinstance(entry, dict):
        return _range(name, entry)
    if name in FITTED_TO_DATA and isinstance(entry, str) and entry.lower() == "auto":
        return "auto"
    if not entry:
        raise InputError(f"{name} has no value. Give one, or leave the line out.")
    entries = entry if isinstance(entry, list) else [entry]
    return Choice(values=tuple(dict.fromkeys(_value(name, each) for each in entries)))


def _range(name: str, entry: dict[str, Any]) -> Dimension:
    field = Params.model_fields[name]
    if field.annotation not in (int, float):
        raise InputError(f"{name} takes a list of choices, not a range.")
    if unknown := entry.keys() - Range.model_fields.keys():
        key = min(unknown)
        raise InputError(f"{name}: a range has no {key}. {did_you_mean(key, Range.model_fields)}")
    if not {"low", "high"} <= entry.keys():
        raise InputError(f"{name}: a range needs both low and high.")
    low, high = _value(name, entry["low"]), _value(name, entry["high"])
    if low > high:
        raise InputError(f"{name}: low ({low}) must not be above high ({high}).")
    if low == high:
        return Choice(values=(low,))

    log = _parse(f"{name}'s log", bool, entry.get("log", "false"))
    step = None
    if "step" in entry:
        step = _parse(f"{name}'s step", Annotated[field.annotation, Field(gt=0)], entry["step"])
    elif field.annotation is int:
        step = max((getattr(rule, "multiple_of", 1) for rule in field.metadata), default=1)
    if log and low <= 0:
        raise InputError(f"{name}: a log scale needs low above 0.")
    if log and step is not None and (step != 1 or field.annotation is float):
        raise InputError(f"{name}: a log scale cannot move in steps of {step}. List the values.")
    if step and not math.isclose((high - low) / step, round((high - low) / step) or 1):
        raise InputError(f"{name}: steps of {step} from {low} do not reach {high}.")
    if step:
        _value(name, str(min(low + step, high)))
    return Range(low=low, high=high, step=step, log=log)


def _value(name: str, text: Any) -> Any:
    field = Params.model_fields[name]
    if field.annotation is str and isinstance(text, str):  # a name or a path keeps its letter case
        return "none" if text.strip().lower() in ("none", "null", "~") else text.strip()
    kind = Annotated[field.annotation, *field.metadata, None]  # type: ignore[name-defined]
    return _parse(name, kind, text)


def _parse(name: str, kind: Any, text: Any) -> Any:
    if not isinstance(text, str):
        raise InputError(f"{name}: {reprlib.repr(text)} is not a single value.")
    word = text.strip().lower()
    try:
        value = TypeAdapter(kind).validate_python("none" if word in ("null", "~") else word)
    except ValidationError as error:
        rule = error.errors()[0]["msg"].replace("Input", "it", 1)
        raise InputError(f"{name} is {reprlib.repr(text)}, but {rule}.") from None
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{name} is {text!r}, but it should be a finite number.")
    return value


def backbones_in(request: Request) -> list[str]:
    entry = request.get("backbone")
    names = [str(name) for name in entry.values] if isinstance(entry, Choice) else []
    if NO_BACKBONE in names and len(names) > 1:
        raise InputError("A search is from scratch or from backbones. Take `none` off the list.")
    return [name for name in names if name != NO_BACKBONE]
