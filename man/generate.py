"""Write a man page for each command, from its own help: `python -m man.generate`.

Only what the commands declare is used, not click's formatting, and no page has a date: so the
pages change when the commands do, and at no other time.
"""

import inspect
from collections.abc import Iterator
from pathlib import Path

import click

from vqdesign.cli.help import explanation, sections, usage
from vqdesign.cli.main import cli

FOLDER = Path(__file__).parent
EXIT_STATUS = {
    "0": "Done.",
    "1": "Bad input, or a check that failed.",
    "2": "Bad usage.",
    "3": "The outputs were written, but --epsilon was not proven or --balance not reached.",
    "130, 141, 143": "An interrupt, a closed pipe, SIGTERM.",
}


def pages() -> dict[str, str]:
    """Return each page's file name and roff source."""
    return {f"{'-'.join(path)}.1": _page(path, command) for path, command in walk(cli)}


def _children(command: click.Command) -> dict[str, click.Command]:
    if not isinstance(command, click.Group):
        return {}
    context = click.Context(command)
    found = {name: command.get_command(context, name) for name in command.list_commands(context)}
    return {name: child for name, child in found.items() if child and not child.hidden}


def walk(
    command: click.Command, path: tuple[str, ...] = ("vqdesign",)
) -> Iterator[tuple[tuple[str, ...], click.Command]]:
    yield path, command
    for name, child in _children(command).items():
        yield from walk(child, (*path, name))


def _page(path: tuple[str, ...], command: click.Command) -> str:
    summary, *paragraphs = _paragraphs(command)
    title, children = "-".join(path), _children(command)
    options = [p for p in command.params if isinstance(p, click.Option) and not p.hidden]
    words = [_argument(p) for p in command.params if isinstance(p, click.Argument)]
    words += [usage(option) for option in options if option.required]
    words += ["COMMAND ..." if children else "[OPTIONS]"]
    lines = [f'.TH {_roff(title.upper())} 1 "" vqdesign "vqdesign manual"']
    lines += [".SH NAME", _roff(f"{title} - {summary}")]
    lines += [".SH SYNOPSIS", f".B {_roff(' '.join(path))}", _roff(" ".join(words))]
    lines += [".SH DESCRIPTION"]
    for paragraph in paragraphs or [summary]:
        verbatim = paragraph.startswith("\b\n")
        text = _roff(paragraph.removeprefix("\b\n"))
        lines += [".PP", *([".nf", text, ".fi"] if verbatim else [text])]
    lines += _section("COMMANDS", {name: _paragraphs(c)[0] for name, c in children.items()})
    context = click.Context(command, **cli.context_settings)
    for number, (heading, listed) in enumerate(sections(context).items()):
        helps = {usage(option): explanation(option) for option in listed}
        lines += _section(heading, helps, ".SS") if number else _section("OPTIONS", helps)
    lines += _section("EXIT STATUS", EXIT_STATUS)
    related = [f"{title}-{name}" for name in children] + ["-".join(path[:-1])] * (len(path) > 1)
    lines += [".SH SEE ALSO", ",\n".join(f".BR {_roff(name)} (1)" for name in related)]
    return "\n".join(lines) + "\n"


def _paragraphs(command: click.Command) -> list[str]:
    return inspect.cleandoc(command.help or "").partition("\f")[0].strip().split("\n\n")


def _section(heading: str, entries: dict[str, str], macro: str = ".SH") -> list[str]:
    items = [f".TP\n\\fB{_roff(term)}\\fR\n{_roff(text)}" for term, text in entries.items()]
    return [f"{macro} {heading}", *items] if items else []


def _argument(argument: click.Argument) -> str:
    name = argument.metavar or (argument.name or "").upper() + "..." * (argument.nargs == -1)
    return name if argument.required or name.startswith("[") else f"[{name}]"


def _roff(text: str) -> str:
    escaped = text.replace("\\", "\\e").replace("-", "\\-")
    escaped = "".join(c if c.isascii() else f"\\[u{ord(c):04X}]" for c in escaped)
    return "\n".join("\\&" * line.startswith((".", "'")) + line for line in escaped.split("\n"))


if __name__ == "__main__":
    for stale in FOLDER.glob("*.1"):
        stale.unlink()
    for name, source in pages().items():
        (FOLDER / name).write_text(source, encoding="ascii")
