"""Design vector quantizers: deterministic, fast, and provably near the optimum.

A vector quantizer replaces each vector by the index of the nearest of K codewords. The codewords
are the centres of k-means, and the distortion is the mean squared error per vector.

>>> x = [[0, 0], [0, 2], [9, 0], [9, 2]]
>>> result = vqdesign.design(x, 2, epsilon=0.05)
>>> result.codebook.tolist(), result.distortion, result.certified
([[0.0, 1.0], [9.0, 1.0]], 1.0, True)
>>> vqdesign.encode(x, result).tolist()
[0, 0, 1, 1]

To find the function for a job, and then `help(vqdesign.design)` for its parameters:

design a code           design, curve, KMeans (for scikit-learn)
design many small ones  design_batch, coreml_lut (for coremltools)
use a code              encode, decode, encode_blocks, decode_blocks, evaluate
store a code            save_code, load_code, export
prove it near the best  certify, verify
name other data         files (rows on disk), source (a distribution)
code a picture          read_picture, decode_picture
run one stage           estimate, partition, net, reduce
code for a network      multiresolution, descriptions, side_info, broadcast, channel, reorder,
                        remote
shrink a neural model   quantize_tensors, restore_tensors
cover and search a set  rnet, kcenter, nearest, hit, dimension

Input that cannot be used raises `InputError`, a `ValueError`.
"""

from importlib.util import find_spec

import lazy_loader

from vqdesign.version import VERSION

__version__ = VERSION
# Each name loads on first use, so that the command line starts without numpy or numba.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
# `import *` and `help` fetch every listed name, and must work without the extra.
__all__ = [name for name in __all__ if name != "KMeans" or find_spec("sklearn")]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
