"""The one exception that users are meant to see, and how one message serves both interfaces.

A message is written once, with `option`, `element`, `position`, `command` or `either` wherever
Python and the command line differ:

    raise InputError(f"{option('k')} is 9; lower it, or try {option('effort', 'best')}")

    Python:        k is 9; lower it, or try effort="best"
    command line:  -k is 9; lower it, or try --effort best

These helpers return marked text: a plain string that holds both wordings, so it can be joined,
cached and sent to a worker like any other. `Message` resolves the marks where text leaves the
package: in an `InputError`, a result's advice, a report's notes and a warning.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

# No file name or argument can hold a NUL, and `wording.quoted` escapes it in other user text.
_MARKED = re.compile("\0<([^\0]*)\0\\|([^\0]*)\0>")


def either(python: str, command_line: str) -> str:
    """Return marked text that reads one way in Python, and another on the command line."""
    return f"\0<{Message(python)}\0|{Message(command_line).command_line}\0>"


@cache  # checks name their parameter before they know of a fault
def _named(name: str) -> str:
    return either(name, _flag(name))


def _flag(name: str) -> str:
    return "-" * min(len(name), 2) + ("for" if name == "for_format" else name.replace("_", "-"))


def option(name: str, value: object = None) -> str:
    """Name a parameter, and a value for it if given: `effort="best"`, or `--effort best`.

    `name` is the parameter's. The values True and False are switches: `--header`, `--no-header`.
    """
    if value is None:
        return _named(name)
    flag = _flag(name)
    literal = f'"{value}"' if isinstance(value, str) else value
    switch = flag if value else f"--no-{flag[2:]}"
    return either(f"{name}={literal}", switch if isinstance(value, bool) else f"{flag} {value}")


def position(index: int) -> str:
    """Number one of several things: Python counts from 0, and the command line from 1."""
    return either(f"{index:,}", f"{index + 1:,}")


def element(array: str, row: int, column: int = 0, width: int = 1) -> str:
    """Name one value of an array: `x[3, 1]`, or `x, row 4, column 2` on the command line.

    Rows of `width` 1 may have come as a flat list, so there the row alone names it.
    """
    if width == 1:
        return either(f"{array}[{row}]", f"{array}, row {row + 1}")
    return either(f"{array}[{row}, {column}]", f"{array}, row {row + 1}, column {column + 1}")


def command(name: str) -> str:
    """Name a function, or the command that calls it."""
    return either(f"vqdesign.{name}()", f"`vqdesign {name}`")


class Message(str):
    """Marked text, resolved: the string is Python's wording, and it remembers the other."""

    marked: str

    def __new__(cls, text: str) -> "Message":
        marked = text.marked if isinstance(text, Message) else text
        message = super().__new__(cls, _MARKED.sub(r"\1", marked))
        message.marked = marked
        return message

    @property
    def command_line(self) -> str:
        return _MARKED.sub(r"\2", self.marked)


# What a message calls the vectors when it has no file to name, and a distribution in their place.
VECTORS = either("x", "vectors")
SOURCE = either("vqdesign.source()", "--source")


class InputError(ValueError):
    """The input cannot be used. The message is one line: where, why, and what to do.

    Examples
    --------
    >>> try:
    ...     vqdesign.design([1, 2], 3)
    ... except vqdesign.InputError as error:
    ...     print("only 2 distinct rows" in str(error))
    True
    """

    message: Message

    def __init__(self, text: str) -> None:
        message, handled = Message(text), sys.exc_info()[1]
        # f"{name}: {error}" holds only Python's wording of the error, so put its marks back.
        if isinstance(handled, InputError) and handled.message.marked not in message.marked:
            before, found, after = message.marked.rpartition(handled.message)
            if found:
                message = Message(before + handled.message.marked + after)
        super().__init__(message)
        self.message = message

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickle without `__init__`, to which a subclass may give other arguments."""
        return ValueError.__new__, (type(self), *self.args), vars(self)


@contextmanager
def about(name: object) -> Iterator[None]:
    """Start the message of any InputError with the file or the parameter that it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


@contextmanager
def renaming(name: str, wording: str) -> Iterator[None]:
    """Reword a parameter in errors, where a check is shared with a caller that has another."""
    try:
        yield
    except InputError as error:
        if option(name) not in (text := error.message.marked):
            raise
        raise InputError(text.replace(option(name), wording)) from None


class UnfitCodeError(InputError):
    """An export format has no place for a code of this kind or shape, whatever its numbers."""


class TooFewRowsError(InputError):
    """The data cannot give K distinct codewords a use. `at_most` returns fewer instead."""


class TooManyCodewordsError(TooFewRowsError):
    """K codewords were asked for, but `enough` of them, which is fewer, do as well."""

    def __init__(self, k: int, enough: int) -> None:
        super().__init__(
            f"{option('k')} is {k}, but {enough} codewords already code every row as closely "
            f"as it can be coded; lower {option('k')}"
        )
        self.k, self.enough = k, enough
