"""Fails on a circle of imports among modules, late and type-only ones included.

import-linter compares siblings, so it misses a circle through a package's own `__init__`.
"""

import graphlib

import grimp

from pipeline.version import PACKAGES

if __name__ == "__main__":
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    graphlib.TopologicalSorter(imports).prepare()  # raises with the circle
    print(f"No circle of imports among {len(imports)} modules.")
