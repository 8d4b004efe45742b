"""A report in its two forms: JSON, and lines for a person on standard error."""

import json
import math
import os
import sys
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import click

from vqdesign.errors import Message, option
from vqdesign.wording import excess, listed, percent

_MOST_NOTES = 12
_MOST_DECODERS = 16
_MOST_TRIALS = 4
_MOST_TENSORS = 12
_FLATTERED = 1.25  # held-out distortion ÷ that of the training rows, from which a report tells
# Fields that `_summary` words together, or that only the JSON report holds.
_SUMMARISED = {
    *("balance", "balanced", "unbalanced_because"),
    *("n", "d", "k", "distinct_rows", "distortion", "distortion_per_sample", "snr_db", "rate"),
    *("entropy", "counts", "lower_bound", "upper_bound", "ratio", "certified", "epsilon"),
    *("distortion_upper_bound", "is_reduced", "are_centroids"),
    *("original_distortion", "original_lower_bound", "original_unknown_because"),
    *(
        "fingerprint",
        "seconds",
        "stage_seconds",
        "compile_seconds",
        "notes",
        "effort",
        "method",
        "advice",
    ),
    *("source", "estimated", "distortion_error", "tables", "coarse", "streamed"),
    *("imbalance", "largest_cell", "structure", "code_bytes", "trellis", "peak", "pixels"),
}
# The label and text of a field whose name would not explain it. Any other is listed by its name.
_WORDING = {
    "beam": ("beam", "{} (candidates kept after each stage)"),
    "bits": ("budget", "{} bits per vector"),
    "bound_among": ("compared with", "{}"),
    "cells": ("cells", "{} (the distortion is theirs, with a codeword for each)"),
    "cosine": ("cosine", "{} (every figure is for the vectors scaled to length 1)"),
    "ctype": ("C type", "{}"),
    "dimension_estimate": ("dimension estimate", "{} (of the intrinsic dimension)"),
    "distortion_as_designed": ("as designed", "distortion {}, with the code's weights and beam"),
    "distortion_before": ("before reordering", "distortion {}"),
    "distortion_before_rounding": ("before rounding", "distortion {}"),
    "delta": ("chance of failure", "{}"),
    "draws": ("random draws", "{}"),
    "for_format": ("for format", "{}"),
    "frac_bits": ("fraction bits", "{}"),
    "held_out_distortion": ("held out", "distortion {}, on vectors that were not trained on"),
    "held_out_rate": ("held out", "rate {} bits per vector"),
    "exact": ("exact search", "{} (whether it is the best point on the lower convex hull)"),
    "multiplier": ("multiplier", "{} (the squared error that a bit is worth)"),
    "target_rate": ("budget", "{} bits per vector on average"),
    "icm": ("refined", "{} (after the beam, the encoder tries to improve each index in turn)"),
    "relative_error": (
        "relative error",
        "{} (the sum of squared errors ÷ that of squared weights)",
    ),
    "mass": ("mass", "{} (the least share of the weight in a range that is met)"),
    "name": ("C name", "{}"),
    "net_points": ("net points", "{} (candidate codewords)"),
    "noiseless_distortion": ("without noise", "distortion {}"),
    "range": ("range", "{} (the least and the greatest value allowed)"),
    "reduction_error": ("reduction", "the original rows lie {} from their points, in mean square"),
    "size": ("rows chosen", "{}"),
    "step": ("step", "{} (every value is a multiple of it)"),
    "table_bytes": ("tables", "{} bytes in all"),
    "unrotated_because": ("not rotated", "{}"),
    "unused": ("unused codewords", "{}"),
    "vc_dimension": ("VC dimension", "{}"),
    "vqz_bytes": ("compressed", "{} bytes"),
}


