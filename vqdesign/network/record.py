"""Save a network code in a file or a certificate, and read it back."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np

from vqdesign.arrays import LARGEST, Numbers
from vqdesign.errors import InputError
from vqdesign.formats.code_file import Record
from vqdesign.network.code import Estimator, LevelDistribution, NetworkCode, SideModel
from vqdesign.network.model import MOST_PARTS, Decoder, Network
from vqdesign.network.side import SideLevels


def to_record(code: NetworkCode) -> Record:
    """Return the arrays and the JSON description. Their names are part of the file format."""
    network, side, side_model = code.network, code.side, code.side_model
    arrays: dict[str, Any] = {f"table{n + 1}": table for n, table in enumerate(code.tables)}
    arrays |= {f"channel{n + 1}": matrix for n, matrix in enumerate(network.channels)}
    if code.estimator:
        arrays |= {f"estimator_{key}": a for key, a in code.estimator._asdict().items()}
    if side_model and side:
        arrays |= {"cell_sites": side_model.sites, "cell_anchors": side_model.mean_estimates}
        names = "cell_starts", "cell_levels", "cell_chances", "cell_means"
        arrays |= zip(names, side_model.distribution, strict=True)
    arrays["side_codebook"] = side.codebook if side else None
    shape = {
        "scenario": network.scenario,
        "sizes": network.sizes,
        "decoders": list(map(asdict, network.decoders)),
        "sources": network.sources,
        "width": code.width,
        "labels": side.labels.tolist() if side and side.labels is not None else None,
        "layout": code.layout,
    }
    present = {name: array for name, array in arrays.items() if array is not None}
    return Record(code.kind, present, {"network": json.dumps(shape)}, code.columns)


def contents(record: Record) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return all that tells one code from another. The layout of its training file does not."""
    shape = json.loads(record.attributes.get("network", "{}")) | {"layout": None}
    return shape, {name: (array.shape, array.tobytes()) for name, array in record.arrays.items()}


def from_record(record: Record, _build: object = None) -> NetworkCode:
    """Build the code in a file, checking every shape that a kernel relies on."""
    try:
        return _built(json.loads(record.attributes["network"]), record)
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise InputError("is damaged: the description of its network is malformed") from error


def _built(shape: dict[str, Any], record: Record) -> NetworkCode:
    def array(name: str, *lengths: int | None, dtype: type = np.float64) -> Numbers:
        found = np.asarray(record.arrays[name])
        fits = found.ndim == len(lengths) and found.size and (np.abs(found) <= LARGEST).all()
        _require(
            fits and all(n in (None, m) for n, m in zip(lengths, found.shape, strict=True)), name
        )
        return np.require(found, dtype, ["C", "W", "A"])

    sizes, width = tuple(map(int, shape["sizes"])), int(shape["width"])
    decoders = tuple(
        Decoder(str(d["name"]), float(d["weight"]), tuple(d["parts"]), tuple(d["columns"]))
        for d in shape["decoders"]
    )
    channels = tuple(
        array(name, size, None) if (name := f"channel{part + 1}") in record.arrays else None
        for part, size in enumerate(sizes)
    )
    for probabilities in (channel for channel in channels if channel is not None):
        _require(
            probabilities.min() >= 0 and np.abs(probabilities.sum(axis=1) - 1).max() < 1e-12,
            "channel",
        )
    _require(1 <= len(sizes) <= MOST_PARTS, "sizes")
    sources = tuple(map(tuple, shape["sources"]))
    network = Network(str(shape["scenario"]), sizes, channels, decoders, sources)
    estimator, side, side_model, d = None, None, None, width
    if "estimator_sites" in record.arrays:
        sites = array("estimator_sites", None, width)
        values = array("estimator_values", len(sites), None)
        d = values.shape[1]
        estimator = Estimator(sites, values, array("estimator_slopes", len(sites), width, d))
    if shape["labels"] is not None:
        side = SideLevels(labels=np.array(shape["labels"]))
    elif "side_codebook" in record.arrays:
        side = SideLevels(codebook=array("side_codebook", None, None))
    levels = len(side) if side else 1
    if levels > 1:
        sites = array("cell_sites", None, width)
        starts = array("cell_starts", len(sites) + 1, dtype=np.int64)
        own = array("cell_levels", starts[-1], dtype=np.int32)
        ordered = starts[0] == 0 and (np.diff(starts) > 0).all()
        _require(ordered and own.min() >= 0 and own.max() < levels, "cells")
        distribution = LevelDistribution(
            starts, own, array("cell_chances", len(own)), array("cell_means", len(own), d)
        )
        side_model = SideModel(sites, array("cell_anchors", len(sites), d), distribution)
    for decoder in decoders:
        for listed, count in ((decoder.columns, d), (decoder.parts, len(sizes))):
            known = [number for number in listed if type(number) is int and 0 <= number < count]
            _require(list(listed) == sorted(set(known)), "decoders")
        _require(decoder.columns and 0 <= decoder.weight <= 1 and min(sizes) > 0, "decoders")
    _require(len({part for decoder in decoders for part in decoder.parts}) == len(sizes), "parts")
    _require(0 <= float(shape["layout"].get("noise", 0)) <= LARGEST, "noise")
    network.check_size(levels)
    tables = tuple(
        array(f"table{n + 1}", network.symbols(decoder), levels, len(decoder.columns))
        for n, decoder in enumerate(decoders)
    )
    return NetworkCode(network, tables, width, estimator, side_model, side, dict(shape["layout"]))


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise InputError(f"is damaged: its {what} does not fit its network")
