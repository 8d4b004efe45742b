"""The `Dataset` interface, and its simplest kind: rows in memory."""
