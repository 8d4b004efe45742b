"""A report in its two forms: JSON, and lines for a person on standard error."""

import json
import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import click

from vqdesign.wording import excess, percent

_MOST_NOTES = 12
# Keys that get a line worded for them, or none. Any other plain value is listed as it is.
_WORDED = {
    *("n", "d", "k", "distinct_rows", "distortion", "distortion_per_sample", "snr_db", "rate"),
    *("entropy", "counts", "lower_bound", "ratio", "certified", "epsilon", "fingerprint"),
    *("seconds", "stage_seconds", "notes", "effort", "method", "advice"),
    *("source", "estimated", "distortion_error"),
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
    if sys.stderr is not None and sys.stderr.isatty():
        _show_table(lines)
    else:  # a log wants neither wrapped nor padded lines
        width = max((len(label) for label, _ in lines), default=0)
        click.echo("\n".join(f"{label:{width}}  {text}" for label, text in lines), err=True)


def _show_table(lines: list[tuple[str, str]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for label, text in lines:
        table.add_row(Text(label), Text(text))  # as Text, a file's name is never markup
    Console(stderr=True).print(table)


def report_lines(report: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield a label and a text for whatever `report` holds."""
    known = {key: value for key, value in report.items() if value is not None}

    def phrase(*parts: tuple[str, str]) -> str:
        return ", ".join(form.format(_figure(known[key])) for key, form in parts if key in known)

    counts = [count for count in known.get("counts", ()) if isinstance(count, int | float)]
    lines = [
        (
            "vectors",
            phrase(
                ("source", "source {}"),
                ("n", "{}"),
                ("distinct_rows", "{} distinct"),
                ("d", "dimension {}"),
            ),
        ),
        ("codewords", phrase(("k", "{}"), ("effort", "effort {}"), ("method", "method {}"))),
        (
            "distortion",
            phrase(("distortion", "{} per vector"), ("distortion_per_sample", "{} per sample"))
            + _accuracy(known),
        ),
        ("SNR", f"{known['snr_db']:.2f} dB" if "snr_db" in known else ""),
        ("rate", phrase(("rate", "{} bits per vector"))),
        ("entropy", phrase(("entropy", "{} bits per vector"))),
        ("use", _use(counts) if counts else ""),
        ("lower bound", phrase(("lower_bound", "{}"))),
        ("proof", _ratio(known) if "ratio" in known else ""),
    ]
    yield from (line for line in lines if line[1])
    for decoder in known.get("decoders", ()) if len(known.get("decoders", ())) > 1 else ():
        figures = f"{_figure(decoder['distortion'])} per vector, weight {decoder['weight']:.4g}"
        yield "decoder", f"{decoder['name']!r}: {figures}"
    for key, value in known.items():
        if key == "unused" and counts:  # the line on use has it
            continue
        if key not in _WORDED and isinstance(value, str | int | float):
            yield key.replace("_", " "), _figure(value)
    if "seconds" in known:
        stages = [f"{k} {v:.2f}" for k, v in known.get("stage_seconds", {}).items()]
        yield "time", f"{known['seconds']:.2f} s" + f" ({', '.join(stages)})" * (len(stages) > 1)
    notes = known.get("notes", [])
    yield from (("note", note) for note in notes[:_MOST_NOTES])
    if len(notes) > _MOST_NOTES:
        yield "note", f"and {len(notes) - _MOST_NOTES:,} more, which --report lists"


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


def _use(counts: list[float]) -> str:
    unused = f", {counts.count(0):,} unused" if 0 in counts else ""
    return f"least used codeword {_figure(min(counts))}, most used {_figure(max(counts))}{unused}"


def _ratio(known: Mapping[str, Any]) -> str:
    ratio = known["ratio"]
    text = f"at most {excess(ratio)} above the optimum" if math.isfinite(ratio) else "no bound"
    if "epsilon" not in known:
        return text
    verdict = "proven" if known.get("certified") else "not proven"
    return f"{text}; within {percent(known['epsilon'])} of the optimum: {verdict}"
