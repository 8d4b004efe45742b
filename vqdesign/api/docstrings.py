"""The text of the parameters that several public functions share, written once."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_SHARED = {
    "x": """x : array of shape (n, d), `files` or `source`
    The vectors, of any real type. A flat list has d = 1. They are never changed.""",
    "rows": """x : array of shape (n, d)
    The vectors, of any real type. A flat list has d = 1. They are never changed.""",
    "k": """k : int
    The number of codewords, at most the number of distinct rows.""",
    "codebook": """codebook : array of shape (k, d), Code, Design or path
    Or a list with an array or a path for each table. If the code and the vectors both name
    their columns, as a DataFrame does, they are matched by name.""",
    "weights": """weights : array of shape (n,), optional
    A non-negative weight for each row. A whole weight equals that many repeats.""",
    "epsilon": """epsilon : float, optional
    Try to prove that the distortion is at most 1 + epsilon times the least possible.""",
    "stage_epsilon": """epsilon : float, optional
    The accuracy that the cells must allow. A smaller one gives finer cells.""",
    "effort": """effort : {"draft", "fast", "normal", "best"}, default "normal"
    How much work may be done. It is counted, not timed, so results do not depend on load.""",
    "method": """method : {"adaptive", "paper"}, default "adaptive"
    "paper" is the construction of Effros and Schulman as published. It needs `epsilon`.""",
    "threads": """threads : int, optional
    By default, as many as the job may use. The result does not depend on it.""",
    "artifacts": """artifacts : path, optional
    A folder in which work is saved, so that a stopped or a later run can go on from it.""",
    "column_weights": """column_weights : array of shape (d,), or mapping by name, optional
    A positive weight on each column's squared error. It replaces any that a given code has.""",
    "cosine": """cosine : bool, default False
    Compare directions: scale each row to length 1, and each codeword of a plain codebook.
    A code remembers it. Squared error is then 2 − 2 × cosine similarity.""",
    "beam": """beam : int, optional
    How many partial sums the search of a residual code keeps, in place of the code's own.""",
    "keep_and_distances": """keep : str or list of str, optional
    Columns of a DataFrame or an Arrow table to copy into the result. They are no coordinates.
distances : bool, default False
    Add each row's squared error, whose mean is the distortion.""",
    "vqz_format": """format : {"vqz"}, optional
    Give the bytes of a compressed .vqz file, which `decode` reads. An array may then have more
    axes, of which the last make a vector, and the file remembers its shape.""",
    "slack": """slack : float, default 0
    Allow a match up to 1 + slack times as far as the nearest, where that is faster.""",
    "validate": """validate : array of shape (m, d), `files` or `source`, optional
    More vectors, which are not trained on, for `held_out_distortion`.""",
    "side_and_target": """side, target : arrays of n rows, optional
    Each row's side information and target, for a network code that was designed with them.""",
    "network_x": """x : array of shape (n, d), or source
    The vectors that the encoder sees. They must fit in memory.""",
    "hidden_from_encoder": """side : array of shape (n,) or (n, s), optional
    Side information: what the decoders know of each row, and the encoder does not. Labels, or
    numbers, which are quantized to `side_levels`.
side_levels : int, optional
    By default, text and up to 256 whole numbers are labels, and other numbers get 16 levels.
target : array of shape (n, m), optional
    The rows that the decoders should rebuild, if not `x`. The encoder does not see them.
noise : float, optional
    For a source: the standard deviation of Gaussian noise added to the encoder's input.""",
    "channel": """ber : float, optional
    The bit error rate: the probability that the channel flips each bit of an index.
gray : bool, default False
    With `ber`: the indices are Gray-coded before they are sent.
matrix : array of shape (k, symbols), optional
    In place of `ber`: row i and column j hold the probability that index i arrives as j.""",
    "layout": """layout : mapping, optional
    Set by the command line: where the training file kept each column. The code saves it.""",
    "network_design": """Design
    Give it to `encode`, `decode`, `evaluate` and `save_code`. Its `distortion` is the weighted
    mean of its `distortions`, which has one for each decoder by name. `held_out_distortion` is
    that of a design on four fifths of the rows, measured on the rest.""",
}
_PLACEHOLDER = re.compile(r"^\{(\w+)\}$", re.MULTILINE)


def shared_parameters(function: Function) -> Function:
    """Replace each line of the docstring such as `{weights}` by that parameter's text."""
    text = inspect.cleandoc(function.__doc__ or "")
    function.__doc__ = _PLACEHOLDER.sub(lambda found: _SHARED[found[1]], text)
    return function
