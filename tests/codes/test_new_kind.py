"""A new kind of code needs one module and one line, alone or inside other codes."""

import json
from dataclasses import dataclass

import h5py
import numpy as np
import pytest

import vqdesign
from tests.codes.toy import Uniform
from vqdesign import InputError
from vqdesign.codes import registry
from vqdesign.codes.additive import Additive
from vqdesign.codes.codebook import Codebook
from vqdesign.codes.composite import nested_codes
from vqdesign.codes.product import Product
from vqdesign.codes.transformed import ColumnWeights, Transform, Transformed
from vqdesign.formats.code_file import nested_record


@dataclass(frozen=True, eq=False)
class Shift(Transform):
    """A toy transform: the inner code sees the vectors less an offset."""

    offset: np.ndarray

    def encoder(self, code, slack, exact_errors):
        encode = code.encoder(slack)
        return lambda rows: encode(rows - self.offset)

    def restore(self, decoded):
        return decoded + self.offset

    def record(self, inner):
        record = nested_record("shifted", [inner])
        return record._replace(arrays={**record.arrays, "offset": self.offset})


def read_shifted(record, build):
    return Transformed(Shift(record.arrays["offset"]), *nested_codes(record, build))


@pytest.fixture(autouse=True)
def registered(monkeypatch, save):
    monkeypatch.setitem(registry.KINDS, "uniform", "tests.codes.toy:from_record")
    monkeypatch.setitem(registry.KINDS, "shifted", f"{__name__}:read_shifted")


def uniform(d, levels, step):
    return Uniform(np.full(d, -step * (levels - 1) / 2), np.full(d, step), levels)


def weighted(code):
    return Transformed(ColumnWeights(np.array([0.01, 0.04])), code)


X = np.random.default_rng(0).normal(size=(600, 2))
TOY, LINE = uniform(2, 3, 1.25), Codebook(np.array([[-1.0], [0.0], [1.0]]))
PAIR, SHIFT = Codebook(np.array([[-0.5, -0.5], [0.5, 0.5]])), Shift(np.array([0.25, -0.125]))
CODES = {
    "alone": TOY,
    "product": Product((uniform(1, 5, 0.75), LINE)),
    "residual": Additive((PAIR, uniform(2, 2, 1.0))),
    "nested": Additive((Product((LINE, uniform(1, 2, 1.5))), Transformed(SHIFT, PAIR))),
    "unlike parts": Product((Additive((LINE, Codebook(LINE.codewords / 3)), beam=2), LINE)),
    "weighted": weighted(TOY),
    "weighted product": weighted(Product((uniform(1, 5, 0.75), LINE))),
    "weighted residual": weighted(Additive((PAIR, uniform(2, 2, 1.0)))),
    "shifted": Transformed(SHIFT, TOY),
    "shifted codebook": Transformed(SHIFT, PAIR),
    "weighted and shifted": weighted(Transformed(SHIFT, PAIR)),
}
each_code = pytest.mark.parametrize("code", CODES.values(), ids=CODES)


def round_trip(x, code):
    return vqdesign.decode(vqdesign.encode(x, code), code)


def distortion(x, code):
    weights = 1 if code.column_weights is None else code.column_weights
    return (np.square(x - round_trip(x, code)) * weights).sum(axis=1).mean()


@pytest.mark.parametrize(
    ("name", "indices", "decoded"),
    [
        ("alone", [2, 1], [1.25, 0]),
        ("product", [3, 1], [0.75, 0]),
        ("residual", [1, 1, 0], [1, 0]),
        ("shifted", [2, 1], [1.5, -0.125]),
    ],
)
def test_it_encodes_and_decodes(name, indices, decoded):
    assert vqdesign.encode([[1, -0.25]], CODES[name]).tolist() == [indices]
    assert vqdesign.decode([indices], CODES[name]).tolist() == [decoded]


