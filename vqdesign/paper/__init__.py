"""The four stages as Effros and Schulman publish them in "Deterministic Clustering with Data Nets".

Sections, figures and theorems named in this package are that paper's.
"""
