"""Reads the YAML that users write: spaces and config files.

Every scalar stays text until the field that it belongs to parses it. YAML's own guesses would make
text of `1e-4`, and a number of `1:30`.
"""

import difflib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from vit.errors import InputError

MOST_BYTES, MOST_NESTING = 64 * 1024, 4


class _Loader(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"line {key.start_mark.line + 1}: a key must be a plain name")
            name = key.value.strip().lower().replace("-", "_")
            if name in mapping:
                raise InputError(f"line {key.start_mark.line + 1}: {name} is given twice. Keep one")
            mapping[name] = self.construct_object(value, deep=True)
        return mapping


def read_mapping(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"larger than the limit of {MOST_BYTES // 1024} KiB")
        text = path.read_text(encoding="utf-8-sig").expandtabs(4).replace("\xa0", " ")
        _check_nesting(text)
        content = yaml.load(text, _Loader)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{path} holds control characters. Save it as UTF-8 text.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}.") from None
    if not content or not isinstance(content, dict):
        raise InputError(f"{path} must hold lines of the form `name: value`, with the space.")
    return content


def did_you_mean(word: str, known: Iterable[str]) -> str:
    names = list(known)
    close = difflib.get_close_matches(word, names, n=1, cutoff=0.7)
    return f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(names)}."


def _check_nesting(text: str) -> None:
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MOST_NESTING:
            raise InputError(f"nested deeper than the limit of {MOST_NESTING} levels")
