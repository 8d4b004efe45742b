"""Check that every job in cases.py gives the bytes pinned in pins.json. It needs no pytest.

    python -m tests.release.pins                      # all of them
    python -m tests.release.pins plain/draft remote   # those whose names hold any of these
    python -m tests.release.pins --write plain/draft  # after a deliberate change of bytes

Results may change between releases, but only on purpose: say why in the commit that writes pins.
"""

import argparse
import json
import sys
import time
from hashlib import sha256
from pathlib import Path

import numpy as np

from tests.release.cases import CASES

FILE = Path(__file__).with_name("pins.json")
_TIMES = {"report.seconds", "report.stage_seconds"}
# These go through a logarithm, whose last bit depends on the C library and the processor.
_ROUNDED = {"snr_db", "entropy", "rate", "dimension", "dimension_estimate"}


def pins_of(name):
    """Run a case. Return each single number as it is, and a hash of anything larger."""
    pins = {}
    for key, value in CASES[name]().items():
        if key not in _TIMES and (leaves := list(_leaves(value, key.removeprefix("report.")))):
            single = len(leaves) == 1 and not isinstance(leaves[0], bytes)
            pins[key] = leaves[0] if single else sha256(repr(leaves).encode()).hexdigest()[:12]
    return pins


def _leaves(value, name):
    """Yield the numbers and bytes within a value. Wording is not pinned."""
    if isinstance(value, dict):
        for key in sorted(value):
            yield from _leaves(value[key], key)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item, name)
    elif isinstance(value, np.ndarray):
        yield repr(value.shape).encode() + value.astype("<f8").tobytes()
    elif isinstance(value, np.generic):
        yield from _leaves(value.item(), name)
    elif isinstance(value, int | float | bytes):
        yield float(f"{value:.9g}") if name in _ROUNDED else value


def load():
    return json.loads(FILE.read_text())


def changes(pinned, found):
    """Describe what differs. A report may gain a field, which the next --write pins."""
    keys = pinned.keys() | {key for key in found if not key.startswith("report.")}
    pairs = {key: (pinned.get(key), found.get(key)) for key in sorted(keys)}
    return [f"{key}: {was} -> {now}" for key, (was, now) in pairs.items() if was != now]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="*")
    parser.add_argument("--write", action="store_true")
    asked = parser.parse_args()
    names = [name for name in CASES if any(word in name for word in asked.words or [""])]
    if not names:
        parser.error("no case has such a name")
    pinned, changed = load(), 0
    for name in names:
        start, found = time.process_time(), pins_of(name)
        differences = changes(pinned[name], found) if name in pinned else ["not pinned yet"]
        status = "CHANGED" if differences else "same"
        print(f"{status:8}{time.process_time() - start:6.2f} s  {name}", flush=True)
        for difference in differences:
            print(f"{'':20}{difference}")
        pinned[name], changed = found, changed + bool(differences)
    print(f"{changed} of {len(names)} changed")
    if asked.write:
        lines = [f'"{name}": {json.dumps(pinned[name])}' for name in CASES if name in pinned]
        FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return int(changed > 0 and not asked.write)


if __name__ == "__main__":
    sys.exit(main())
