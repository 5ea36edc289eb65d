"""Numbers the distinct texts of an Arrow column in one pass, through a hash table.

A text's *key* is its length and then its bytes, eight to a word and padded with zeros. The table
is made for the few short texts that categories have, and gives up on any others.
"""

from typing import NamedTuple

import numpy as np

from gputree.kernels.jit.cpu import kernel
from gputree.kernels.jit.hints import choose
from gputree.kernels.jit.pointers import at, pointers
from gputree.kernels.jit.portable import on_cpu
from gputree.kernels.table import Array

MOST_TEXTS = 1 << 14
LONGEST = 56  # bytes
_KEY_WORDS = 1 + LONGEST // 8
_SLOT_BITS = 17
_LAST_SLOT = (1 << _SLOT_BITS) - 1
_BEHIND = 16  # a mask for each number of bytes that a text has left, from so many below 0
_MASKS = np.array([256 ** min(max(n, 0), 8) - 1 for n in range(-_BEHIND, LONGEST + 1)], np.uint64)
_MIX = np.uint64(0x9E3779B97F4A7C15)
_NULL = -1  # stands for its length


class Seen(NamedTuple):
    """The texts so far. The first is the null."""

    slots: Array  # uint16: a text's number and 1, or 0
    keys: Array  # int64 (texts, _KEY_WORDS)
    counts: Array
    size: Array  # int64 (1): how many there are

    @classmethod
    def none(cls) -> "Seen":
        counts = np.zeros(MOST_TEXTS + 2, np.int64)
        keys = np.zeros((MOST_TEXTS + 2, _KEY_WORDS), np.int64)
        return cls(np.zeros(1 << _SLOT_BITS, np.uint16), keys, counts, np.zeros(1, np.int64))

    def texts(self) -> list[str]:
        keys = self.keys[1 : self.size[0]]
        padded, lengths = keys[:, 1:].astype("<i8").tobytes(), keys[:, 0].tolist()
        return [padded[k * LONGEST : k * LONGEST + n].decode() for k, n in enumerate(lengths)]


@on_cpu
def _word(words: np.ndarray, start: int, length: int, k: int) -> int:
    """A text's k-th word. Near the end of the bytes, the last whole one is read and shifted."""
    place, last = start + 8 * k, len(words) - 1
    if place <= last:
        word = words[np.uint64(place)]
    else:
        word = words[np.uint64(last)] >> np.uint64(8 * (place - last) & 63)
    return np.int64(word & _MASKS[np.uint64(length - 8 * k + _BEHIND)])


@on_cpu
def _mixed(so_far: int, word: int) -> int:
    return np.int64(np.uint64(so_far ^ so_far >> 32 ^ word) * _MIX)


@on_cpu
def _number(seen: Seen, words: np.ndarray, start: int, length: int, n_texts: int) -> int:
    """Of a text: `n_texts`, if it is new. Most have two words or fewer, which need no loop."""
    first, second = _word(words, start, length, 0), _word(words, start, length, 1)
    mixed, k = _mixed(_mixed(0, first + length), second), 2
    while 8 * k < length:
        mixed, k = _mixed(mixed, _word(words, start, length, k)), k + 1
    slot = mixed >> (64 - _SLOT_BITS) & _LAST_SLOT
    while seen.slots[slot]:
        number = np.int64(seen.slots[slot]) - 1
        key, k = at(seen.keys, number * _KEY_WORDS), 2
        if (key[0] ^ length) | (key[1] ^ first) | (key[2] ^ second) == 0:
            while 8 * k < length and key[1 + k] == _word(words, start, length, k):
                k += 1
            if 8 * k >= length:
                return number
        slot = (slot + 1) & _LAST_SLOT
    seen.slots[slot], seen.keys[n_texts * _KEY_WORDS] = n_texts + 1, length
    for k in range((length + 7) >> 3):
        seen.keys[n_texts * _KEY_WORDS + 1 + k] = _word(words, start, length, k)
    return n_texts


@kernel
def number_texts(
    offsets: np.ndarray,
    words: np.ndarray,
    valid: np.ndarray,
    known: Seen,
    codes: np.ndarray,
) -> bool:
    """Of one chunk, whose `words` start at each of its bytes. A null's code is -1.

    Returns False if the texts are too many or too long.
    """
    seen, starts, present = pointers(known), pointers(offsets), pointers(valid)
    out, n_texts = pointers(codes), max(seen.size[0], 1)
    _number(seen, words, 0, _NULL, 0)
    for row in range(len(codes)):
        length = choose(present[row] != 0, starts[row + 1] - starts[row], _NULL)
        if length > LONGEST:
            return False
        number = _number(seen, words, starts[row], length, n_texts)
        if number == n_texts:
            if n_texts > MOST_TEXTS:
                return False
            n_texts += 1
        seen.counts[number] += 1
        out[row] = number - 1
    seen.size[0] = n_texts
    return True
