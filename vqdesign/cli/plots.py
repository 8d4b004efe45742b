"""The pictures behind --plot. Import this only to draw one: it loads matplotlib."""

import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from vqdesign.api.datasets import Vectors
from vqdesign.api.plot_sample import PlotSample, plot_sample
from vqdesign.api.results import Points
from vqdesign.arrays import Floats
from vqdesign.codes.code import Code
from vqdesign.formats.pictures.layout import COLOUR, INKS, PIXEL, layout_of

_INK, _DATA, _BLUE = "#1a1a1a", "#9fb4c7", "#2166ac"
_PIXELS = 900  # along each side of the grid on which cells are traced
_MOST_MARKS = 20_000
_CURVES = {"k": "codebook size", "bits": "bit budget", "rate": "mean code length"}
_CHANNELS = dict(zip("rgb", COLOUR, strict=True))


def code_picture(path: str, data: Vectors, code: Code, distortion: float) -> bytes:
    """Draw the codewords over the data. Of a code of several tables, only those in use."""
    shown, encode = plot_sample(data, code.cosine), code.encoder()
    used, cells = np.unique(encode(shown.rows)[0], axis=0, return_inverse=True)
    if len(code.sizes) == 1:
        used = np.arange(code.k, dtype=np.int32)[:, None]
    size = (
        " × ".join(map(str, code.sizes)) if len(code.sizes) <= 4 else f"{len(code.sizes)} tables of"
    )
    size += f" {code.k}" * (len(code.sizes) > 4)
    what = f"{size} codewords" if code.structure else f"{code.kind} code"
    title, codewords = f"{what}, distortion {distortion:.4g}", code.decode(used)
    as_colours = _colouring(code, shown)
    axes = _over_data(shown, cells.ravel(), title, as_colours and as_colours(shown.rows))
    _mark(axes, shown, codewords, as_colours and as_colours(codewords))
    if code.d <= 2:
        _trace_cells(axes, code)
    return _bytes(path, axes)


def _colouring(code: Code, shown: PlotSample) -> Callable[[Floats], Floats] | None:
    """If the code is a palette, return what turns vectors into red, green and blue from 0 to 1."""
    names = tuple(_CHANNELS.get(name.lower(), name.lower()) for name in code.columns or ())
    layout = layout_of(names)
    if layout is None or layout.block != PIXEL or layout.channels == INKS or code.cosine:
        return None
    places = [names.index(name) for name in layout.names()]
    places = places[:3] if "red" in layout.channels else places[:1] * 3
    # A table of colours, unlike a picture, may give them as fractions.
    are_fractions = shown.rows.max() <= 1 and (shown.rows % 1).any()
    peak = 1 if are_fractions else layout.peak
    return lambda vectors: np.clip(vectors[:, places] / peak, 0, 1)


def points_picture(path: str, data: Vectors, stage: str, result: Points) -> bytes:
    """Draw a partition's cells and centroids, or a net's points, over the data."""
    shown = plot_sample(data)
    cells = None if result.row_cells is None else result.row_cells[shown.chosen]
    what = "net points" if stage == "net" else "cells, and their centroids"
    axes = _over_data(shown, cells, f"{len(result.points):,} {what}")
    _mark(axes, shown, result.points)
    return _bytes(path, axes)


def curve_picture(
    path: str, points: Sequence[Mapping[str, Any]], limit: Mapping[str, Any] | None = None
) -> bytes:
    """Draw distortion against K or bits. The optimum lies in the band down to the proven bound."""
    column = {name: np.array([point[name] for point in points], float) for name in points[0]}
    key = next(name for name in _CURVES if name in column)
    by_size, sizes, axes = key == "k", column[key], _axes("Distortion against " + _CURVES[key])
    axes.plot(sizes, column["distortion"], "o-", color=_BLUE, markersize=4, label="designed")
    if "lower_bound" in column:
        band = sizes, column["lower_bound"], column["distortion"]
        axes.fill_between(*band, color=_BLUE, alpha=0.2, linewidth=0, label="where the optimum is")
        axes.plot(*band[:2], "_-", color=_INK, linewidth=0.7, label="proven lower bound")
    if limit is not None:
        axes.plot(limit["rates"], limit["distortions"], color=_INK, lw=1, label="Shannon's limit")
    if "held_out_distortion" in column:
        axes.plot(
            column.get("held_out_rate", sizes),
            column["held_out_distortion"],
            "s--",
            color="#b2182b",
            ms=3,
            label="held out",
        )
    if by_size:
        axes.set_xscale("log", base=2)
    if column["distortion"].min() > 0:
        axes.set_yscale("log")
    if len(sizes) <= 12 and key != "rate":
        axes.set_xticks(sizes, [f"{size:.0f}" for size in sizes])
    axes.set(xlabel="codewords, K" if by_size else "bits per vector")
    axes.set(ylabel="mean squared error per vector")
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    return _bytes(path, axes)


