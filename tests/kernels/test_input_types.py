"""Every way to hold the same numbers gives the same result, by the same compiled kernels."""

import numpy as np
import pytest

import vqdesign as vq
from vqdesign.kernels.jit import Kernel
from vqdesign.kernels.signature import signature_of


def strided(x):
    return np.repeat(x, 2, axis=-1)[..., ::2]


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


HOLDERS = {
    **{
        name: lambda x, name=name: x.astype(name)
        for name in ("u1", "i2", "i4", "u8", "f2", "f4", "g", ">f8", ">f4", ">i2")
    },
    "read-only": lambda x: np.frombuffer(x.tobytes()).reshape(x.shape),
    "unaligned": unaligned,
    "strided": strided,
    "strided float32": lambda x: strided(x.astype("f4")),
    "every other row": lambda x: np.repeat(x, 2, axis=0)[::2],
    "backwards": lambda x: x[::-1].copy()[::-1],
    "Fortran": np.asfortranarray,
    "list": lambda x: x.tolist(),
}


def results(hold, d):
    random = np.random.default_rng(d)
    shapes = (300, d), (70, d), (4, d), (300, 1), (300,), (d,)
    x, many, few, side, w, scales = (hold(random.integers(1, 100, s) + 0.0) for s in shapes)
    options = {"weights": w, "effort": "fast"}
    designs = [
        vq.design(x, 4, epsilon=0.5, **options),
        vq.design(x, 4, init=few, column_weights=scales, validate=many, **options),
        vq.design(x, 6, fix=few, step=1, **options),
        vq.design(x, 4, split=d if d < 3 else 2, residual=2, beam=2, **options),
        vq.channel(x, 4, ber=0.1, **options),
    ]
    if d < 3:  # failing to prove a poor codebook is slow in more
        designs.append(vq.certify(x, few, epsilon=0.5, **options))
    found = [vq.verify(x, designs[0].certificate, weights=w).lower_bound]
    for code in (few, many, *(each.code for each in designs)):
        indices = vq.encode(x, code)
        found += [indices, vq.evaluate(x, code, weights=w).distortion]
        found.append(vq.decode(np.asfortranarray(strided(indices.astype(np.uint8))), code))
    aided = vq.side_info(x, 2, side=side, **options).code
    return [
        *found,
        vq.decode(vq.encode(x, aided), aided, side=side),
        vq.remote(x, 3, target=side, **options).distortion,
        vq.reduce(x, 4, weights=w).points,
        vq.kcenter(x, 5).indices,
        vq.rnet(x, 20).indices,
        vq.nearest(x, many).indices,
        vq.nearest(x, many, slack=0.5, algorithm="net-tree").indices,
        vq.dimension(x).estimate,
    ]


@pytest.mark.parametrize("d", [1, 2, 10])
def test_no_type_or_layout_of_input_needs_another_signature(d, monkeypatch):
    calls, call = set(), Kernel.__call__

    def noted(kernel, *arguments):
        # Only arrays choose a signature, and this is much quicker than working it out.
        key = kernel.name, *kinds(arguments)
        if key not in seen:
            seen.add(key)
            calls.add((kernel.name, signature_of(kernel.py_func, arguments)))
        return call(kernel, *arguments)

    def kinds(values):
        for value in values:
            if isinstance(value, tuple):
                yield from kinds(value)
            elif isinstance(value, np.ndarray):
                yield value.dtype, value.ndim, value.flags.c_contiguous

    seen = set()
    monkeypatch.setattr(Kernel, "__call__", noted)
    expected = results(np.array, d)
    usual = set(calls)
    for name, hold in HOLDERS.items():
        np.testing.assert_equal(results(hold, d), expected, name)
        # Repeated rows are found by their bytes, in words where a row's size allows.
        assert not {call for call in calls - usual if "uint8[2]" not in call[1]}, name
