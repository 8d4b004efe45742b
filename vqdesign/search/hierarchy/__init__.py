"""The search for a large codebook, whose cost for each row grows with log K and not with K.

It is hierarchical k-means with mended borders. Each level splits every cell of the one above into
up to about 64, in proportion to what they gain. Then passes of Hartigan's method, and swaps, mend
the borders: a row meets only the neighbours of its own codeword in a graph over all the level's
codewords. Rows are held as int16, so a pass is integer arithmetic.

Read in this order:

- codebook.py: from rows to codewords; plans.py: when this search is used, and its effort
- levels.py: the loop over the levels; cells.py: one level and its steps
- sphere.py: the last passes, where codewords must have length 1
- seeding.py, passes.py and graph.py: the kernels of those steps
- vectors.py: the int16 rows, and their inner products
"""
