"""Quantize a model, from file to file."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from fractions import Fraction
from hashlib import sha256
from typing import Any

from vqdesign import progress
from vqdesign.codes.training.parallel import quietly
from vqdesign.errors import InputError, option
from vqdesign.formats.artifacts import Artifacts
from vqdesign.formats.suffixes import FilePath
from vqdesign.tensors.coded import Layout
from vqdesign.tensors.container import KEY, part_names, writing_codes
from vqdesign.tensors.fit import Fitted, fit
from vqdesign.tensors.importance import read_weights, spread_shape
from vqdesign.tensors.model import Model, is_floating, raw_bytes
from vqdesign.tensors.values import in_rows
from vqdesign.version import VERSION
from vqdesign.wording import listed

_SMALL_TABLES = 1 << 22  # values; tables up to this size may be larger than their tensor


@dataclass(frozen=True)
class Settings:
    """How each tensor is coded. See `Layout`; here, `axis` may count from the end."""

    bits: int
    dim: int
    block: int | None
    group: int | None
    axis: int


def plan(
    model: Model, settings: Settings, include: Sequence[str], exclude: Sequence[str]
) -> dict[str, Layout]:
    """Return the layout of each tensor that gets a code. It reads none of them."""
    if KEY in (model.metadata or {}):
        raise InputError(f"{model.name}: is quantized already; give the original model")
    if "__metadata__" in model.tensors:
        raise InputError(f"{model.name}: no tensor of safetensors can be '__metadata__'; rename it")
    able = [
        name
        for name, (kind, shape, size, _) in model.tensors.items()
        if is_floating(kind) and len(shape) >= 2 and size
    ]
    included = _matches(model, "include", include, able) if include else set(able)
    chosen = included - _matches(model, "exclude", exclude, list(model.tensors))
    return {name: _layout(model, name, settings) for name in able if name in chosen}


def _matches(model: Model, what: str, patterns: Sequence[str], names: list[str]) -> set[str]:
    matched: set[str] = set()
    for pattern in patterns:
        if not (own := {name for name in names if fnmatchcase(name, pattern)}):
            others = any(fnmatchcase(name, pattern) for name in model.tensors)
            kind = "floating-point tensor of two or more axes" if others else "tensor"
            raise InputError(
                f"{model.name}: {option(what)} {pattern!r} matches no {kind}; a pattern must match "
                f"a whole name, such as {listed(list(map(repr, names)), 3) or 'weight'}"
            )
        matched |= own
    return matched


def _layout(model: Model, name: str, settings: Settings) -> Layout:
    kind, shape, _, _ = model.tensors[name]
    if not -len(shape) <= settings.axis < len(shape):
        raise InputError(
            f"{_place(model, name)}: has the shape {shape}, so {option('axis')} cannot be "
            f"{settings.axis}; choose another, or have the tensor copied by {option('exclude')}"
        )
    if taken := [part for part in part_names(name) if part in model.tensors]:
        raise InputError(f"{_place(model, taken[0])}: a code needs that name; rename the tensor")
    layout = Layout(kind, shape, **asdict(settings) | {"axis": settings.axis % len(shape)})
    if math.prod(layout.tables_shape) > max(layout.size, _SMALL_TABLES):
        raise InputError(
            f"{_place(model, name)}: its tables would be larger than itself; lower "
            f"{option('bits')}" + f", or raise {option('group')}" * bool(layout.group)
        )
    return layout


def check_importance(importance: Model, layouts: dict[str, Layout]) -> list[str]:
    """Refuse weights that do not fit. Returns a note on the tensors that have none."""
    without = [name for name in layouts if name not in importance.tensors]
    if layouts and len(without) == len(layouts):
        raise InputError(
            f"{importance.name}: names none of the tensors to quantize; save each one's weights "
            f"under its own name, such as {without[0]!r}"
        )
    for name, layout in layouts.items():
        if name in importance.tensors:
            spread_shape(importance.tensors[name], layout, _place(importance, name))
    names = listed(list(map(repr, without)), 4)
    return [f"{importance.name} has no weights for {names}, so the default applies"] * bool(names)


def quantize(
    model: Model,
    layouts: dict[str, Layout],
    importance: Model | None,
    output: FilePath,
    artifacts: Artifacts | None,
) -> dict[str, Any]:
    """Write the quantized file, and return the report's fields."""
    lines: list[dict[str, Any]] = []
    weights = sum(layout.size for layout in layouts.values())
    energy, error = Fraction(0), Fraction(0)  # floats could overflow
    with (
        writing_codes(model, output) as writer,
        progress.task("quantize", weights, "weights") as bar,
    ):
        for name, layout in layouts.items():
            fitted = _fitted(model, name, layout, importance, artifacts)
            writer.add(name, layout, fitted.coded)
            size = sum(part.nbytes for part in fitted.coded.parts.values())
            about = {"name": name, "shape": list(layout.shape), "bytes": size}
            lines.append(about | _figures(fitted.energy, fitted.error, size, layout.size))
            energy += Fraction(fitted.energy) * Fraction(fitted.unit) ** 2
            error += Fraction(fitted.error) * Fraction(fitted.unit) ** 2
            bar.advance(layout.size)
    size = sum(line["bytes"] for line in lines)
    copied = [tensor for name, tensor in model.tensors.items() if name not in layouts]
    return {
        "quantized_tensors": len(layouts),
        "copied_tensors": len(copied),
        "quantized_weights": weights,
        **_figures(energy, error, size, weights),
        "bytes_before": sum(tensor.size for tensor in model.tensors.values()),
        "bytes_after": size + sum(tensor.size for tensor in copied),
        "tensors": sorted(lines, key=lambda line: -line["relative_error"]),
    }


def _figures(
    energy: Fraction | float, error: Fraction | float, size: int, weights: int
) -> dict[str, Any]:
    relative = float(error / energy) if energy else 0.0
    return {
        "bits_per_weight": 8 * size / weights if weights else None,
        "relative_error": relative,
        "snr_db": -10 * math.log10(relative) if relative else None,
    }


def _fitted(
    model: Model, name: str, layout: Layout, importance: Model | None, artifacts: Artifacts | None
) -> Fitted:
    """A saved code is found by all that it depends on, which the tensor's name is not."""
    weights = None
    if importance and name in importance.tensors:  # first, since it may be the larger to transpose
        weights = read_weights(importance.tensors[name], layout, _place(importance, name))
    flat = in_rows(model.tensors[name].read(), layout.axis)
    key: dict[str, Any] = {"version": VERSION, **asdict(layout)}
    if artifacts:
        arrays = [flat] if weights is None else [flat, weights]
        key["values"] = [f"{a.dtype} {sha256(raw_bytes(a).data).hexdigest()}" for a in arrays]
        if saved := artifacts.load("tensor", key, Fitted):
            return saved
    with quietly():
        fitted = fit(flat, layout, weights, _place(model, name))
    if artifacts:
        artifacts.save("tensor", key, fitted)
    return fitted


def _place(model: Model, name: str) -> str:
    return f"{model.name}, tensor {name!r}"