def json_bytes(report: Mapping[str, Any]) -> bytes:
    """Return `report` with one key to a line. An undefined number is null."""
    lines = [f"  {json.dumps(key)}: {json.dumps(_defined(v))}" for key, v in report.items()]
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def _defined(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _defined(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_defined(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def show_report(report: Mapping[str, Any]) -> None:
    lines = list(report_lines(report))
    width = max((len(label) for label, _ in lines), default=0) + 2
    if sys.stderr is not None and sys.stderr.isatty():  # a log wants no wrapped lines
        room = max(_terminal_columns() - width, 20)
        lines = [
            (label, f"\n{'':{width}}".join(textwrap.wrap(text, room, break_on_hyphens=False)))
            for label, text in lines
        ]
    # click leaves the style out unless this is a terminal.
    shown = (click.style(label.ljust(width), bold=True) + text for label, text in lines)
    click.echo("\n".join(shown), err=True)


def _terminal_columns() -> int:
    """`shutil` asks standard output, which is often redirected."""
    try:
        return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    except OSError:
        return 80


def report_lines(report: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield a label and a text for whatever `report` holds."""
    known = {key: value for key, value in report.items() if value is not None}
    counts = [count for count in known.get("counts", ()) if isinstance(count, int | float)]
    yield from (line for line in _summary(known, counts).items() if line[1])
    yield from (("decoder", text) for text in _decoders(known.get("decoders", [])))
    yield from (("tensor", text) for text in _tensors(known.get("tensors", [])))
    if "options" in known:
        yield "chosen", _as_flags(known["options"]) + " (which gives this code directly)"
    yield from _trials(known.get("trials", []))
    for key, value in known.items():
        if key == "unused" and (counts or not value):  # the cell sizes tell it, or there are none
            continue
        if key in ("step", "range") and isinstance(value, list):
            value = listed(list(map(_figure, value)))
        if key == "reduction_error" and value == known.get("distortion"):
            continue
        if key not in _SUMMARISED and isinstance(value, str | int | float):
            label, text = _WORDING.get(key, (key.replace("_", " "), "{}"))
            yield label, text.format(_figure(value))
    if "seconds" in known:
        stages = [f"{k} {v:.2f}" for k, v in known.get("stage_seconds", {}).items()]
        yield "time", f"{known['seconds']:.2f} s" + f" ({', '.join(stages)})" * (len(stages) > 1)
    if "compile_seconds" in known:
        yield "compiling", f"{known['compile_seconds']:.2f} s more"
    notes = known.get("notes", [])
    yield from (("note", note) for note in notes[:_MOST_NOTES])
    if len(notes) > _MOST_NOTES:
        yield "note", f"and {len(notes) - _MOST_NOTES:,} more, which --report lists"


def _trials(trials: list[Mapping[str, Any]]) -> Iterator[tuple[str, str]]:
    for number, trial in enumerate(trials[:_MOST_TRIALS]):
        error, rows = _figure(trial["held_out_distortion"]), _figure(trial["rows"])
        what = _as_flags(trial["options"]) if "options" in trial else trial["structure"]
        bits = f" at {_figure(trial['held_out_rate'])} bits" if "held_out_rate" in trial else ""
        text = f"{what}: held-out distortion {error}{bits}, from {rows} rows"
        if bits and trial["held_out_distortion"] < trials[0]["held_out_distortion"]:
            is_longer = trial["held_out_rate"] > trials[0]["held_out_rate"]
            text += "" if is_longer else " (too slight a gain to trust)"
        yield "runner-up" if number else "best trial", text


def _decoders(decoders: list[Mapping[str, Any]]) -> Iterator[str]:
    """Describe each of several decoders or, of very many, those that count most."""
    hidden = len(decoders) - _MOST_DECODERS
    if hidden > 0:
        decoders = sorted(decoders, key=lambda each: -each["weight"])[:_MOST_DECODERS]
    for decoder in decoders if len(decoders) > 1 else ():
        figures = f"distortion {_figure(decoder['distortion'])}, weight {decoder['weight']:.4g}"
        yield f"{decoder['name']!r}: {figures}"
    if hidden > 0:
        yield f"and {hidden:,} more of no greater weight, which --report lists"


def _tensors(tensors: list[Mapping[str, Any]]) -> Iterator[str]:
    """Describe the first of a model's quantized tensors, which are the worst."""
    for each in tensors[:_MOST_TENSORS]:
        quality = "no error" if each["snr_db"] is None else f"SNR {each['snr_db']:.2f} dB"
        yield f"{each['name']!r}: {quality}, {each['bits_per_weight']:.3f} bits per weight"
    if (hidden := len(tensors) - _MOST_TENSORS) > 0:
        yield f"and {hidden:,} more that are no worse, which --report lists"


def _as_flags(options: Mapping[str, Any]) -> str:
    listed = {k: ",".join(map(str, v)) if isinstance(v, list) else v for k, v in options.items()}
    return Message(" ".join(map(option, listed, listed.values()))).command_line


def _summary(known: Mapping[str, Any], counts: list[float]) -> dict[str, str]:
    """Return the lines that most reports open with. A line with nothing to say is empty."""

    def phrase(**forms: str) -> str:
        return "".join(form.format(_figure(known[k])) for k, form in forms.items() if k in known)

    bounded = "radius" if "radius" in known else "distortion"
    tables = known.get("tables", 1) - ("coarse" in known)
    in_tables = {"tables": f" in each of {tables:,} tables"} if tables > 1 else {}
    # The indices of a trellis, say, have no one number of codewords.
    is_composed = "code" in known and "tables" not in known and "structure" in known
    has_k = "k" in known and ("scenario" in known or not is_composed)
    if len(parts := known.get("sizes", ())) > 1 and "scenario" in known:
        in_parts = {"sizes": f" ({' × '.join(map(_figure, parts))})"}
    else:
        in_parts = {"coarse": ", after a coarse stage of {}"}
    sizes = {"k": "{}", **in_tables, **in_parts} if has_k else {}
    has_structure = in_tables or is_composed or "coarse" in known
    return {
        "vectors": phrase(
            source="source {}",
            n="{}",
            distinct_rows=" ({} distinct)",
            streamed=" (streamed, not held in memory)",
            d=", dimension {}",
        ).removeprefix(", "),
        "codewords" if sizes else "search": phrase(
            **sizes, effort=", effort {}", method=", method {}"
        ).removeprefix(", "),
        "structure": phrase(structure="{}") if has_structure else "",
        "distortion": phrase(
            distortion="{} mean squared error per vector",
            distortion_upper_bound="at most {} mean squared error per vector",
            distortion_per_sample=", {} per dimension",
        )
        + _accuracy(known),
        "new rows": _new_rows(known),
        "SNR": f"{known['snr_db']:.2f} dB" if "snr_db" in known else "",
        "rate": phrase(rate="{} bits per vector")
        + " on average, entropy coded" * ("multiplier" in known)
        + (phrase(code_bytes=", packed in {} B") if has_structure else ""),
        "picture": _picture(known) if "peak" in known else "",
        "entropy": phrase(entropy="{} bits per vector, if the indices are entropy coded")
        * ("multiplier" not in known),
        "cell sizes": _cell_sizes(counts, "source" in known)
        if counts and "multiplier" not in known
        else "",
        "balance": _balance(known) if "imbalance" in known and sizes else "",
        "cell limit": phrase(balance="{} times the mean: ")
        + {True: "met", False: "not met", None: ""}[known.get("balanced")],
        "lower bound": phrase(lower_bound=f"{{}} (the least possible {bounded} is no lower)"),
        "upper bound": phrase(upper_bound=f"{{}} (the least possible {bounded} is no higher)"),
        "proof": "for the reduced table, " * ("is_reduced" in known) + _ratio(known)
        if "ratio" in known
        else "",
        "figures for": "the reduced table's points, not the original rows"
        * ("is_reduced" in known),
        "original rows": phrase(
            original_distortion="distortion at most {}",
            original_lower_bound="; the least possible is at least {}",
            original_unknown_because="no bound: {}",
        ),
        "guarantee": _guarantee(known) if "original_lower_bound" in known else "",
    }


def _new_rows(known: Mapping[str, Any]) -> str:
    """Tell when large tables fit their own rows far better than they will fit others."""
    if not known.get("trials") or not known.get("distortion") or "held_out_distortion" in known:
        return ""
    error = known["trials"][0]["held_out_distortion"]
    if error < _FLATTERED * known["distortion"]:
        return ""
    return (
        f"its trial, on fewer rows, had {error / known['distortion']:,.1f} times that distortion "
        "on rows that it was not trained on; --validate FILE measures this code on yours"
    )


def _picture(known: Mapping[str, Any]) -> str:
    """Give a code's figures in the units by which picture codecs are compared."""
    if "rate" not in known or not known.keys().isdisjoint(("column_weights", "cosine", "scenario")):
        return ""
    text = f"{known['rate'] / known['pixels']:.3g} bits per pixel"
    if error := known.get("distortion_per_sample"):
        text += f", PSNR {10 * math.log10(known['peak'] ** 2 / error):.2f} dB before rounding"
    return text


def _guarantee(known: Mapping[str, Any]) -> str:
    """Say how near the optimum a design on reduced tables is for the original rows."""
    most, least = known["original_distortion"], known["original_lower_bound"]
    ratio = most / least if least else math.inf if most else 1.0
    text = f"at most {excess(ratio)} above the optimum" if math.isfinite(ratio) else "none"
    text += " for the original rows"
    if ratio <= 1 + known.get("epsilon", math.inf):
        return text
    return text + "; for a closer one, reduce with a larger -k, or run certify on those rows"


def _figure(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int) or (isinstance(value, float) and value % 1 == 0 and value < 1e15):
        return f"{int(value):,}"
    return f"{value:,.6g}" if isinstance(value, float) else str(value)


def _accuracy(known: Mapping[str, Any]) -> str:
    if known.get("estimated") and "distortion" in known:
        return " (an estimate)"
    error = known.get("distortion_error", 0)
    shows = error > 1e-6 * known.get("distortion", 0)
    return f" (at most {error:.2g} per vector too high)" if shows else ""


def _cell_sizes(counts: list[float], of_source: bool) -> str:
    span = f"{_figure(min(counts))} to {_figure(max(counts))}"
    unused = f"; {counts.count(0):,} unused" if 0 in counts else ""
    return (f"probability {span}" if of_source else f"{span} vectors") + f" per codeword{unused}"


def _balance(known: Mapping[str, Any]) -> str:
    largest, imbalance = known["largest_cell"], known["imbalance"]
    if several := isinstance(largest, list):
        largest, imbalance = max(largest), max(imbalance)
    text = f"the largest cell is {largest:,.2f} times the mean; imbalance {imbalance:,.2f}"
    return text + (" (the worst of the tables; 1 is even)" if several else " (1 is even)")


def _ratio(known: Mapping[str, Any]) -> str:
    ratio = known["ratio"]
    text = f"at most {excess(ratio)} above the optimum" if math.isfinite(ratio) else "no bound"
    if "epsilon" not in known:
        return text
    verdict = "proven" if known.get("certified") else "not proven"
    return f"{text}; within {percent(known['epsilon'])} of the optimum: {verdict}"
