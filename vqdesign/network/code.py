"""A designed network code, as one of the kinds of `Code`. Decoding it needs no compiler."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.codes.code import Code
from vqdesign.codes.context import NO_CONTEXT, Context, Roles
from vqdesign.data.quantizer import Encoder, Measurement
from vqdesign.data.validation import as_doubles
from vqdesign.errors import InputError, command, option
from vqdesign.formats.code_file import Record
from vqdesign.formats.names import Names
from vqdesign.network import decoder
from vqdesign.network.model import Network
from vqdesign.network.side import SideLevels

if TYPE_CHECKING:
    from vqdesign.check.claim import Claim
    from vqdesign.check.step import Step
    from vqdesign.codes.export import ExportOptions, Written
    from vqdesign.data.dataset import Dataset


class Estimator(NamedTuple):
    """A piecewise affine estimate of a remote source, from the encoder's input u.

    Where sites[c] is the nearest site, it is values[c] + (u − sites[c]) @ slopes[c]. The shapes are
    (cells, input width), (cells, target width) and (cells, input width, target width).
    """

    sites: Floats
    values: Floats
    slopes: Floats


class LevelDistribution(NamedTuple):
    """The distribution of the decoder's side level in each cell of the encoder's input.

    It is a sparse matrix, in compressed rows: for n from starts[c] up to starts[c + 1], cell c has
    the level levels[n] with probabilities[n], and the target then has the mean means[n].
    """

    starts: Ints
    levels: Indices
    probabilities: Floats
    means: Floats


class SideModel(NamedTuple):
    """What the encoder of a Wyner–Ziv code expects of the side information, which it cannot see.

    Cell c holds the inputs nearest to sites[c]. Their estimates of the target average
    mean_estimates[c]. A row's own offset from that is added to the means in `distribution`.
    """

    sites: Floats
    mean_estimates: Floats
    distribution: LevelDistribution


@dataclass(frozen=True, eq=False)
class NetworkCode(Code):
    """tables[n][t, y] is the vector that decoder n outputs for the symbol t at side level y.

    A symbol numbers the parts that the decoder receives, the first changing slowest. A remote
    source has an `estimator`, and side information of several levels has a `side_model`.
    """

    network: Network
    tables: tuple[Floats, ...] = field(repr=False)
    width: int  # of the encoder's input
    estimator: Estimator | None = field(default=None, repr=False)
    side_model: SideModel | None = field(default=None, repr=False)
    side: SideLevels | None = field(default=None, repr=False)
    # Where the training file kept the inputs, targets and side information, if a command made it.
    layout: dict[str, Any] = field(default_factory=dict, repr=False)

    # The methods import what they need, since decoding must load no compiler.

    @property
    def kind(self) -> str:
        return "network"

    @property
    def d(self) -> int:
        return self.width

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.network.sizes

    @property
    def level_count(self) -> int:
        """How many levels the side information has; 1 without any."""
        return int(self.tables[0].shape[1])

    def encoder(self, slack: float = 0.0) -> Encoder:
        """The search is always exact. An encoder cannot know the errors, so they are NaN."""
        from vqdesign.network.encoder import NetworkEncoder

        encode = NetworkEncoder(self).encode
        return lambda rows: (encode(as_doubles(rows)), np.broadcast_to(np.nan, len(rows)))

    def decode(self, indices: Indices, context: Context = NO_CONTEXT) -> Floats:
        (vectors,) = self.decode_blocks([indices], context, in_pieces=False)
        return vectors

    def record(self) -> Record:
        from vqdesign.network.record import to_record

        return to_record(self)

    def facts(self) -> dict[str, Any]:
        """`k` counts the values of the whole index."""
        shape = {"sizes": [*self.sizes], "k": math.prod(self.sizes)}
        return {"code": self.kind, "scenario": self.network.scenario, **shape}

    @property
    def roles(self) -> Roles:
        needed = ("target",) * bool(self.estimator) + ("side",) * bool(self.side)
        return Roles(needed, dict(self.layout), self.side.text_labels if self.side else None)

    def decoded_width(self, context: Context = NO_CONTEXT) -> int:
        return len(self._rebuilt_columns(context))

    def decoded_columns(self, context: Context = NO_CONTEXT) -> Names:
        names = self.roles.names("target") if self.estimator else self.columns
        wanted = self._rebuilt_columns(context)
        return tuple(names[c] for c in wanted) if names and max(wanted) < len(names) else None

    def _rebuilt_columns(self, context: Context) -> tuple[int, ...]:
        decoders = self.network.decoders
        return next((d for d in decoders if d.name == context.receiver), decoders[0]).columns

    def decode_blocks(
        self,
        blocks: Iterable[ArrayLike],
        context: Context,
        name: str = "indices",
        in_pieces: bool = True,
    ) -> Iterator[Floats]:
        return decoder.decode_blocks(self, blocks, context, name, in_pieces)

    def join_context(
        self, x: Any, weights: ArrayLike | None, context: Context
    ) -> tuple[Any, ArrayLike | None]:
        from vqdesign.network.evaluation import join_context

        return join_context(self, x, weights, context)

    def evaluate(self, data: "Dataset") -> tuple[Measurement, dict[str, Any]]:
        from vqdesign.network.evaluation import figures, measure

        return figures(self, *measure(self, data))

    @property
    def bound_among(self) -> str:
        return "all codes for this network" + " and side levels" * bool(self.side)

    def prove(self, *_: Any, **__: Any) -> NoReturn:
        """A network's bound is only proven with its design: see proof.py."""
        raise InputError(
            "a network code cannot be used for certify; give a codebook, such as one of its "
            f"decoders' tables, which {command('export')} writes with {option('format', 'csv')}"
        )

    def check_same(self, k: int | None, wanted: Code | None) -> None:
        from vqdesign.network.record import contents

        if k not in (None, own := math.prod(self.sizes)):
            raise InputError(f"it is for K = {own}, not K = {k}")
        if wanted is not None and contents(wanted.record()) != contents(self.record()):
            raise InputError("it is for another code")

    def verify(
        self, data: "Dataset", claim: "Claim", proof: "Step", epsilon: float | None
    ) -> "tuple[Claim, dict[str, Any]]":
        from vqdesign.network.bound import verify

        return verify(self, data, claim, proof, epsilon)

    def export(self, options: "ExportOptions") -> "Written":
        from vqdesign.network.export import write

        return write(self, options)

    def weighted_tables(self) -> tuple[list[tuple[Floats, ...]], list[Floats]]:
        """Each decoder counts as a part, since the distortion is their weighted sum."""
        weights = [np.full(len(each.columns), each.weight) for each in self.network.decoders]
        return [(table.reshape(-1, table.shape[2]),) for table in self.tables], weights
