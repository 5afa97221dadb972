"""What the site needs besides the pages: the README as its home, and docstrings as Markdown."""

import re
from pathlib import Path
from typing import Any

import griffe
from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).parents[1]
_OUTSIDE = {"index.md": "README.md", "changelog.md": "CHANGELOG.md"}


def on_files(files: Files, config: Any) -> Files:
    for page, source in _OUTSIDE.items():
        text = (_ROOT / source).read_text(encoding="utf-8")
        text = text.replace("](docs/", "](").replace("](CHANGELOG.md", "](changelog.md")
        files.append(File.generated(config, page, content=text))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """GitHub needs the bars of code in a table escaped, and MkDocs would show the backslash."""
    return markdown.replace(r"\|", "|")


def as_markdown(docstring: str) -> str:
    """Sections get bold titles, ``names : meaning`` a bullet, and examples a fence."""
    text = re.sub(r"^(\w.*)\n-{3,}$", r"**\1**\n", docstring, flags=re.M)
    text = re.sub(r"^(\*{0,2}\w+(?:, \w+)*) :(?= |$)", r"\n- `\1`:", text, flags=re.M)
    return re.sub(r"^>>> .*(?:\n.+)*", r"```pycon\n\g<0>\n```", text, flags=re.M)


class Docstrings(griffe.Extension):
    def on_object(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = as_markdown(obj.docstring.value)
