import numpy as np

from vqdesign.constraints import Constraints


def test_a_decimal_step_gives_short_decimals():
    snapped = Constraints(step=np.array([0.1, 3.0])).snap(np.array([[-0.31, 7.0], [0.68, -1.0]]))
    assert str(snapped.tolist()) == "[[-0.3, 6.0], [0.7, 0.0]]"
