"""What makes a method a stage: it runs when first needed, is timed, and is saved and reused."""

from collections import defaultdict
from collections.abc import Callable
from functools import wraps
from hashlib import sha256
from typing import Any, TypeVar, get_type_hints

import numpy as np

from vqdesign import progress
from vqdesign.data.dataset import Dataset
from vqdesign.formats.artifacts import Artifacts
from vqdesign.formats.checkpoints import keeping
from vqdesign.kernels.cached import cached_property
from vqdesign.spec import Spec
from vqdesign.version import VERSION

Result = TypeVar("Result")


def artifact_key(data: Dataset, spec: Spec, stage: str) -> dict[str, Any]:
    """Return all that the result of `stage` may depend on."""
    key: dict[str, Any] = {"version": VERSION, "fingerprint": data.fingerprint, **spec.facts()}
    if stage in ("sample", "estimate", "bounds"):
        del key["epsilon"]
        if data.in_memory:  # otherwise the effort sets the size of the coreset
            del key["effort"]
    elif stage in ("search", "prove"):
        shape = spec.structure
        key["measure"], key["structure"] = spec.measure, shape.facts()
        key["joint"], key["rotate"] = spec.joint and shape.stages > 1, spec.rotate
        key["pinned"], key["most_codewords"] = spec.pinned, spec.most_codewords
        key["step"] = np.asarray(spec.constraints.step).tolist()
        key["limits"] = str(np.asarray(spec.constraints.limits).tolist())  # they may be infinite
        for name, tables in (("fixed", [spec.constraints.fixed]), ("init", spec.init or ())):
            key[name] = [
                sha256(table.tobytes()).hexdigest() for table in tables if table is not None
            ]
    return key


class Staged:
    """Holds the results of its `@stage` methods, and the seconds that each took."""

    def __init__(self, data: Dataset, spec: Spec, artifacts: Artifacts | None = None) -> None:
        self.data, self.spec, self.artifacts = data, spec, artifacts
        self.seconds: defaultdict[str, float] = defaultdict(float)

    def release(self, *names: str) -> None:
        """Free the memory of results that no later stage needs."""
        for name in names:
            self.__dict__.pop(name, None)

    def run_stage(
        self, name: str, kind: type[Result], compute: Callable[[], Result], what: str = ""
    ) -> Result:
        """Return the saved result or else compute it. `what` tells apart a stage's results."""
        started, saved = progress.clock() - sum(self.seconds.values()), self.artifacts
        key = {**artifact_key(self.data, self.spec, name), "what": what}
        with keeping(saved, {**key, "stage": name}):
            if (result := saved.load(name, key, kind) if saved else None) is None:
                result = compute()
                if saved:
                    saved.save(name, key, result)
        # The stages that it asked for have counted their own time.
        own = progress.clock() - sum(self.seconds.values()) - started
        self.seconds[name] += own
        return result


def stage(name: str) -> Callable[[Callable[[Any], Result]], "cached_property[Result]"]:
    """Make a method a stage. Its return type is a dataclass that `Artifacts` can hold."""

    def decorate(compute: Callable[[Any], Result]) -> "cached_property[Result]":
        kind = get_type_hints(compute)["return"]

        @wraps(compute)
        def run(self: Staged) -> Result:
            result: Result = self.run_stage(name, kind, lambda: compute(self))
            return result

        return cached_property(run)

    return decorate
