"""Prediction with shallow trees, for so many rows that it pays to repack them. A call owns a block.

Values and thresholds become unsigned *keys* that sort alike, and siblings lie side by side, so a
step is a comparison and an addition. Every row takes as many steps as its tree is deep.

Keys are laid out (tiles of rows, features, `TILE`). A gap is the greatest key. Where there are
any, a tile is followed by a copy with the least instead, for the splits that send gaps left.
"""

from typing import NamedTuple

import numpy as np

from gputree.kernels import routing
from gputree.kernels.cpu.raw import Raw, read_column
from gputree.kernels.floats import float_of
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.jit.hints import choose
from gputree.kernels.jit.pointers import at, pointers
from gputree.kernels.jit.portable import on_cpu
from gputree.kernels.leaves import add_leaf
from gputree.kernels.table import Array
from gputree.kernels.trees import Trees

TILE = 144  # rows that go down a tree together; at a power of two, features would share cache sets
_RUN_NODES = 1 << 16  # of the trees that are packed together
_TOP = 5  # levels whose nodes are so few that each is best compared with every row, in vectors
_NARROW = 2  # predictions this wide are worked out once for each leaf
_NODES_A_ROW = 2  # with more in a tree, packing it costs more than the rows gain
_SPARE_DEPTH = 4  # beyond that of a balanced tree of its size, past which most steps are wasted


class Room(NamedTuple):
    values: Array  # a float to round with, and then the block's
    keys: Array  # the same memory
    sign: int  # the place of its bit
    walking: Array  # uint32 (TILE): each row's node
    top: Array  # int64 (2 << _TOP): a tree's first nodes, by level
    # For each packed node. A leaf is its own first child, and has the greatest threshold.
    thresholds: Array
    places: Array  # uint32: of its feature in a tile
    children: Array  # uint32: the first
    origins: Array  # uint32: its number in the run
    numbers: Array  # uint32: the inverse
    answers: Array  # float64 (nodes, _NARROW): what a leaf adds


@kernel
def _find_depths(splits: np.ndarray, offsets: np.ndarray, own: np.ndarray, out: np.ndarray) -> bool:
    """Stops at the first tree that is not shallow, and says whether all are."""
    for tree in range(len(out)):
        root, size = offsets[tree], offsets[tree + 1] - offsets[tree]
        own[0] = depth = 0
        for node in range(size):
            link, depth = splits[root + node, 1], max(depth, own[node])
            own[node + (link != 0)] = own[node + routing.right_of(link)] = own[node] + 1
        out[tree] = depth
        if depth > _SPARE_DEPTH and size >> min(depth - _SPARE_DEPTH, 63) == 0:
            return False
    return True


def depths_if_it_pays(trees: Trees, n_rows: int, width: int) -> np.ndarray | None:
    n_trees = len(trees.offsets) - 1
    if n_rows < TILE or n_trees < 4 or trees.set_words or width > _RUN_NODES:
        return None
    largest, depths = int(np.diff(trees.offsets).max()), np.empty(n_trees, np.int64)
    if largest > min(_NODES_A_ROW * n_rows, _RUN_NODES):
        return None
    are_shallow = _find_depths(trees.splits, trees.offsets, np.empty(largest, np.int64), depths)
    return depths if are_shallow else None


def rows_at_once(trees: Trees) -> int:
    """Enough that packing the trees for them counts for little."""
    return 8 * TILE + 8 * int(np.diff(trees.offsets).max())


def room_for(trees: Trees, n_rows: int, width: int, dtype: np.dtype) -> Room:
    n_nodes = min(int(trees.offsets[-1]), _RUN_NODES)
    values = np.empty(1 + 2 * (n_rows + TILE) * width, dtype)
    keys = values.view(f"u{dtype.itemsize}")
    return Room(
        values=values,
        keys=keys,
        sign=8 * dtype.itemsize - 1,
        walking=np.empty(TILE, np.uint32),
        top=np.empty(2 << _TOP, np.int64),
        thresholds=np.empty(n_nodes, keys.dtype),
        places=np.empty(n_nodes, np.uint32),
        children=np.empty(n_nodes, np.uint32),
        origins=np.empty(n_nodes, np.uint32),
        numbers=np.empty(n_nodes, np.uint32),
        answers=np.empty((n_nodes, _NARROW)),
    )


@on_cpu
def _key_at(room: Room, place: int) -> int:
    """Of the float that is there."""
    bits = np.int64(room.keys[place])
    return bits ^ (-((bits >> room.sign) & 1) | np.int64(-1) << room.sign)


@on_cpu
def _read_keys(raw: Raw, room: Room, start: int, n_rows: int, width: int) -> bool:
    """Returns whether any value is missing."""
    gaps, size, n_tiles = False, TILE * width, (n_rows + TILE - 1) // TILE
    for i in range((n_tiles - 1) * size, n_tiles * size):
        room.values[1 + i] = 0.0
    for first in range(0, n_rows, TILE):
        base = 1 + first * width
        for feature in range(width):
            out = at(room.values, base + TILE * feature)
            read_column(raw, feature, start + first, min(TILE, n_rows - first), out, 1)
        for i in range(base, base + size):
            is_gap = room.values[i] != room.values[i]
            room.keys[i], gaps = choose(is_gap, -1, _key_at(room, i)), gaps | is_gap
    room.keys[0] = -1
    for tile in range(n_tiles - 1 if gaps else -1, -1, -1):
        source, target = at(room.keys, 1 + tile * size), at(room.keys, 1 + 2 * tile * size)
        for i in range(size):
            target[i], target[size + i] = source[i], source[i] * (source[i] != room.keys[0])
    return gaps


