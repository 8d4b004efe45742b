"""What makes a method a stage: it runs when first needed, is timed, and is saved and reused."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from hashlib import sha256
from typing import Any, Generic, TypeVar, get_type_hints

import numpy as np

from vqdesign.api.datasets import Data
from vqdesign.arrays import Floats
from vqdesign.data.measurement import measure
from vqdesign.errors import InputError
from vqdesign.formats.artifacts import Artifacts
from vqdesign.formats.checkpoints import keeping
from vqdesign.kernels.cached import cached_property
from vqdesign.proof.prove import Proof
from vqdesign.search.constraints import FREE, Rules
from vqdesign.search.finish import Found
from vqdesign.version import VERSION

Result = TypeVar("Result")
Given = TypeVar("Given", bound=Data)


@dataclass(frozen=True)
class Settings:
    k: int
    epsilon: float | None = None
    effort: str = "normal"
    method: str = "adaptive"
    rules: Rules = FREE
    start: Floats | None = None  # codewords to improve, besides the fixed ones
    draft: bool = False  # the effort is "fast", but the search of rows is rougher still

    @property
    def search_effort(self) -> str:
        return "draft" if self.draft else self.effort

    def named(self) -> dict[str, Any]:
        """Return the settings that every report gives."""
        return {
            "k": self.k,
            "epsilon": self.epsilon,
            "effort": self.search_effort,
            "method": self.method,
        }

    def key(self, stage: str) -> dict[str, Any]:
        """Return the settings that the result of `stage` may depend on."""
        if stage in ("sample", "estimate", "bracket"):
            return {"k": self.k, "method": self.method}
        if stage not in ("search", "prove"):
            return self.named()
        tables = {"fixed": self.rules.fixed, "start": self.start}
        digests = {
            name: sha256(t.tobytes()).hexdigest() for name, t in tables.items() if t is not None
        }
        return {**self.named(), "step": np.asarray(self.rules.step).tolist(), **digests}


def run_key(data: Data, settings: Settings, stage: str) -> dict[str, Any]:
    """Return all that the result of `stage` may depend on."""
    return {"version": VERSION, "fingerprint": data.fingerprint, **settings.key(stage)}


def stage(name: str) -> Callable[[Callable[[Any], Result]], "cached_property[Result]"]:
    """Make a method a stage: timed, run once, and saved in and reused from the artifacts."""

    def decorate(compute: Callable[[Any], Result]) -> "cached_property[Result]":
        kind = get_type_hints(compute)["return"]

        @wraps(compute)
        def run(self: "Pipeline") -> Result:
            started, saved = time.perf_counter() - sum(self.seconds.values()), self.artifacts
            key = self.key(name)
            with keeping(saved, {**key, "stage": name}):
                if (result := saved.load(name, key, kind) if saved else None) is None:
                    result = compute(self)
                    if saved:
                        saved.save(name, key, result)
            self.seconds[name] = time.perf_counter() - sum(self.seconds.values()) - started
            return result

        return cached_property(run)

    return decorate


class Pipeline(Generic[Given]):
    """What the methods share. Each adds bracket, partition, net, reduced, found and proof."""

    found: "cached_property[Found]"
    proof: "cached_property[Proof]"

    def __init__(self, data: Given, settings: Settings, artifacts: Artifacts | None) -> None:
        self.data, self.settings, self.k, self.artifacts = data, settings, settings.k, artifacts
        self.seconds: dict[str, float] = {}

    def key(self, stage: str) -> dict[str, Any]:
        return run_key(self.data, self.settings, stage)

    def release(self, name: str) -> None:
        """Free the memory of a result that no later stage needs."""
        vars(self).pop(name, None)

    @property
    def epsilon(self) -> float:
        if self.settings.epsilon is None:
            raise InputError("the paper method needs an epsilon, such as 0.5")
        return self.settings.epsilon

    @cached_property
    def final(self) -> Found:
        """The codebook, after any better one that the proof came upon."""
        if self.settings.epsilon is None or np.array_equal(
            self.proof.codebook, self.found.codebook
        ):
            return self.found
        return Found(self.proof.codebook, measure(self.data, self.proof.codebook))
