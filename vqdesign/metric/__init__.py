"""Tools that work with Euclidean distances rather than mean squared error (`vqdesign metric`).

An r-net is a subset whose rows are at least r apart, with every other row closer than r to one of
them. Each tool can be read on its own:

- rnet.py: the greedy r-net
- kcenter.py: K-center, by farthest.py (Gonzalez) or prune.py (net-and-prune)
- neighbours.py: nearest neighbours in a k-d tree (boxtree.py, boxsearch.py, boxwalk.py)
- netsearch.py: nearest neighbours in a net-tree (nettree.py, ringtree.py)
- hit.py: ε-nets of ranges, by random sampling
- dimension.py: an estimate of the doubling dimension
"""