def _axes(title: str) -> Any:
    axes = Figure(figsize=(6.4, 4.8), layout="constrained").subplots()
    axes.set_title(title)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _over_data(shown: PlotSample, cells: Any, title: str, colours: Any = None) -> Any:
    """Draw the rows in their own `colours`, or else in one for each of the `cells`."""
    axes, places = _axes(title), shown.project(shown.rows)
    if places.shape[1] == 1:
        low, high = places.min(), places.max()
        room = max(1e-9 * abs(low), 1e-9 * abs(high), 0.0 if low < high else 0.5)
        axes.hist(places[:, 0], 120, range=(low - room, high + room), density=True, color=_DATA)
        axes.set(xlabel="value", ylabel="density")
        return axes
    palette = np.array([matplotlib.colormaps["tab10"](i) for i in range(10)])
    if colours is None:
        colours = _DATA if cells is None else palette[cells % len(palette)]
    size = 12 if _is_sparse(shown) else 3
    axes.scatter(*places.T, s=size, c=colours, alpha=0.5, linewidths=0, rasterized=True)
    if len(shown.axes) == 2:
        axes.set(xlabel="x1", ylabel="x2")
    else:
        variance = f"{shown.share:.0%} of the variance in {len(shown.axes)} dimensions"
        axes.set(
            xlabel=f"first principal axis (the two show {variance})", ylabel="second principal axis"
        )
    return axes


def _is_sparse(shown: PlotSample) -> bool:
    return len(np.unique(shown.chosen)) <= 2000


def _mark(axes: Any, shown: PlotSample, points: Floats, colours: Any = None) -> None:
    some = slice(None, None, len(points) // _MOST_MARKS + 1)
    places = shown.project(points[some])
    heights = places[:, 1] if places.shape[1] == 2 else np.zeros(len(places))
    largest = 70 if _is_sparse(shown) else 22  # well above the rows' dots
    size = float(np.clip(2500 / len(places), 1.5, largest))
    rim = {"edgecolors": "white", "linewidths": 0.6 if size > 8 else 0}
    if colours is not None:  # large enough to judge, and rimmed so that white shows too
        size = float(np.clip(12_000 / len(places), 3, 170))
        rim = {"edgecolors": _INK, "linewidths": 0.7 if size > 8 else 0}
    fill, many = _INK if colours is None else colours[some], len(places) > 2000
    axes.scatter(places[:, 0], heights, size, fill, zorder=3, clip_on=False, rasterized=many, **rim)


def _trace_cells(axes: Any, code: Code) -> None:
    """Encode a fine grid, and draw where the indices change."""
    limits = axes.get_xlim(), axes.get_ylim()
    count = _PIXELS * (8 if code.d == 1 else 1)
    lines = [np.linspace(low, high, count) for low, high in limits[: code.d]]
    grid = np.stack(np.meshgrid(*lines), axis=-1)
    if code.cosine:
        grid[~grid.any(axis=-1)] = 1  # the origin has no direction
    indices = code.encoder()(grid.reshape(-1, code.d))[0].reshape(*grid.shape[:-1], -1)
    if code.d == 1:
        boundaries = lines[0][1:][np.diff(indices, axis=0).any(axis=1)]
        axes.vlines(boundaries, *limits[1], color=_INK, linewidth=0.5, alpha=0.6)
    else:
        changes = (indices[1:, 1:] != indices[:-1, 1:]) | (indices[1:, 1:] != indices[1:, :-1])
        ink = np.zeros((_PIXELS - 1, _PIXELS - 1, 4), np.uint8)
        ink[changes.any(axis=2), 3] = 190
        axes.imshow(ink, origin="lower", extent=[*limits[0], *limits[1]], aspect="auto", zorder=2)
    axes.set(xlim=limits[0], ylim=limits[1])


def _bytes(path: str, axes: Any) -> bytes:
    """Return the file, with no date or random names in it."""
    buffer, svg = io.BytesIO(), path.lower().endswith(".svg")
    with matplotlib.rc_context({"svg.hashsalt": "vqdesign"}):
        details = {"format": "svg", "metadata": {"Date": None}} if svg else {"format": "png"}
        axes.figure.savefig(buffer, dpi=130, **details)
    return buffer.getvalue()
