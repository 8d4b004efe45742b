"""Text files. Start at reader.py: layout.py examines the first lines, then convert.py parses."""