@on_cpu
def _pack(splits: Array, room: Room, root: int, stop: int, to_copy: int) -> None:
    """A tree keeps its own range of numbers."""
    room.numbers[root], free = root, root + 1
    for node in range(root, stop):
        number, link = np.int64(room.numbers[node]), splits[2 * node + 1]
        is_split, threshold = link != 0, float_of(splits[2 * node])
        room.values[0] = threshold + 0.0
        key = _key_at(room, 0) - (room.values[0] > threshold)  # float32 may have rounded it up
        place = TILE * routing.feature_of(link) + to_copy * routing.sends_missing_left(link)
        room.thresholds[number], room.places[number] = choose(is_split, key, -1), place
        room.children[number], room.origins[number] = choose(is_split, free, number), node
        room.numbers[node + is_split], room.numbers[node + routing.right_of(link)] = free, free + 1
        free += 2 * is_split


@on_cpu
def _note_answers(trees: Trees, room: Room, base: int, root: int, stop: int) -> None:
    for number in range(root, stop):
        if room.children[number] == number:
            out = at(room.answers, _NARROW * number)
            out[0] = out[1] = 0.0
            add_leaf(trees, base + room.origins[number], out)


@on_cpu
def _descend_top(room: Room, keys: Array, root: int, depth: int) -> None:
    walking, room.top[0] = room.walking, root
    for i in range(TILE):
        walking[i] = root
    for k in range((1 << depth) - 1):
        node = np.uint32(room.top[k])
        child, threshold = room.children[node], room.thresholds[node]
        room.top[2 * k + 1], room.top[2 * k + 2] = child, child + (child != node)
        own = at(keys, np.int64(room.places[node]))
        for i in range(TILE):
            after = np.uint32(child + (threshold < own[i]))
            walking[i] = choose(walking[i] == node, after, walking[i])


@on_cpu
def _step(room: Room, keys: Array, node: int) -> int:
    return np.int64(room.children[node]) + (room.thresholds[node] < keys[room.places[node]])


@on_cpu
def _descend(room: Room, keys: Array, steps: int) -> None:
    """An even number of them."""
    for _ in range(0, steps, 2):
        for i in range(TILE):
            room.walking[i] = _step(room, at(keys, i), _step(room, at(keys, i), room.walking[i]))


@on_cpu
def _add_leaves(trees: Trees, room: Room, base: int, n_rows: int, out: Array) -> None:
    if trees.width == 1:
        for i in range(n_rows):
            out[i] += room.answers[_NARROW * np.int64(room.walking[i])]
    elif trees.width == _NARROW:
        for i in range(n_rows):
            answer = at(room.answers, _NARROW * np.int64(room.walking[i]))
            out[2 * i], out[2 * i + 1] = out[2 * i] + answer[0], out[2 * i + 1] + answer[1]
    else:
        for i in range(n_rows):
            add_leaf(trees, base + room.origins[room.walking[i]], at(out, i * trees.width))


@kernel
def predict(
    forest: Trees,
    depths: np.ndarray,
    raw: Raw,
    start: int,
    stop: int,
    sums: np.ndarray,
    leaves: np.ndarray,
    given: Room,
) -> None:
    """Add to `sums` or fill `leaves`, whichever has rows."""
    trees, room, n_rows, width = pointers(forest), pointers(given), stop - start, len(raw.layout)
    to_copy = TILE * width * _read_keys(pointers(raw), room, start, n_rows, width)
    offsets, tile_size, run_stop = trees.offsets, TILE * width + to_copy, 0
    while run_stop < len(depths):
        run_start, base = run_stop, offsets[run_stop]
        while run_stop < len(depths) and offsets[run_stop + 1] - base <= _RUN_NODES:
            root, end = offsets[run_stop] - base, offsets[run_stop + 1] - base
            _pack(at(trees.splits, 2 * base), room, root, end, to_copy)
            if len(sums) and trees.width <= _NARROW:
                _note_answers(trees, room, base, root, end)
            run_stop += 1
        for first in range(0, n_rows, TILE):
            keys, size = at(room.keys, 1 + first // TILE * tile_size), min(TILE, n_rows - first)
            for tree in range(run_start, run_stop):
                root, n_top = (
                    offsets[tree] - base,
                    min(depths[tree], _TOP - (depths[tree] - _TOP) % 2),
                )
                _descend_top(room, keys, root, n_top)
                _descend(room, keys, depths[tree] - n_top)
                for i in range(size if len(leaves) else 0):
                    leaves[start + first + i, tree] = room.origins[room.walking[i]] - root
                if len(sums):
                    out = at(pointers(sums), (start + first) * trees.width)
                    _add_leaves(trees, room, base, size, out)
