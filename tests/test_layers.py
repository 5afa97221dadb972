"""Imports go down the layers, form no circle, and meet Numba's internals in one place."""

import ast
import graphlib
import re
from pathlib import Path

import quincunx

PACKAGE = Path(quincunx.__file__).parent
LAYERS = [
    "caching",
    *("arrays", "errors", "jit", "seeds", "kernels", "runner", "data", "results", "expressions"),
    *("distributions", "statistics", "resampling", "models", "fitting", "linear", "bayesian"),
    *("likelihood", "compiling", "__main__"),
]
SOURCES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(
        ".__init__"
    ): path.read_text()
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py"
}


def imports_of(module):
    """Those inside functions and for annotations too."""
    for node in ast.walk(ast.parse(SOURCES[module])):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("quincunx."):
            parent = node.module.removeprefix("quincunx.")
            for child in (f"{parent}.{alias.name}" for alias in node.names):
                yield child if child in SOURCES else parent


def height(module):
    return LAYERS.index(module.split(".")[0])


def test_no_import_goes_upward():
    assert not [(m, i) for m in SOURCES for i in imports_of(m) if height(i) > height(m)]


def test_imports_form_no_circle():
    order = graphlib.TopologicalSorter({module: set(imports_of(module)) for module in SOURCES})
    assert set(order.static_order()) == set(SOURCES)


def test_only_jit_uses_the_internals_of_numba():
    private = re.compile(r"numba\.(core|np)\b|llvmlite|\bbuilder\.")
    users = {module.split(".")[0] for module, source in SOURCES.items() if private.search(source)}
    assert users == {"jit"}


def test_no_code_changes_the_warning_filters_that_all_threads_share():
    changes = re.compile("catch_warnings|filterwarnings|simplefilter")
    assert not [module for module, source in SOURCES.items() if changes.search(source)]
