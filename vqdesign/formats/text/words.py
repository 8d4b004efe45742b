"""Word vectors, as word2vec, fastText and GloVe write them: a word, then its numbers."""

import re

_NUMBERS = rb"((?: [-+.\deE]+)+) *(?:[\r\n]|$)"
_SHAPE = re.compile(rb"(\d+ ([2-9]|[1-9]\d+) *)[\r\n]+\S+(?: [^-+\d\s]\S*)*?" + _NUMBERS)
_ROW = re.compile(rb"(\S+)" + _NUMBERS)
# GloVe gives no shape, but a comma is among the first words of any vocabulary.
_COMMA_AS_A_WORD = re.compile(rb"\n,(?: [-+.\deE]+){25}")
_PHRASE = re.compile(rb"\n\S+(?: (?!\.\d)[^-+\d\s]\S*)+")


def word_rows(top: bytes) -> bytes | None:
    """If a file that starts with `top` holds word vectors, return that less any line of shape."""
    if (shape := _SHAPE.match(top)) and shape[3].count(b" ") == int(shape[2]):
        return top[shape.end(1) :]
    return top if _COMMA_AS_A_WORD.search(b"\n" + top) or _is_vocabulary(top) else None


def _is_vocabulary(top: bytes) -> bool:
    """Whether each line is a word and as many numbers, with a word that could be misread."""
    if not (first := _ROW.match(top)) or (d := first[2].count(b" ")) < 2:
        return False
    lines = list(filter(None, top.splitlines()[:200]))
    if not all((row := _ROW.fullmatch(line)) and row[2].count(b" ") == d for line in lines):
        return False
    marks = sum(line[0] in b"#%/" for line in lines)
    numbers = sum(line[0] in b"-+.0123456789" for line in lines)
    if d >= 25 and b"." in first[2]:
        return 2 * numbers < len(lines)
    return 0 < marks < len(lines) and not numbers


def mark_words(chunk: bytes) -> bytes:
    """Make plain text of each word, so that none is taken for a number, a comment or a quote."""
    chunk = b"\n" + (chunk if b"\n" in chunk else chunk.replace(b"\r", b"\n")).replace(b'"', b"'")
    chunk = _PHRASE.sub(lambda phrase: phrase[0].replace(b" ", b"_"), chunk)
    return re.sub(rb"\n(?=\S)", b"\n_", chunk)[1:]


def words_of(chunk: bytes, d: int) -> list[bytes | None]:
    """Return each row's word as it is written, before its d numbers."""
    lines = chunk.split(b"\n" if b"\n" in chunk else b"\r")
    return [line.rsplit(None, d)[0] for line in lines if line.strip()]
