"""Build and palettize Core ML models with coremltools, which does both on Linux too."""

import coremltools as ct
import numpy as np
from coremltools.converters.mil import Builder
from coremltools.optimize import coreml


def linear_model(weights, precision):
    """Return a model with a linear layer for each (outputs, inputs) array, side by side."""
    widest = max(weight.shape[1] for weight in weights)

    @Builder.program([Builder.TensorSpec((1, widest))], opset_version=ct.target.iOS18)
    def program(x):
        inputs = (Builder.slice_by_size(x=x, begin=[0, 0], size=[1, w.shape[1]]) for w in weights)
        return [Builder.linear(x=own, weight=w) for own, w in zip(inputs, weights, strict=True)]

    return ct.convert(
        program,
        minimum_deployment_target=ct.target.iOS18,
        compute_precision=getattr(ct.precision, precision),
        skip_model_load=True,
    )


def palettized(model, granularity, **mode):
    config = coreml.OpPalettizerConfig(granularity=granularity, **mode)
    return coreml.palettize_weights(model, coreml.OptimizationConfig(global_config=config))


def weights_of(model):
    """Return the layers' weights as the model's own runtime would rebuild them."""
    found = coreml.get_weights_metadata(coreml.decompress_weights(model), weight_threshold=0)
    return [each.val.astype(np.float64) for each in found.values() if each.val.ndim == 2]
