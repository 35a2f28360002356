"""Whether a column holds classes, tags or numbers. Where that is in doubt, the user must say."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Sequence

from vit.data.source import SPLIT_WORDS, Label, LabelTask, some, words
from vit.errors import InputError

SEPARATORS = ("|", ";", ",", " ")  # of tags, from the surest sign of them to the least
FEW_GRADES, FEW_CLASSES, FEW_CODES = 10, 20, 50
LARGEST_NUMBER = 1e30  # labels are float32
FEW_EXCEPTIONS = 0.02  # of the rows of one-hot columns; so few with two classes may be slips
CLASS_WORDS = {"class", "classes", "category", "label", "labels", "id", "idx", "species", "digit"}
AMOUNT_WORDS = {"age", "count", "weight", "price", "score", "rating", "year", "height", "length"}
AMOUNT_WORDS |= {"width", "size", "area", "angle", "amount", "distance", "depth", "temperature"}
UNTELLING_WORDS = {"y", *SPLIT_WORDS}
WRITTEN_NUMBER = re.compile(r"[$€£]? ?-?\d[\d.,]* ?[a-z%°€+]{0,3}")  # such as $1,200 or 3.5 kg


def infer_task(origin: str, heading: str, labels: Sequence[Label]) -> LabelTask:
    counts = Counter(label for label in labels if label is not None)

    def doubt(other: str, meaning: str) -> InputError:
        examples = some(map(repr, counts), most=4)
        return InputError(
            f"{origin}: the labels ({examples}) could be classes or {meaning}. "
            f"Give --task classify or --task {other}."
        )

    texts = [label for label in counts if isinstance(label, str)]
    if len(texts) < len(counts) or (texts and all(map(is_list, texts))):
        sizes = Counter(len(tags_of(label, ",")) for label in counts.elements())
        if set(sizes) == {1}:
            return "classify"
        if sizes.total() - sizes[0] - sizes[1] > FEW_EXCEPTIONS * sizes.total():
            return "multilabel"
        raise doubt("multilabel", "tags, as some images have none or several")

    numbers = [number for text in texts if (number := as_number(text)) is not None]
    if texts and len(numbers) == len(texts):
        if task := _task_of_numbers(numbers, counts.total(), words(heading)):
            return task
        raise doubt("regress", "amounts")
    written = [text for text in texts if WRITTEN_NUMBER.fullmatch(text)]
    fewest = 2 if words(heading) & AMOUNT_WORDS else FEW_CLASSES
    if len(written) > max(fewest, 0.9 * len(texts)):
        raise doubt("regress", "amounts")
    if (separator := separator_of(texts)) and _has_tags(texts, separator):
        if separator == " " or len(written) == len(texts):
            raise doubt("multilabel", "lists of tags")
        return "multilabel"
    return "classify"


def _task_of_numbers(distinct: list[float], images: int, heading: set[str]) -> LabelTask | None:
    if any(number % 1 for number in distinct):
        return "regress" if len(distinct) > FEW_GRADES else None
    is_amount = bool(heading & AMOUNT_WORDS) and len(distinct) > 2
    if len(distinct) <= FEW_CLASSES:
        return None if is_amount else "classify"
    filled = len(distinct) / (max(distinct) - min(distinct) + 1)
    mostly_unique = len(distinct) > max(images / 10, FEW_CODES)
    if heading & CLASS_WORDS and (filled > 0.9 or not mostly_unique):
        return "classify"
    if is_amount or (mostly_unique and filled < 0.5 and not heading & CLASS_WORDS):
        return "regress"
    counts_up = filled > 0.9 and min(distinct) in (-1, 0, 1)
    return "classify" if counts_up and heading <= UNTELLING_WORDS else None


def _has_tags(texts: list[str], separator: str) -> bool:
    """Tags recur in other company, while the words of a class's name seldom do."""
    lists = [tags_of(text, separator) for text in texts]
    alone = {tags[0] for tags in lists if len(tags) == 1}
    also_in_company = any(alone.intersection(tags) for tags in lists if len(tags) > 1)
    recombine = len(set().union(*lists)) < len(lists)
    if separator == " ":
        return recombine and (also_in_company or len({len(tags) for tags in lists}) > 2)
    return recombine or (also_in_company and separator != ",")


def as_number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if abs(number) < LARGEST_NUMBER and "_" not in text else None


def is_list(text: str) -> bool:
    return text.startswith("[") and text.endswith("]")


def separator_of(texts: Collection[str]) -> str | None:
    return next((mark for mark in SEPARATORS if any(mark in text for text in texts)), None)


def tags_of(label: str | tuple[str, ...], separator: str | None) -> tuple[str, ...]:
    """From `a|b`, or from a list as Python, JSON or NumPy prints it."""
    if isinstance(label, tuple):
        return label
    if not is_list(label):
        tags = label.split(separator) if separator else [label]
    elif quoted := re.findall(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", label):
        tags = [_unquoted(each) for each in quoted]
    else:
        tags = label[1:-1].split("," if "," in label else None)
    return tuple(dict.fromkeys(filter(None, map(str.strip, tags))))


def _unquoted(text: str) -> str:
    try:
        return str(ast.literal_eval(text))
    except SyntaxError, ValueError:  # typed by hand, so a backslash is only that
        return text[1:-1]
