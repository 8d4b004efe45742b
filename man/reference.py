"""Write docs/reference.md from the docstrings of the public names: `python -m man.reference`."""

import inspect
import re
import textwrap
from pathlib import Path
from typing import Any

import vqdesign

PATH = Path(__file__).parents[1] / "docs" / "reference.md"
_INTRODUCTION = """# Python reference

Look up a function's parameters, or a result's attributes. `help(vqdesign.design)` prints the same
text, and [Python](python.md) is the introduction. The examples assume
`import numpy as np, vqdesign`. `make man` writes this page from the docstrings."""
# These have methods for users. Those of `Code` are for the package itself.
_WITH_METHODS = ("Certificate", "KMeans")


def sections(text: str) -> dict[str, str]:
    """Split a numpydoc docstring by its headings. The summary has the heading ""."""
    summary, *rest = re.split(r"^(\w+)\n-{3,}\n", text, flags=re.MULTILINE)
    return {"": summary.strip(), **dict(zip(rest[::2], map(str.strip, rest[1::2]), strict=True))}


def entries(section: str) -> list[tuple[str, str]]:
    """Return each unindented line of a section, with the indented text below it."""
    parts = (entry.partition("\n") for entry in re.split(r"\n(?=\S)", section))
    return [(head, " ".join(text.split())) for head, _, text in parts]


def page() -> str:
    names = sorted(vqdesign.__all__, key=lambda name: (name[0].isupper(), name))
    # Names that differ only in case would share an anchor, so a class's heading says "class".
    titles = {name: "class " * name[0].isupper() + name for name in names}
    links = (f"[`{name}`](#{title.lower().replace(' ', '-')})" for name, title in titles.items())
    blocks = [_INTRODUCTION, _wrapped(", ".join(links))]
    for name, title in titles.items():
        blocks += [f"## {title}", *_blocks(name, getattr(vqdesign, name))]
    return "\n\n".join(blocks) + "\n"


def _blocks(name: str, value: Any) -> list[str]:
    found = sections(inspect.getdoc(value) or "")
    call = _wrapped(f"vqdesign.{name}{_parameters(value)}", "    ") if "Parameters" in found else ""
    blocks = [f"```text\n{call}\n```"] * bool(call) + [found.pop("")]
    examples = found.pop("Examples")
    for heading, section in found.items():
        blocks += [f"**{heading}**", "\n".join(_item(*entry) for entry in entries(section))]
    if name in _WITH_METHODS or hasattr(value, "report"):
        blocks += ["**Methods**", "\n".join(_methods(value))]
    return [*blocks, f"```pycon\n{examples}\n```"]


def _methods(kind: type) -> list[str]:
    return [
        _item(f"{name}{_parameters(method)}", " ".join((method.__doc__ or "").split()))
        for name, method in inspect.getmembers(kind, inspect.isfunction)
        if name[0] != "_" and method.__module__.startswith("vqdesign")
    ]


def _parameters(function: Any) -> str:
    given = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return str(inspect.Signature(bare))


def _item(head: str, text: str) -> str:
    name, _, kind = head.partition(" : ")
    return _wrapped(f"- `{name}`" + f" ({kind})" * bool(kind) + f": {text}" * bool(text), "  ")


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 100, subsequent_indent=indent, break_on_hyphens=False)


if __name__ == "__main__":
    PATH.write_text(page(), encoding="utf-8")
