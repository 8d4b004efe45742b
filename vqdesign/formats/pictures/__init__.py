"""Pictures as vectors, and back.

- layout.py says what the values of a row are, and names the columns so that a code remembers it.
- frames.py gets exact samples from Pillow, and blocks.py cuts them into rows and joins those again.
- reader.py makes a `Table` of a picture, and writer.py a file of its samples.
"""
