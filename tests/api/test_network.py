"""The network quantizers, through the public functions."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import vqdesign
from tests.support.networks import GAUSSIAN, SPEC, least_distortion, quantiles
from vqdesign import InputError
from vqdesign.codes.files import code_bytes
from vqdesign.codes.tables import compose
from vqdesign.spec import Structure

UNIT = vqdesign.source("gaussian")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(3000, 2))
SIDE = (X[:, 0] + RNG.normal(size=3000) > 0) * 1
NOISY = X + RNG.normal(0, 0.5, X.shape)
HEAVY = {"receives": ["common", "own"], "wants": ["a"], "weight": 10**400}
CASES = {
    "layers": (vqdesign.multiresolution, {"k": (2, 2)}),
    "packets": (vqdesign.descriptions, {"k": (2, 2), "loss": 0.2}),
    "noisy packets": (vqdesign.descriptions, {"k": (2, 2), "loss": 0.2, "ber": 0.05}),
    "side": (vqdesign.side_info, {"k": 3, "side": SIDE}),
    "layers with side": (vqdesign.multiresolution, {"k": (2, 2), "side": SIDE}),
    "broadcast": (vqdesign.broadcast, {"spec": SPEC}),
    "channel": (vqdesign.channel, {"k": 4, "ber": 0.1}),
    "erasures": (vqdesign.channel, {"k": 2, "matrix": [[0.7, 0, 0.3], [0.1, 0.8, 0.1]]}),
    "channel with side": (vqdesign.channel, {"k": 4, "ber": 0.1, "side": SIDE}),
    "remote": (vqdesign.remote, {"k": 3, "target": NOISY}),
    "remote with side": (vqdesign.remote, {"k": 3, "target": NOISY, "side": SIDE}),
}
every_case = pytest.mark.parametrize("name", CASES)


def case(name, rows=slice(None), x=X, **more):
    """Return a design on some of the rows, and the columns that it had besides them."""
    function, settings = CASES[name]
    columns = {key: settings[key][rows] for key in ("side", "target") if key in settings}
    return function(x[rows], **settings | columns | {"effort": "fast"} | more), columns


@pytest.mark.parametrize(
    ("design", "expected"),
    [
        (partial(vqdesign.channel, k=2, ber=0.1), 1 - 2 / math.pi * 0.8**2),
        (partial(vqdesign.channel, k=2, ber=0.01), 1 - 2 / math.pi * 0.98**2),
        (partial(vqdesign.channel, k=8, ber=0), GAUSSIAN[8]),
        (partial(vqdesign.multiresolution, k=(2, 2), mix=(1, 0)), GAUSSIAN[2]),
        (partial(vqdesign.multiresolution, k=(2, 2), mix=(0, 1)), GAUSSIAN[4]),
        (partial(vqdesign.descriptions, k=(2, 2), loss=0), GAUSSIAN[4]),
        (partial(vqdesign.remote, k=4, noise=0.5), (0.25 + GAUSSIAN[4]) / 1.25),
    ],
)
def test_known_values_on_the_unit_gaussian(design, expected):
    result = design(UNIT, effort="fast")
    assert result.distortion == pytest.approx(expected, rel=1e-6)
    assert vqdesign.evaluate(UNIT, result).distortion == result.distortion


def test_side_information_on_gaussian_quantiles():
    x = quantiles(20_000)
    unrelated = vqdesign.side_info(x, 4, np.random.default_rng(1).integers(0, 3, len(x)))
    assert unrelated.held_out_distortion == pytest.approx(GAUSSIAN[4], rel=0.01)
    signs = vqdesign.side_info(x, 2, np.where(x > 0, "plus", "minus"))
    assert signs.distortion == pytest.approx(GAUSSIAN[4], rel=0.01)
    assert signs.held_out_distortion == pytest.approx(GAUSSIAN[4], rel=0.01)


def test_remote_columns_of_gaussian_quantiles():
    clean, noise = (grid.ravel() for grid in np.meshgrid(quantiles(500), quantiles(200)))
    result = vqdesign.remote(clean + noise / 2, 4, clean)
    assert result.distortion == pytest.approx((0.25 + GAUSSIAN[4]) / 1.25, rel=0.01)


def test_a_remote_laplacian_is_an_estimate_that_samples_confirm():
    result = vqdesign.remote(vqdesign.source("laplacian"), 4, noise=0.5, epsilon=0.1, effort="fast")
    clean = RNG.laplace(0, 0.5**0.5, 200_000)
    found = vqdesign.evaluate(clean + RNG.normal(0, 0.5, len(clean)), result, target=clean)
    assert found.distortion == pytest.approx(result.distortion, rel=0.03)
    assert result.report()["estimated"] and result.lower_bound is None and not result.certified


@pytest.mark.parametrize(("name", "noise"), [("gaussian", 0), ("gaussian", 0.3), ("uniform", 0.1)])
def test_an_estimate_is_not_measured_on_the_training_points(name, noise):
    # With only 32 training points to a codeword, measuring on them would flatter the code.
    result = vqdesign.remote(vqdesign.source(name, 12), 512, noise=noise, effort="fast")
    rng, shape = np.random.default_rng(1), (100_000, 12)
    x = rng.normal(size=shape) if name == "gaussian" else rng.random(shape)
    sampled = vqdesign.evaluate(
        x + noise * rng.normal(size=shape), result, target=x if noise else None
    )
    assert result.distortion == pytest.approx(sampled.distortion, rel=3e-3)


def test_a_large_plane_code_is_measured_closely():
    plane = vqdesign.source("uniform", 2)
    result = vqdesign.channel(plane, 1024, 0, effort="fast")
    exact = vqdesign.evaluate(plane, result.code.tables[0][:, 0]).distortion
    assert exact * (1 - 1e-5) <= result.distortion <= exact * 1.003


def test_private_parts_are_separate_designs():
    receivers = {name: {"receives": name, "wants": name} for name in "ab"}
    spec = {**SPEC, "parts": {"a": 8, "b": 4}, "receivers": receivers}
    apart = [vqdesign.design(X[:, 0], 8).distortion, vqdesign.design(X[:, 1], 4).distortion]
    assert list(vqdesign.broadcast(X, spec).distortions.values()) == pytest.approx(apart)
    found = vqdesign.broadcast(vqdesign.source("gauss-markov:0.9", 2), spec).distortion
    assert found == pytest.approx((GAUSSIAN[8] + GAUSSIAN[4]) / 2, rel=1e-6)


@every_case
def test_simulated_transmission_gives_the_reported_distortion(name):
    (result, columns), rng, total = case(name), np.random.default_rng(5), 0.0
    network, again = result.code.network, np.tile(np.arange(len(X)), 30)
    sent = vqdesign.encode(X, result).reshape(len(X), -1)[again]
    for part, channel in enumerate(network.channels):
        if channel is not None:
            below = channel.cumsum(axis=1)[sent[:, part]] < rng.random((len(sent), 1))
            sent[:, part] = below.sum(axis=1)
    side, wanted = columns["side"][again] if "side" in columns else None, columns.get("target", X)
    if network.scenario == "descriptions":
        sent[rng.random(sent.shape) < 0.2] = -1
    for number, decoder in enumerate(network.decoders):
        choices = {
            "multiresolution": {"layers": number + 1},
            "broadcast": {"receiver": decoder.name},
        }
        output = vqdesign.decode(sent, result, side=side, **choices.get(network.scenario, {}))
        errors = np.square(output - wanted[again][:, list(decoder.columns)]).sum(axis=1)
        total += decoder.weight * errors.mean()
    assert total == pytest.approx(result.distortion, rel=0.015)


@every_case
def test_tiny_cases_match_every_encoder_and_bound_it(name):
    rows, x = slice(9), X[np.arange(9) % 6]
    result, columns = case(name, rows, x, epsilon=0.01)
    least = least_distortion(result.code.network, columns.get("target", x), columns.get("side"), x)
    assert result.distortion == pytest.approx(least, rel=1e-7)
    assert result.lower_bound <= least
    checked = vqdesign.verify(x, result.certificate.to_bytes(), codebook=result, **columns)
    assert (checked.distortion, checked.lower_bound) == (result.distortion, result.lower_bound)
    assert checked.certified == result.certified
    assert result.lower_bound > 0 or name == "channel with side"  # which has an entry for each row


@pytest.mark.parametrize("name", ["layers", "packets", "channel", "channel with side", "erasures"])
def test_the_paper_method_takes_the_best_net_points(name):
    x = X[:5, :1]
    result, columns = case(name, slice(5), x, method="paper", epsilon=0.5)
    net = vqdesign.net(x, 2 if name == "erasures" else 4, method="paper", epsilon=0.5).points
    assert all(np.isin(table, net).all() for table in result.code.tables)
    least = least_distortion(result.code.network, x, columns.get("side"), net=net)
    assert result.distortion == pytest.approx(least)


@every_case
def test_same_bytes_and_a_file_that_reads_back(name, tmp_path):
    counts = 1 + np.arange(len(X)) % 3
    weighted, columns = case(name, weights=counts, threads=1)
    shuffled = np.random.default_rng(2).permutation(np.arange(len(X)).repeat(counts))
    repeated, _ = case(name, shuffled, threads=2)
    vqdesign.save_code(path := tmp_path / "code.h5", weighted)
    assert path.read_bytes() == code_bytes(path, repeated.code, repeated.report())
    assert vqdesign.evaluate(X, path, weights=counts, **columns).distortion == weighted.distortion


def test_a_bound_that_is_tight_certifies():
    result = vqdesign.multiresolution(UNIT, (2, 2), epsilon=0.01, effort="fast")
    assert result.certified and result.lower_bound <= (GAUSSIAN[2] + GAUSSIAN[4]) / 2 + 1e-7
    assert not vqdesign.channel(UNIT, 2, 0.1, epsilon=0.01).certified


@pytest.mark.parametrize(("d", "noise"), [(1, 0), (1, 0.5), (2, 0.5)])
def test_a_certificate_for_a_source(d, noise):
    given = vqdesign.source("gauss-markov:0.9", d)
    result = vqdesign.multiresolution(given, (2, 2), noise=noise, epsilon=0.1, effort="fast")
    checked = vqdesign.verify(given, result.certificate, k=4, epsilon=0.1)
    assert checked.certified and checked.lower_bound == result.lower_bound
    with pytest.raises(InputError, match="other data"):
        vqdesign.verify(vqdesign.source("laplacian", d), result.certificate)

    def claiming(factor):
        made = result.certificate
        return replace(made, claim=replace(made.claim, distortion=result.distortion * factor))

    assert vqdesign.verify(given, claiming(1.005)).distortion == result.distortion
    for factor in (0.99999, 0, 1.02):
        with pytest.raises(InputError, match="claims a distortion"):
            vqdesign.verify(given, claiming(factor))


def test_a_plain_certificate_is_not_one_for_a_network():
    plain = vqdesign.design(X, 4, epsilon=1, effort="fast").certificate
    with pytest.raises(InputError, match="certificate: it is not for a network code"):
        vqdesign.verify(X, plain, codebook=vqdesign.multiresolution(X, (2, 2), effort="fast"))


def _edited_table(claim):
    return {"arrays": (claim.arrays[0] + 0.01, *claim.arrays[1:])}


@pytest.mark.parametrize(
    ("edit", "asked", "message"),
    [
        (lambda c: {"lower_bound": c.lower_bound * 1.001}, {}, "proves only"),
        (lambda c: {"distortion": c.distortion * 0.999}, {}, "claims a distortion"),
        (lambda c: {"epsilon": 1e-4}, {}, "does not prove the code within 0.01%"),
        (_edited_table, {}, "claims a distortion"),
        (lambda c: {"names": c.names[1:]}, {}, "malformed"),
        (lambda c: {"network": c.network.replace("[0, 1]", "[0, 0]")}, {}, "damaged"),
        (lambda c: {"network": "[]"}, {}, "damaged"),
        (lambda c: {}, {"k": 3}, "for K = 4"),
        (lambda c: {}, {"codebook": X[:4]}, "another code"),
        (lambda c: {}, {"side": 1 - SIDE}, "other data"),
        (lambda c: {}, {"side": None}, "needs side"),
    ],
)
def test_an_edited_certificate_fails(edit, asked, message):
    made = case("layers with side", epsilon=1)[0].certificate
    assert vqdesign.verify(X, made, side=SIDE).certified
    forged = replace(made, claim=replace(made.claim, **edit(made.claim)))
    with pytest.raises(InputError, match=message):
        vqdesign.verify(X, forged, **{"side": SIDE} | asked)


def test_the_search_does_not_exploit_the_levels_that_a_cell_happened_to_miss():
    rng = np.random.default_rng(6)
    x = rng.random((56_000, 2))
    side = x[:, 0] + rng.normal(0, 0.05, len(x))
    result = vqdesign.side_info(x[:16_000], 64, side[:16_000], effort="fast")
    fresh = vqdesign.evaluate(x[16_000:], result, side=side[16_000:]).distortion
    assert fresh < 1.4 * result.distortion  # about twice, on each cell's own odds


def test_held_out_rows_expose_memorising():
    rng = np.random.default_rng(4)
    result = vqdesign.side_info(
        rng.normal(size=(200, 4)), 16, rng.integers(0, 8, 200), effort="fast"
    )
    assert result.held_out_distortion > 1.5 * result.distortion


@pytest.mark.parametrize("x", [np.ones((50, 2)), np.eye(2), X[:200] * 1e-30, X[:200] + 1e9])
@pytest.mark.parametrize("name", ["layers", "noisy packets", "channel with side", "remote"])
def test_degenerate_rows(name, x):
    result, columns = case(name, slice(len(x)), x)
    assert result.distortion <= columns.get("target", x).var(axis=0).sum() * (1 + 1e-6)


@pytest.mark.parametrize("gray", [False, True])
def test_reordering_four_scalars(gray):
    result = vqdesign.reorder([0, 3, 1, 2], ber=1e-6, gray=gray)
    assert sorted(result.code.tables[0].ravel()) == [0, 1, 2, 3]
    assert result.distortion == pytest.approx(20e-6 / 4, rel=1e-4)


def test_reordered_stages_decode_alike_and_survive_errors_better():
    code = compose((RNG.normal(size=(16, 2)), RNG.normal(0, 0.3, (8, 2))), Structure(stages=2))
    result = vqdesign.reorder(code, X, ber=0.05)
    sent = vqdesign.encode(X, result)
    assert (vqdesign.decode(sent, result) == vqdesign.decode(vqdesign.encode(X, code), code)).all()
    flips = (RNG.random((30 * len(X), 2, 4)) < 0.05) @ [1, 2, 4, 8] & [15, 7]
    output = vqdesign.decode(np.tile(sent, (30, 1)) ^ flips, result)
    simulated = np.square(output - np.tile(X, (30, 1))).sum(axis=1).mean()
    assert simulated == pytest.approx(result.distortion, rel=0.03)
    assert result.distortion < 0.8 * result.distortion_before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vqdesign.channel(X, 2, matrix=[[0.5, 0.4], [0, 1]]), "row 0.*sum to 0.9"),
        (lambda: vqdesign.channel(X, 4, matrix=np.eye(2)), "2 rows"),
        (lambda: vqdesign.channel(X, 4, 1.5), "probability"),
        (lambda: vqdesign.channel(X, 4096, 0.1), "limit is 2,048"),
        (lambda: vqdesign.channel(X, 4, 0.1, method="paper", epsilon=0.5), "its limit"),
        (lambda: vqdesign.descriptions(X, (2, 2), [[1, 1, 0.5], [0, 1, 0.2]]), "sum to 0.7"),
        (lambda: vqdesign.descriptions(X, (2, 2), [[1, 1]]), "2 columns"),
        (lambda: vqdesign.multiresolution(X, (2, 2), (1, 2, 3)), "3 weights"),
        (lambda: vqdesign.multiresolution(X, (2, 2), (0, 0)), "not all zero"),
        (lambda: vqdesign.multiresolution(X, (1024, 1024)), "limit is 65,536"),
        (lambda: vqdesign.side_info(X, 2, SIDE[:5]), "has 5 rows"),
        (lambda: vqdesign.side_info(X, 2, None), "needs side"),
        (lambda: vqdesign.side_info(X, 2, [[1], [1, 2]]), "equal length"),
        (lambda: vqdesign.side_info(X, 2, 2**60 + SIDE), "not held exactly"),
        (lambda: vqdesign.multiresolution(X, [[1], [1, 2]]), "whole number"),
        (lambda: vqdesign.broadcast(X, SPEC | {"receivers": {"r": HEAVY}}), "finite number"),
        (lambda: vqdesign.decode([0], case("side")[0], side=1), "side: need"),
        (lambda: vqdesign.decode([0], case("side")[0], side=["1"]), "labels are numbers"),
        (lambda: vqdesign.side_info(UNIT, 2, SIDE), "no columns"),
        (lambda: vqdesign.broadcast(X[:, :1], SPEC), "from 1 to 1"),
        (lambda: vqdesign.remote(X, 2, noise=1), "needs vqdesign.source"),
        (lambda: vqdesign.reorder([1, 2, 3], ber=0.1), "power of two"),
        (lambda: vqdesign.decode([0], case("side")[0]), "needs side"),
        (lambda: vqdesign.decode([0], case("side")[0], side=[7]), "none of the code's labels"),
        (lambda: vqdesign.decode([[0, 2]], case("packets")[0]), r"indices\[0, 1\]"),
        (lambda: vqdesign.decode([[0, 0]], case("broadcast")[0]), "needs receiver"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()


def no_decoder_loses_to_a_constant(result, wanted):
    return max(result.distortions.values()) <= wanted.var(axis=0).sum() * (1 + 1e-11)


@pytest.mark.parametrize("seed", range(12))
def test_a_remote_code_for_an_unrelated_target_is_no_worse_than_a_constant(seed):
    rng = np.random.default_rng(seed)
    x, target = rng.normal(size=(100, 3)), rng.lognormal(size=(100, 1))
    result = vqdesign.remote(x, 4, target)
    decoded = vqdesign.decode(vqdesign.encode(x, result), result)
    assert result.distortion == pytest.approx(np.square(decoded - target).mean(), rel=1e-12)
    assert no_decoder_loses_to_a_constant(result, target)


@pytest.mark.parametrize("seed", range(3))
@every_case
def test_no_decoder_is_worse_than_a_constant(name, seed):
    rng = np.random.default_rng(seed)
    function, settings = CASES[name]
    x, target = rng.normal(size=(100, 2)), rng.lognormal(0, 2, (100, 2))
    columns = {"target": target} | ({"side": SIDE[:100]} if "side" in settings else {})
    result = function(x, **settings | columns, effort="fast")
    assert no_decoder_loses_to_a_constant(result, target)
    assert vqdesign.evaluate(x, result, **columns).distortions == result.distortions


def test_a_network_past_the_limit_is_refused_until_its_sizes_are_smaller():
    with pytest.raises(InputError, match="limit is 65,536; use smaller sizes"):
        vqdesign.descriptions(X[:50], [2048] * 8, 0.1, ber=0.01)
    assert len(vqdesign.descriptions(X[:50], [2] * 8, 0.1, effort="fast").distortions) == 256
