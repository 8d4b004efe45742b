"""The advice that ends a proof which fell short: its cause, then an epsilon within reach."""

import math
from decimal import ROUND_CEILING, Context

from vqdesign.effort import Effort
from vqdesign.errors import either, option

_WAY_OUT = ", or ask for "
_FORECAST = " (forecast: "


def with_way_out(cause: str, proven: float) -> str:
    """Add to `cause` an epsilon that the ratio `proven` meets."""
    if proven == math.inf:
        return cause
    excess = Context(2, ROUND_CEILING).create_decimal(max(proven - 1, 1e-9) * 1.1)
    return f"{cause}{_WAY_OUT}{either('epsilon=', '--epsilon ')}{float(excess):g}"


def with_more_effort(cause: str, effort: Effort) -> str:
    """Advise more effort, if there is any more."""
    return cause if effort is Effort.BEST else f"{cause}: raise {option('effort')}"


def with_forecast(cause: str, foreseen: float) -> str:
    """Add to `cause` the ratio that the best effort may prove."""
    excess = Context(2, ROUND_CEILING).create_decimal(100 * max(foreseen - 1, 1e-6))
    return f"{cause}{_FORECAST}about {excess:f}% with {option('effort', 'best')})"


def cause_of(advice: str) -> str:
    """Return the advice without what `with_forecast` and `with_way_out` added."""
    return advice.partition(_WAY_OUT)[0].partition(_FORECAST)[0]
