"""The instruction set that kernels are compiled for.

It is named by features and not by the processor's model, so one compiled form serves AMD and Intel
alike. Results are the same on every target.
"""

import os
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from llvmlite import binding


class Target(NamedTuple):
    cpu: str  # as LLVM names it
    features: str  # as in "+avx2,-avx512f"

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    def environment(self) -> dict[str, str]:
        """Return the variables that make another process compile for this target."""
        return {"NUMBA_CPU_NAME": self.cpu, "NUMBA_CPU_FEATURES": self.features}


# Each list holds every feature that its level of the x86-64 psABI implies.
_V2 = "cmov cx8 cx16 fxsr mmx popcnt sahf sse sse2 sse3 sse4.1 sse4.2 ssse3"
_V3 = f"{_V2} avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"
_V4 = f"{_V3} avx512bw avx512cd avx512dq avx512f avx512vl"
# Loops use whole 512-bit vectors, as the explicit vectors beside them do.
_WIDE = ",-prefer-256-bit"
# The best first: LLVM's name for the level, the features it needs, and choices of tuning.
_LEVELS = {
    "avx512-vnni": ("x86-64-v4", f"{_V4} avx512vnni", f"{_WIDE},+fast-dpwssd"),
    "avx512": ("x86-64-v4", _V4, _WIDE),
    "avx2": ("x86-64-v3", _V3, ""),
}
PORTABLE = {
    name: Target(cpu, ",".join(f"+{feature}" for feature in needs.split()) + tuning)
    for name, (cpu, needs, tuning) in _LEVELS.items()
}


def best_for(processor: Target) -> Target:
    """Return the best portable target that `processor` has every feature of, or else itself."""
    for name, (_, needs, _) in _LEVELS.items():
        if all(map(processor.has, needs.split())):
            return PORTABLE[name]
    return processor


@cache
def target() -> Target:
    """Return the target of this process. numba's two variables override it, as they do in numba."""
    host = Target(binding.get_host_cpu_name(), "")
    with suppress(RuntimeError):  # LLVM cannot list the features of every processor
        host = host._replace(features=binding.get_host_cpu_features().flatten())
    cpu, features = os.getenv("NUMBA_CPU_NAME"), os.getenv("NUMBA_CPU_FEATURES")
    if cpu is None and features is None:
        return best_for(host)
    if features is None:
        features = "" if cpu == "generic" else host.features
    return Target(host.cpu if cpu is None else cpu, features)


def target_machine() -> binding.TargetMachine:
    """Return LLVM's code generator for the target, set for code that is loaded at any address."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    family = binding.Target.from_triple(binding.get_process_triple())
    # MCJIT needs these relocation models.
    relocation = {"x86": "static", "ppc": "pic"}.get(family.name[:3], "default")
    return family.create_target_machine(*target(), opt=3, reloc=relocation, jit=True)
