"""The four stages as Effros and Schulman publish them in "Deterministic Clustering with Data Nets".

Sections, figures and theorems named in this package are that paper's, and so are its terms. Δ is
the least distortion, and Δ̂ a guess at it. Space is cut into M regions of small distortion, whose
centroids are Z. A cloud is a set of points on spheres about a centroid, at a scale ℓ from the
distance set L. Z and its clouds are the data net C(Z), which holds a nearly optimal codebook.

Reading order:

    pipeline.py                   the stages in turn
    estimate.py                   a first Δ̂
    partition.py, split.py        the regions; walls.py has them for a distribution on a line
    net.py, clouds.py             the data net
    reduce.py, snap.py            the rows, moved to a finer net and merged
    exhaustive/                   the best K points of the net
    sizes.py                      predicted sizes, and the limits on them
"""
