"""Every Python block in the manual runs, and prints what the page says."""

import os
import re
import sys
import types
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

import quincunx as qx

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"```python\n(.*?)```(?:\s*```text\n(.*?)```)?", re.DOTALL)
PICTURES = os.environ.get("QUINCUNX_PICTURES")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_code_runs(page, tmp_path, monkeypatch, capsys):
    matplotlib.use("Agg")
    monkeypatch.chdir(ROOT / PICTURES if PICTURES and page.parent != ROOT else tmp_path)
    script = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    for code, shown in BLOCK.findall(page.read_text()):
        if page.stem == "gallery":  # each study must run by itself
            script = types.ModuleType("__main__")
        exec(compile(code, page.name, "exec"), vars(script))
        printed = capsys.readouterr().out
        if shown:
            assert printed.split() == shown.split()
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([\w./-]+)(?:#([\w-]+))?\)", page.read_text()):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: quincunx\.(\w+)$", (ROOT / "docs/reference.md").read_text(), re.M)
    assert sorted(listed) == sorted(qx.__all__)


def test_the_tour(capsys):
    from quincunx.__main__ import main

    main([])
    printed = capsys.readouterr().out
    assert "N = 2500" in printed
    assert printed.count(" ms; ") == 4
