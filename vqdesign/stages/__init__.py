"""The four stages before the search: estimate, partition, net and reduce.

Each is a pure function from and to frozen dataclasses. Read results.py for what they give,
adaptive.py for the default method, and tree/ for the split tree that it rests on.
"""
