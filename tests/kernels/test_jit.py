"""How arguments, results and exceptions pass between Python and a kernel."""

import sys
import weakref
from typing import NamedTuple

import numba
import numpy as np
import pytest

from vqdesign.arrays import Floats
from vqdesign.kernels.jit import kernel


class Pair(NamedTuple):
    values: Floats
    scale: float


@kernel
def echo(count: int, share: float, flag: bool, bits: np.uint64):
    return count, (share, np.float32(share)), flag, bits, np.int32(-count)


@kernel
def corner(matrix):
    return matrix[-1, -1] + matrix[0, -1]


@kernel
def scale(pair: Pair, span: tuple[int, int]):
    if span[1] > len(pair.values):
        raise ValueError("too long")
    for i in range(span[0], min(span[1], 100)):
        pair.values[i] *= pair.scale


def test_scalars_of_any_kind_take_the_annotated_type():
    top = 2**64 - 1
    assert echo(-1, -1.0, False, top) == (-1, (-1.0, -1.0), False, top, 1)
    assert echo(np.uint8(3), 2, np.True_, np.uint64(7)) == (3, (2.0, 2.0), True, 7, -3)
    assert echo(np.int32(3), np.float32(0.5), 1, 7)[1:3] == ((0.5, 0.5), True)
    assert len(echo._entries) == 1


@pytest.mark.parametrize("wrong", [(1.5, 1.0, True, 1), (2**63, 1.0, True, 1), (1, "1", 1, 1), ()])
def test_a_value_that_does_not_fit_is_refused(wrong):
    with pytest.raises(TypeError, match="echo"):
        echo(*wrong)


def test_each_dtype_and_layout_is_read_rightly():
    matrix = np.arange(12.0).reshape(3, 4) - 20
    frozen = np.frombuffer(matrix.tobytes()).reshape(3, 4)
    for each in (matrix, frozen, matrix.T, matrix[::-1, ::2], matrix.astype(np.int64)) * 2:
        assert corner(each) == corner.py_func(each)
    assert len(corner._entries) == 3
    with pytest.raises(TypeError):
        corner(matrix.astype(matrix.dtype.newbyteorder()))
    assert weakref.proxy(matrix).__class__ is np.ndarray
    with pytest.raises(TypeError):
        corner(weakref.proxy(matrix))


def test_tuples_and_exceptions_pass_and_nothing_leaks():
    pair = Pair(np.ones(3), 2)
    assert scale(pair, (1, np.int32(3))) is None and pair.values.tolist() == [1, 2, 2]
    with pytest.raises(ValueError, match="too long"):
        scale(pair, (0, 4))
    watched = pair, pair.values, NotImplemented, np.ndarray
    before = list(map(sys.getrefcount, watched))
    for _ in range(100):
        scale(pair, (0, 0))
    assert list(map(sys.getrefcount, watched)) == before


def test_other_users_of_numba_in_the_process_are_not_disturbed():
    from vqdesign.kernels import internals

    def body(x):
        return max(x[0] ** 3, min(x[1], 2))

    internals.compile_kernel(body, ("int64[1]",))
    assert numba.njit(body)(np.array([-2, 5])) == 2
