"""The stages for each kind of data and each method, and the choice among them."""

from vqdesign.api.datasets import Data
from vqdesign.arrays import Floats
from vqdesign.distributions.prove import prove_source
from vqdesign.distributions.solver import OnSource
from vqdesign.distributions.source import Source
from vqdesign.errors import InputError
from vqdesign.formats.artifacts import Artifacts
from vqdesign.paper import walls
from vqdesign.paper.pipeline import Paper, PaperOnLine
from vqdesign.pipeline import Adaptive
from vqdesign.proof.prove import Proof, prove
from vqdesign.staging import Settings
from vqdesign.streaming.dataset import StreamedSet
from vqdesign.streaming.prove import prove_streamed
from vqdesign.streaming.solver import Streamed

Stages = Adaptive | Paper | Streamed | OnSource | PaperOnLine


def pipeline(data: Data, settings: Settings, artifacts: Artifacts | None = None) -> Stages:
    """Return the stages of the method that `settings` names."""
    if isinstance(data, StreamedSet):
        if settings.method == "paper":
            raise InputError("the paper method cannot stream a set this large; use adaptive")
        return Streamed(data, settings, artifacts)
    if not isinstance(data, Source):
        return (Paper if settings.method == "paper" else Adaptive)(data, settings, artifacts)
    if settings.method == "paper":
        walls.check_source(data)
        return PaperOnLine(data, settings, artifacts)
    return OnSource(data, settings, artifacts)


def prove_given(
    data: Data, codebook: Floats, epsilon: float, effort: str, *, improve: bool = False
) -> Proof:
    """Prove how near the optimum a codebook is, on any data. `improve` is as for `prove`."""
    if isinstance(data, Source):
        return prove_source(data, codebook, epsilon, effort, improve=improve)
    if isinstance(data, StreamedSet):
        return prove_streamed(data, codebook, epsilon, effort)
    return prove(data, codebook, epsilon, effort, improve=improve)
