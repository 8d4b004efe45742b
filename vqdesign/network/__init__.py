"""Quantizers for networks: one encoder, and decoders that each receive only part of its index,
receive it through noise, or know something that the encoder does not.

Every scenario is one problem. The index has several parts. Each decoder looks up what arrives, and
the level of its side information, in its own table. The distortion is the decoders' weighted mean.
As in k-means, the best tables for an encoder are centroids, and the best encoder for the tables
takes the index of least expected cost, so the generalised Lloyd algorithm applies.

Read in this order:

1. model.py, scenarios.py, channels.py: what a network is, and how each scenario states one.
2. code.py, encoder.py, decoder.py: the designed code and its use.
3. groups.py, transitions.py, assignment.py, lloyd.py: the two steps of the Lloyd algorithm.
4. training.py, search.py, annealing.py: the design, and its escape from local optima.
5. observation_model.py, estimator.py: what the encoder learns for Wyner–Ziv and remote coding.
6. bound.py, proof.py: the lower bound.
7. evaluation.py, record.py, export.py: its report and its files.

Apart from those, reordering.py and index_assignment.py renumber an ordinary code for a channel.
"""
