"""Imports go down the layers."""

import re
from pathlib import Path

import quincunx

PACKAGE = Path(quincunx.__file__).parent
LAYERS = [
    *("arrays", "errors", "seeds", "kernels", "runner", "inputs", "plots", "results", "grouped"),
    *("statistics", "distributions", "resampling", "likelihood", "simulation", "regression"),
]


def test_no_import_goes_upward():
    upward = set()
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if layer in LAYERS:
            imported = re.findall(
                r"^\s*(?:from|import) quincunx\.(\w+)", path.read_text(), re.MULTILINE
            )
            upward |= {(path.name, i) for i in imported if LAYERS.index(i) > LAYERS.index(layer)}
    assert not upward
