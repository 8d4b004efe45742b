"""The stages of a streamed set: a sample shapes the split tree, and passes fill in its cells."""
