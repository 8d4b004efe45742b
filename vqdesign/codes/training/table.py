"""Design one table of a code on the pipeline, under column weights, a grid and fixed words."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from vqdesign import progress
from vqdesign.api.datasets import Data, check_size
from vqdesign.arrays import Floats
from vqdesign.data.columns import stretch
from vqdesign.data.parts import part_of
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.errors import InputError, TooManyCodewordsError
from vqdesign.formats.artifacts import Artifacts
from vqdesign.kernels.moments import centroids
from vqdesign.kernels.nearest import nearest
from vqdesign.kernels.ordering import lexicographic
from vqdesign.kernels.pool import map_items, thread_count
from vqdesign.routes import pipeline
from vqdesign.search.constraints import Rules
from vqdesign.staging import Settings

Item = TypeVar("Item")
Result = TypeVar("Result")

_SAME = 2.0**-48  # relative differences below this come from stretching


def distinct(words: Floats) -> Floats:
    """Return each word once, in lexicographic order."""
    return np.unique(words + 0.0, axis=0)


def places(data: TrainingSet, rules: Rules) -> Floats:
    """Return the codebook to which no further codeword could add anything."""
    return data.rows if rules.free else training_set(rules.join(rules.snap(data.rows))).rows


def check_ruled_size(data: Data, k: int, rules: Rules) -> None:
    """Refuse a K that would need a repeated or an unused codeword."""
    if rules.free or not isinstance(data, TrainingSet):
        check_size(data, k)
    elif k > (most := len(places(data, rules))):
        what = "distinct rows" if rules.step is None else "distinct rows once rounded to the step"
        fixed = ", the fixed codewords included" if rules.pinned else ""
        raise InputError(f"K is {k}, but the data has only {most} {what}{fixed}; lower K")


def without_fixed(words: Floats, k: int, rules: Rules) -> Floats:
    """Return the initial codewords that may move. Of k, those nearest the fixed ones give way."""
    if rules.fixed is None or len(words) < k:
        return words
    gaps = [((words - word) ** 2).sum(axis=1) for word in rules.fixed]
    kept = np.ones(k, np.bool_)
    for gap in sorted(gaps, key=np.min):
        kept[np.where(kept, gap, np.inf).argmin()] = False
    return words[kept]


def design_table(
    data: Data,
    span: slice,
    weights: Floats | None,
    settings: Settings,
    artifacts: Artifacts | None,
    pad: bool,
) -> Floats:
    """Return K codewords for these columns. With `pad`, any that are not needed repeat the last."""
    part, k, rules, start = part_of(data, span, weights), settings.k, settings.rules, settings.start
    own = settings
    if weights is not None:
        fixed, start = (w if w is None else stretch(w, weights) for w in (rules.fixed, start))
        step = None if rules.step is None else rules.step * np.sqrt(weights)
        own = replace(settings, rules=Rules(fixed, step), start=start)
    if not pad:
        check_ruled_size(part, k, own.rules)
    if pad and isinstance(part, TrainingSet) and len(words := places(part, own.rules)) <= k:
        words = distinct(words)
    else:
        words = _search(part, own, artifacts, pad)
    words = unstretch(words, data, span, weights, settings)
    return np.vstack([words, np.repeat(words[-1:], k - len(words), axis=0)])


def _search(part: Data, own: Settings, artifacts: Artifacts | None, pad: bool) -> Floats:
    while True:
        try:
            return pipeline(part, own, artifacts).found.codebook
        except TooManyCodewordsError as error:
            # Rows halfway between grid points can be served as well by fewer codewords.
            if not pad:
                raise
            own = replace(own, k=error.args[1], start=None)


def unstretch(
    words: Floats, data: Data, span: slice, weights: Floats | None, settings: Settings
) -> Floats:
    """Return stretched words in the data's units, with no trace of rounding in those known there.

    These are centroids (a row that has a codeword to itself is one), grid points, and the fixed
    and initial codewords.
    """
    if weights is None:
        return words
    rules, found = settings.rules, words / np.sqrt(weights)
    means = found
    if isinstance(data, TrainingSet):
        rows = data.rows[:, span].copy()
        labels = nearest(rows, found, column_weights=weights)[0]
        means = centroids(rows, data.weights, labels, len(words))[0]
    found = rules.snap(np.where(np.abs(means - found) <= _SAME * np.abs(found), means, found))
    start = None if settings.start is None else rules.snap(settings.start)
    for known in (start, rules.fixed):
        if known is not None and len(known):
            twins, gaps = nearest(words, stretch(known, weights))
            found[gaps == 0] = known[twins[gaps == 0]]
    return found[lexicographic(found)] + 0.0


class _OnlyCompiling(progress.Listener):
    def __init__(self) -> None:
        self._outer = progress.listener()

    def compiling(self) -> None:
        self._outer.compiling()


def each_part(
    name: str, work: Callable[[Item], Result], parts: Sequence[Item], large: bool = False
) -> list[Result]:
    """Work on the parts side by side if they can keep the threads busy and are not `large`."""
    if len(parts) == 1:
        return [work(parts[0])]
    with progress.task(name, len(parts), "tables") as task:

        def counted(part: Item) -> Result:
            result = work(part)
            task.advance()
            return result

        if large or len(parts) < 2 * thread_count():
            return [counted(part) for part in parts]
        with progress.listening(_OnlyCompiling()):
            return map_items(counted, parts)
