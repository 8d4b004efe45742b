"""How `--help` and the man pages list a command: its options under headings."""

from typing import Any

import click

# A list that is no longer than this is read more easily without headings.
_MOST_UNGROUPED = 6
_FLAG_WIDTH = 22  # the same under every heading, so that the explanations line up
_MAIN = "Options"
# Each heading, in order, and its flags. An option that is required, or not here, comes first.
_HEADINGS = {
    "Kind of code": "--split --residual --beam --trellis --for --step --range --column-weights",
    "Starting point": "--init --fix",
    "Channel": "--ber --gray --matrix",
    "Network decoders": "--side --side-levels --target --noise --receiver --lost --layers",
    "C and SPTK formats": "--name --ctype --frac-bits --sptk-version",
    "Proof and method": "--epsilon --certificate --method",
    "Reading the input": "--source --columns --weights --dataset --dim --block --dtype "
    "--header --by-position --query-columns --query-dataset --codebook-dtype",
    "Reporting": "--report --validate --plot --quiet",
    "Running": "--threads --scheduler --artifacts --help",
}
_HEADING_OF = {flag: heading for heading, flags in _HEADINGS.items() for flag in flags.split()}


class Command(click.Command):
    """A command whose options are listed under headings.

    `main_options` lists flags that come first here, though other commands have them elsewhere.
    """

    def __init__(self, *args: Any, main_options: str = "", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.main_options = main_options.split()

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, options in sections(ctx).items():
            with formatter.section(heading):
                rows = [(usage(each).ljust(_FLAG_WIDTH), explanation(each)) for each in options]
                formatter.write_dl(rows, col_max=_FLAG_WIDTH)


class Group(click.Group):
    """Lists its commands in the order that they were added."""

    command_class = Command

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def sections(ctx: click.Context) -> dict[str, list[click.Option]]:
    """Return the options of the context's command, by heading."""
    params = ctx.command.get_params(ctx)
    options = [p for p in params if isinstance(p, click.Option) and not p.hidden]
    if len(options) <= _MOST_UNGROUPED:
        return {_MAIN: options}
    first = getattr(ctx.command, "main_options", ())
    found: dict[str, list[click.Option]] = {heading: [] for heading in (_MAIN, *_HEADINGS)}
    for option in options:
        flag = max(option.opts, key=len)
        is_main = option.required or flag in first
        found[_MAIN if is_main else _HEADING_OF.get(flag, _MAIN)].append(option)
    return {heading: listed for heading, listed in found.items() if listed}


def usage(option: click.Option) -> str:
    """Return an option as it is typed: `-o, --output FILE`."""
    flags = ", ".join([*sorted(option.opts, key=len), *option.secondary_opts])
    if option.is_flag:
        return flags
    choices = "|".join(map(str, getattr(option.type, "choices", ())))
    return f"{flags} {option.metavar or choices or (option.name or '').upper()}"


def explanation(option: click.Option) -> str:
    """Return an option's help, with its default or that it is required."""
    default = option.show_default if isinstance(option.show_default, str) else option.default
    ending = f" Default: {default}." if option.show_default else " Required." * option.required
    return (option.help or "") + ending
