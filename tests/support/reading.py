"""Shorthand for the tests of every format's reader."""

import pytest

from vqdesign.errors import InputError, Message
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.reading import read_vectors


def read(*paths, **options):
    """Return the rows and weights as lists, and the notes as one text."""
    notes = []
    rows, weights = read_vectors(paths, ReadOptions(**options), notes)
    return (
        rows.tolist(),
        None if weights is None else weights.tolist(),
        Message("\n".join(notes)).command_line,
    )


def rows_of(*paths, **options):
    return read(*paths, **options)[0]


def refusal(*paths, **options):
    """Return the message as a command shows it: one line that names the file or the option."""
    with pytest.raises(InputError) as caught:
        read(*paths, **options)
    message = caught.value.message.command_line
    assert "\n" not in message
    assert message.startswith((*map(str, paths), "--"))
    return message
