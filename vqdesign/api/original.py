"""What a result on reduced tables says about the original rows that they were made from."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from vqdesign.api.results import Design
from vqdesign.data.reduction import original_ceiling, original_lower_bound
from vqdesign.errors import Message
from vqdesign.formats.names import Named
from vqdesign.formats.reduced import Reduction

if TYPE_CHECKING:  # `verify` imports this module, and must load no search
    from vqdesign.pipeline import Pipeline


def reduction_of(x: Any) -> Reduction | None:
    """Return None unless `x` was read from tables that `partition` or `reduce` wrote."""
    return x.heading.reduction if isinstance(x, Named) else None


def with_original(result: Design, reduction: Reduction | None) -> Design:
    """Add the bounds for the original rows to a result's report, or the reason for their lack."""
    if reduction is None:
        return result
    code, cause = result.code, reduction.unknown
    if code.cosine or code.column_weights is not None:
        cause = "the tables were made for plain squared error"
    elif code.parts() is None:  # its encoder may not find the codeword that a row's point has
        cause = "they are known only for a plain codebook or a product code"
    facts: dict[str, Any] = {"original_distortion": None, "original_lower_bound": None}
    if cause:
        facts["original_unknown_because"] = Message(cause)
    else:
        facts["original_distortion"] = original_ceiling(result.distortion, reduction)
        if result.lower_bound is not None:
            facts["original_lower_bound"] = original_lower_bound(result.lower_bound, reduction)
    return replace(result, facts=result.facts | facts)


def stage_facts(
    stages: "Pipeline", error: float | None, are_centroids: bool, before: Reduction | None
) -> dict[str, Any]:
    """Return how a stage's points stand for the original rows, through any reduction `before`.

    `error` is their mean squared distance from the stage's own input, if that is known.
    """
    facts = stages.solver.facts(stages.spec.k)
    if error is None or facts.get("estimated") or (before and before.unknown):
        return facts | {"reduction_error": None}
    if before:
        error = original_ceiling(error, before)
        are_centroids &= before.are_centroids
    return facts | {"reduction_error": error, "are_centroids": are_centroids}
