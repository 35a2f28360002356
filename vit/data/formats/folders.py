"""A folder for each class, alone or under a folder for each split."""

from collections import defaultdict
from pathlib import Path

from vit.data.files import is_image
from vit.data.formats.masks import refuse_masks
from vit.data.source import (
    SPLIT_WORDS,
    Part,
    Source,
    Split,
    some,
    split_named,
    with_training,
    words,
)
from vit.errors import InputError

Tree = dict[tuple[str, ...], list[Path]]  # each folder that holds images, by its path's parts

IMAGE_WORDS = {"image", "images", "img", "imgs", "data", "set", "jpg", "png"}  # as in train_images


class NoClassFolders(InputError):
    """So the labels must be somewhere else."""


def read(source: Source) -> list[Part]:
    root, tree = source.path, _image_tree(source)
    while len(tops := _subtrees(tree)) == 1 and () not in tree:  # as unpacking an archive leaves
        [(name, inner)] = tops.items()
        if not _subtrees(inner):
            break
        root, tree = root / name, inner
    if not tree:
        raise InputError(f"{root} has no images. Point --data at a folder that holds some.")
    if not source.options.labelled:
        return _read_unlabelled(source, root, tree)
    has_known_class = not tops.keys().isdisjoint(source.options.model_classes)
    if len(tops) < 2 and not has_known_class and not any(map(_subtrees, tops.values())):
        found = f"only the class {some(map(repr, tops))}" if tops else "no class folders"
        raise NoClassFolders(
            f"{root} has {found}. Put each of at least two classes in a folder of its own, "
            "or list file names and labels in a labels.csv."
        )

    # `train` may also be a class of vehicles. It is a split if it has classes inside.
    splits = {name: split_named(name) for name in tops if _subtrees(tops[name])}
    if Split.TRAIN not in splits.values():
        named = [name for name in tops if words(name) - IMAGE_WORDS <= SPLIT_WORDS.keys()]
        if len(named := [name for name in named if split_named(name) is not None]) > 1:
            raise NoClassFolders(
                f"{root} has the splits {some(named)}, but no class folders to train on. Put "
                "a folder for each class in `train`, or a labels.csv in each split."
            )
        return [_read_classes(source, root, tree, Split.TRAIN)]

    chosen = _split_folders(root, splits)
    others = [name for name in tops if name not in chosen]
    if (
        len(chosen) == 1
        and sum(() in tops[name] and split_named(name) is None for name in others) > 1
    ):
        raise InputError(
            f"In {root}, {some(chosen)} could be a split, or a class beside {some(others)}. "
            "Point --data at it if it is a split; take away its subfolders if it is a class."
        )
    if others:
        source.notes.append(f"Left out what is not a split with class folders: {some(others)}.")
    return [_read_classes(source, root / name, tops[name], split) for name, split in chosen.items()]


def _split_folders(root: Path, splits: dict[str, Split | None]) -> dict[str, Split]:
    chosen = {name: split for name, split in splits.items() if split is not None}
    if len(set(chosen.values())) < len(chosen):
        raise InputError(
            f"{root} has several folders for one split: {some(chosen)}. Keep one for each."
        )
    return chosen


def _read_unlabelled(source: Source, root: Path, tree: Tree) -> list[Part]:
    splits = {name: split_named(name) for name in _subtrees(tree)}
    named = [name for name, split in splits.items() if split is not None]
    # Among many other folders, `train` and `test_tube` are just things. A plain `test` never is.
    held_out = any(SPLIT_WORDS.get(name.lower()) in (Split.VAL, Split.TEST) for name in named)
    chosen = _split_folders(root, splits) if held_out or 2 * len(named) > len(splits) else {}
    split_of = with_training({parts: chosen.get(parts[0]) if parts else None for parts in tree})
    if others := [file for parts in tree if split_of[parts] is None for file in tree[parts]]:
        source.notes.append(f"Left out images in no split's folder: {some(others, most=3)}.")
    return [
        Part(origin=str(root), images=tree[parts], labels=[None] * len(tree[parts]), split=split)
        for parts, split in split_of.items()
        if split is not None
    ]


def _read_classes(source: Source, root: Path, tree: Tree, split: Split) -> Part:
    if () in tree:
        source.notes.append(f"Left out images in no class folder: {some(tree[()])}.")
    if len(tops := _subtrees(tree)) == 1 and root.name in tops and _subtrees(tops[root.name]):
        return _read_classes(source, root / root.name, tops[root.name], split)  # train/train/cat
    classes = _subtrees(_without_copies(source, root, tree))
    refuse_masks(root, [file for files in tree.values() for file in files])
    _check_subfolders(root, classes)
    if nested := [name for name, inner in classes.items() if _subtrees(inner)]:
        source.notes.append(f"Subfolders count towards their class in {root}: {some(nested)}.")

    folders = [path for path in root.iterdir() if path.is_dir() and not any(path.iterdir())]
    if empty := sorted(path.name for path in folders if not path.name.startswith(".")):
        source.notes.append(f"Empty folders in {root} are not classes: {some(empty)}.")
    members = {
        name: [f for files in inner.values() for f in files] for name, inner in classes.items()
    }
    return Part(
        origin=str(root),
        images=[file for files in members.values() for file in files],
        labels=[name for name, files in members.items() for _ in files],
        split=split,
        classes=["-1"] if "-1" in classes else [],  # a folder is a class, whatever its name
    )


def _without_copies(source: Source, root: Path, tree: Tree) -> Tree:
    """Drop any folder that has several of the classes inside it again."""
    classes, repeats = set(_subtrees(tree)), defaultdict(set)
    for parts in tree:
        for depth in range(1, len(parts)):
            if parts[depth] in classes:
                repeats[parts[:depth]].add(parts[depth])
    for copy in [folder for folder, names in repeats.items() if len(names) > 1]:
        source.notes.append(f"Left out {root.joinpath(*copy)}, a second copy of the classes.")
        tree = {parts: files for parts, files in tree.items() if parts[: len(copy)] != copy}
    return tree


def _check_subfolders(root: Path, classes: dict[str, Tree]) -> None:
    """Refuse layouts in which the subfolders might be the classes."""
    seen: dict[frozenset[str], str] = {}
    for name, inner in classes.items():
        subfolders = frozenset(_subtrees(inner))
        if strays := sorted(subfolders & classes.keys() - {name}):
            raise InputError(
                f"{root / name / strays[0]} is named after one class but lies in another. "
                "Move it, or rename it."
            )
        if len(subfolders) > 1 and (twin := seen.setdefault(subfolders, name)) != name:
            raise InputError(
                f"In {root}, both {twin} and {name} hold {some(sorted(subfolders))}, so either "
                "level could be the classes. Arrange the images as CLASS/image or "
                "train/CLASS/image."
            )


def _image_tree(source: Source) -> Tree:
    tree, others, depth = defaultdict(list), [], len(source.path.parts)
    for file in source.files:
        folder = file.parts[depth:-1]
        if is_image(file):
            tree[folder].append(file)
        elif folder:
            others.append(file.relative_to(source.path))
    if others:
        source.notes.append(f"Left out files that are not images: {some(others, most=3)}.")
    return dict(tree)


def _subtrees(tree: Tree) -> dict[str, Tree]:
    children: dict[str, Tree] = defaultdict(dict)
    for parts, files in tree.items():
        if parts:
            children[parts[0]][parts[1:]] = files
    return dict(children)