@each_code
def test_it_is_saved_and_loaded_whole(code):
    vqdesign.save_code("code.h5", vqdesign.certify(X[:4], code, 1.0))
    loaded = vqdesign.load_code("code.h5")
    assert np.array_equal(round_trip(X, loaded), round_trip(X, code))
    assert vqdesign.evaluate(X, loaded).facts == vqdesign.evaluate(X, code).facts


@each_code
@pytest.mark.parametrize("format", ["text", "packed-lsb", "packed-msb"])
def test_the_commands_stream_it(code, format, run):
    np.save("x.npy", X)
    vqdesign.export(code, "h5", "code.h5")
    run("encode", "x.npy", "--codebook", "code.h5", "--format", format, "-o", "indices")
    run("decode", "indices", "--codebook", "code.h5", "--format", format, "-o", "y.npy")
    assert np.array_equal(np.load("y.npy"), round_trip(X, code))


@each_code
def test_it_is_measured_on_rows_a_streamed_set_and_a_source(code, small, run):
    assert vqdesign.evaluate(X, code).distortion == pytest.approx(distortion(X, code), rel=1e-12)
    many = np.random.default_rng(1).normal(size=(30_000, 2))
    np.save("many.npy", many)
    vqdesign.save_code("code.h5", code)
    report = json.loads(
        run("evaluate", "many.npy", "--codebook", "code.h5", "--report", "-").stdout
    )
    assert report["streamed"] and report["rate"] == pytest.approx(np.log2(code.sizes).sum())
    assert report["distortion"] == pytest.approx(distortion(many, code), rel=1e-12)
    on_source = vqdesign.evaluate(vqdesign.source("gaussian", 2), code)
    assert on_source.distortion == pytest.approx(report["distortion"], rel=0.05)


@each_code
def test_it_gets_a_true_bound_in_its_own_metric(code):
    x = X[:150]
    result = vqdesign.certify(x, code, 0.5, effort="fast")
    best = vqdesign.design(x, int(np.prod(code.sizes)), column_weights=code.column_weights)
    assert result.distortion == pytest.approx(distortion(x, code), rel=1e-12)
    assert best.distortion / 3 < result.lower_bound <= best.distortion
    assert result.codebook is result.code and result.certificate is None


@each_code
def test_formats_that_cannot_hold_it_refuse_it(code):
    is_of_codebooks = code is CODES["unlike parts"]  # which C can decode in any arrangement
    for format in ("c", "codec2", "sptk", "faiss", "npy", "csv")[is_of_codebooks:]:
        with pytest.raises(InputError, match=f"the format {format} cannot hold .*for_format"):
            vqdesign.export(code, format)
    with pytest.raises(InputError, match=r"cannot hold .* \.h5"):
        vqdesign.save_code("code.csv", code)


def test_a_code_inside_another_has_no_metric_of_its_own():
    for build in (
        lambda code: Product((code, LINE)),
        lambda code: Additive((PAIR, code)),
        weighted,
    ):
        with pytest.raises(InputError, match="belong to the whole code"):
            build(weighted(PAIR))


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("codes", None, "lacks 'codes'"),
        ("codes", 0, "number of codes"),
        ("codes", "two", "number of codes"),
        ("codes", 1, "counts 1 codes, but holds more"),
        ("codes", 2**40, "lacks 'code3.code'"),
        ("code2.code", "lattice", "kind 'lattice'; upgrade"),
        ("code2.levels", -1, "levels"),
        ("code2.grid", None, "lacks 'grid'"),
        ("code2.grid", np.ones((2, 3)), "different widths"),
        ("code1.codebook", np.full((2, 2), np.nan), "nan"),
        ("code1.column_weights", np.ones(2), "belong to the whole code"),
        ("column_weights", np.ones(3), "has 3 values"),
    ],
)
def test_a_damaged_file_is_refused(field, value, message):
    vqdesign.save_code("code.h5", CODES["residual"])
    with h5py.File("code.h5", "r+") as file:
        holder = file if field in file or isinstance(value, np.ndarray) else file.attrs
        holder.pop(field, None)
        if value is not None:
            holder[field] = value
    with pytest.raises(InputError, match=f"^code.h5: .*{message}"):
        vqdesign.load_code("code.h5")
