"""Every kind of step that a certificate can hold."""

import vqdesign.check.certificate
import vqdesign.distributions.bounds
import vqdesign.streaming.bounds  # noqa: F401
from vqdesign.check.step import STEPS

KINDS = dict(STEPS)
