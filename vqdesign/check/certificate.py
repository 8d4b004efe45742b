"""The certificate and its file: a version line, a line of JSON, raw arrays, and a SHA-256."""

import json
import math
import re
from dataclasses import dataclass, fields
from hashlib import sha256
from typing import Any

import numpy as np

# Importing a kind of step or claim registers it. Those of other packages are registered there.
from vqdesign.check import (  # noqa: F401
    boxes,
    lattice,
    moments,
    pairs,
    parts,
    rotated,
    scalar,
    spectral,
    sphere,
    spread,
)
from vqdesign.check.claim import CLAIMS, Claim
from vqdesign.check.step import STEPS, Step, is_array, require
from vqdesign.data.validation import check_range
from vqdesign.errors import InputError, either

VERSION = 1
_TYPES = ("f8", "f4", "i8", "i4", "u4", "u2", "u1", "b1")
_FIRST_LINE = re.compile(rb"vqdesign certificate (\d{1,9})\s")
_DIGEST_SIZE = 32


@dataclass(frozen=True)
class Certificate:
    """A claim about a code, and its proof. A result's `certificate` is one, for `verify` to check.

    Attributes
    ----------
    claim : Claim
        The `codebook`, the data's `fingerprint`, and the `distortion`, `lower_bound` and `epsilon`
        that are claimed. Trust none of them until `verify` has passed.
    proof : Step
        What `verify` recomputes the bound from.
    columns : tuple of str, or None
        The names of the data's columns.

    Examples
    --------
    >>> content = vqdesign.design([0, 2, 10, 12], 2, epsilon=0.01).certificate.to_bytes()
    >>> vqdesign.Certificate.from_bytes(content).claim.distortion
    1.0
    """

    claim: Claim
    proof: Step
    # The names of the columns. They prove nothing, and only help to put the data in order.
    columns: tuple[str, ...] | None = None

    def to_bytes(self) -> bytes:
        """Return the contents of its file."""
        arrays = bytearray()
        claim = {"k": len(self.claim.codebook), **_encode_fields(self.claim, arrays)}
        names = {"columns": self.columns} if self.columns else {}
        header = json.dumps({"claim": claim, "proof": _encode(self.proof, arrays), **names})
        body = f"vqdesign certificate {VERSION}\n{header}\n".encode() + arrays
        return body + sha256(body).digest()

    @staticmethod
    def from_bytes(content: bytes) -> "Certificate":
        """Read a certificate. This checks its form, not its truth."""
        if not (first_line := _FIRST_LINE.match(content)):
            what = either("holds a certificate's to_bytes()", "--certificate wrote")
            raise InputError(f"not a vqdesign certificate; give a file that {what}")
        if (version := int(first_line[1])) != VERSION:
            raise InputError(f"it has format version {version}; upgrade vqdesign to read it")
        body = content[:-_DIGEST_SIZE]
        if sha256(body).digest() != content[-_DIGEST_SIZE:]:
            raise InputError("it was damaged or edited, as its checksum is wrong; get a fresh copy")
        try:
            line, arrays = body[first_line.end() :].split(b"\n", 1)
            header = json.loads(line)
            k = header["claim"].pop("k")
            kind = next(  # a subclass has its parent's field too, and was registered after it
                (kind for key, kind in reversed(CLAIMS.items()) if key in header["claim"]), Claim
            )
            claim = kind(**_decode_fields(header["claim"], arrays))
            proof = _decode(header["proof"], arrays)
            columns = tuple(map(str, header.get("columns", ()))) or None
        except InputError:
            raise
        except (
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            ArithmeticError,
            RecursionError,
        ):
            raise InputError("its header is malformed; get a fresh copy") from None
        _check_form(claim, k)
        require(isinstance(proof, Step), "a first step")
        return Certificate(claim, proof, columns)


def _check_form(claim: Claim, k: Any) -> None:
    require(is_array(claim.codebook, np.float64, (None, None)), "codewords")
    if claim.holds_codebook:
        require(claim.codebook.size, "codewords")
        check_range(claim.codebook, what="its codebook")
    if k != len(claim.codebook):
        raise InputError(f"it claims K = {k!r}, but holds {len(claim.codebook)} codewords")
    require(re.fullmatch("[0-9a-f]{16}", str(claim.fingerprint)), "a fingerprint")
    figures = claim.distortion, claim.lower_bound, 0.0 if claim.epsilon is None else claim.epsilon
    require(all(isinstance(x, float) and 0 <= x < math.inf for x in figures), "figures to claim")


def _encode_fields(record: Any, arrays: bytearray) -> dict[str, Any]:
    return {field.name: _encode(getattr(record, field.name), arrays) for field in fields(record)}


def _encode(value: Any, arrays: bytearray) -> Any:
    if isinstance(value, Step):
        return {"kind": value.kind, **_encode_fields(value, arrays)}
    if isinstance(value, tuple):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        code, start = value.dtype.str[1:], len(arrays)
        arrays += value.astype("<" + code).tobytes()
        return {"type": code, "shape": value.shape, "at": start}
    return value.item() if isinstance(value, np.generic) else value


def _decode_fields(record: dict[str, Any], arrays: bytes) -> dict[str, Any]:
    return {name: _decode(value, arrays) for name, value in record.items() if name != "kind"}


def _decode(value: Any, arrays: bytes) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    if "kind" in value:
        if value["kind"] not in STEPS:
            raise InputError(f"its proof has a step of kind {value['kind']!r}; upgrade vqdesign")
        return STEPS[value["kind"]](**_decode_fields(value, arrays))
    require(value["type"] in _TYPES, "arrays of numbers")
    flat = np.frombuffer(arrays, "<" + value["type"], math.prod(value["shape"]), value["at"])
    return flat.astype(value["type"]).reshape(value["shape"])
