"""Shorthand for the tests of every format's reader."""

import pytest

from vqdesign.errors import InputError
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.reading import read_vectors


def read(*paths, **options):
    """Return the rows and weights as lists, and the notes as one text."""
    notes = []
    rows, weights = read_vectors(paths, ReadOptions(**options), notes)
    return rows.tolist(), None if weights is None else weights.tolist(), "\n".join(notes)


def rows_of(*paths, **options):
    return read(*paths, **options)[0]


def refusal(*paths, **options):
    """Return the message, which must be one line that names the file or the option."""
    with pytest.raises(InputError) as caught:
        read(*paths, **options)
    message = str(caught.value)
    assert "\n" not in message
    assert message.startswith((*map(str, paths), "--"))
    return message
