"""Codes of one or more tables: designing, applying, measuring and exporting them."""
