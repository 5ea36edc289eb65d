"""Path-dependent SHAP values. A team takes a block of rows through a piece of the forest.

On the way to a leaf, let z be the share of the training weight that passes one feature's splits,
and o be 1 if the row passes them all, or else 0. The leaf gives that feature

    amount * (o - z) * the integral over [0, 1] of the other features' product of o t + z (1 - t).

Gauss-Legendre points give the integral, four in each pass over a tree. On the way down, a *frame*
for each depth holds every row's product of all the factors so far. None is over 1, so nothing
cancels, however deep the tree. On the way up, a frame sums amount times product over the leaves
below it, and credits its feature with what its own split changed.

A *term* is a leaf and its amount in one column of the prediction. A *walk* visits some terms of
one tree and column, and only the nodes above them: so a class costs nothing where it is absent.
A *piece* is a run of walks. Pieces depend on the forest alone, and are added up in order, so no
sum depends on the threads, the backend or the other rows.
"""

from typing import NamedTuple

from gputree.kernels import quads, team
from gputree.kernels.jit.hints import choose
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import portable
from gputree.kernels.quads import Quad, all_of, either, plus, times
from gputree.kernels.routing import feature_of, is_by_set, right_of, step
from gputree.kernels.table import Array

POINTS = 4
VECTOR = 8  # rows; a round has one row, or a multiple of this
ROOT, FIRST_TERM, STOP_TERM, FIRST_PASS, STOP_PASS = range(WALK_FIELDS := 5)
# Of a pass, at each point: t, 1 - t, -1 / (1 - t) and the point's weight.
_T, _REST, _LOSS, _WEIGHT = range(0, PASS_FIELDS := 4 * POINTS, POINTS)
# A frame's integers: its node, and the end of the node's subtree.
_NODE, _END = range(FRAME_INTEGERS := 2)
# Its floats: z and 1 / (t + z (1 - t)) of the feature that led there, then some for each row.
_Z, _INVERSE, _ROWS = 0, 1, 8
_STATE, _PRODUCTS, _SUMS, _ROW_FIELDS = 0, 1, 1 + POINTS, 1 + 2 * POINTS
# A row has passed all of that feature's splits, has failed the last, or had failed one before.
_FOLLOWS, _STRAYS, _GONE = 2.0, 1.0, 0.0
_NO_END = 2**62


class Paths(NamedTuple):
    """A forest, for explanation."""

    splits: Array
    sets: Array
    set_words: int
    shares: Array  # float64 (nodes): of its parent's weight
    earlier: Array  # int32 (nodes): the depth just below a split's last one on its feature, or 0
    leaves: Array  # int64 (terms): by column, and then in preorder
    amounts: Array  # float64 (terms)
    walks: Array  # int64 (walks, WALK_FIELDS)
    pieces: Array  # int64 (pieces + 1): where each one's walks start
    passes: Array  # float64 (passes, PASS_FIELDS)
    n_frames: int  # that the deepest walk needs


class Round(NamedTuple):
    """Some rows, and a run of pieces. A task is one block of the rows in one of the pieces."""

    values: Array  # float64 (features, rows)
    parts: Array  # float64 (pieces, features, rows), which tasks add to
    n_features: int
    n_rows: int
    first_piece: int


class Frames(NamedTuple):
    """A team's own memory."""

    integers: Array
    floats: Array
    block: int  # the rows that a frame has room for
    vector: int  # a number of rows that divides every block's


class _Task(NamedTuple):
    values: Array  # from the block's first row on
    part: Array  # likewise
    stride: int  # between their features
    n_rows: int
    block: int  # the rows that a frame has room for
    integers: Array
    floats: Array


@portable
def frame_floats(block: int) -> int:
    return _ROWS + _ROW_FIELDS * block


@portable
def _frame(task: _Task, depth: int) -> Array:
    return at(task.floats, depth * frame_floats(task.block))


@portable
def _field(task: _Task, frame: Array, field: int, row: int) -> Array:
    return at(frame, _ROWS + field * task.block + row)


@portable
def _open(task: _Task, depth: int, node: int, end: int, z: float, inverse: Quad) -> None:
    team.sync()  # other lanes may still be reading the frame that was here
    if team.lane() == 0:
        task.integers[FRAME_INTEGERS * depth + _NODE] = node
        task.integers[FRAME_INTEGERS * depth + _END] = end
        _frame(task, depth)[_Z] = z
        quads.store(at(_frame(task, depth), _INVERSE), 1, inverse)
    team.sync()


@portable
def _start(task: _Task, points: Array, root: int) -> None:
    """The root's frame also stands for a feature that no split has read yet."""
    _open(task, 0, root, _NO_END, 1.0, all_of(1.0))
    frame, weights = _frame(task, 0), quads.load(at(points, _WEIGHT), 1)
    for row in range(team.lane(), task.n_rows, team.lanes()):
        _field(task, frame, _STATE, row)[0] = _FOLLOWS
        quads.store(_field(task, frame, _PRODUCTS, row), task.block, weights)
        quads.store(_field(task, frame, _SUMS, row), task.block, all_of(0.0))


@portable
def _route(paths: Paths, set_words: int, task: _Task, node: int, child: int, depth: int) -> None:
    link = paths.splits[2 * node + 1]
    values = at(task.values, feature_of(link) * task.stride)
    before = _field(task, _frame(task, paths.earlier[node]), _STATE, 0)
    states = _field(task, _frame(task, depth), _STATE, 0)
    for row in range(team.lane(), task.n_rows, team.lanes()):
        taken = step(paths.splits, paths.sets, set_words, True, node, link, values[row])
        state = choose(taken == child, _FOLLOWS, _STRAYS)
        states[row] = choose(before[row] == _FOLLOWS, state, _GONE)


@portable
def _descend(paths: Paths, task: _Task, points: Array, depth: int, term: int) -> int:
    """Open the frame at `depth`, on the way to a term's leaf. Returns its node."""
    above, leaf = at(task.integers, FRAME_INTEGERS * (depth - 1)), paths.leaves[term]
    node, link = above[_NODE], paths.splits[2 * above[_NODE] + 1]
    right = node + right_of(link)
    child, end = choose(leaf < right, node + 1, right), choose(leaf < right, right, above[_END])
    earlier, share = _frame(task, paths.earlier[node]), paths.shares[child]
    z, undo = times(all_of(earlier[_Z]), all_of(share)), quads.load(at(earlier, _INVERSE), 1)
    failed = times(quads.load(at(points, _REST), 1), z)
    passed = plus(quads.load(at(points, _T), 1), failed)
    _open(task, depth, child, end, z[0], quads.inverse(passed))

    if is_by_set(link):
        _route(paths, paths.set_words, task, node, child, depth)
    else:
        _route(paths, 0, task, node, child, depth)  # the constant lets it be vectorised
    follows, strays = times(passed, undo), times(failed, undo)
    amount = all_of(choose(child == leaf, paths.amounts[term], 0.0))
    parent = _frame(task, depth - 1)
    frame = at(parent, frame_floats(task.block))
    for row in range(team.lane(), task.n_rows, team.lanes()):
        state = _field(task, frame, _STATE, row)[0]
        factors = either(state == _FOLLOWS, follows, either(state == _GONE, all_of(share), strays))
        products = times(quads.load(_field(task, parent, _PRODUCTS, row), task.block), factors)
        quads.store(_field(task, frame, _PRODUCTS, row), task.block, products)
        quads.store(_field(task, frame, _SUMS, row), task.block, times(products, amount))
    return child


@portable
def _ascend(paths: Paths, task: _Task, points: Array, depth: int) -> None:
    """Close the frame at `depth`. Its credit is the change in (o - z) / (o t + z (1 - t))."""
    node, parent = task.integers[FRAME_INTEGERS * (depth - 1) + _NODE], _frame(task, depth - 1)
    frame, earlier = at(parent, frame_floats(task.block)), _frame(task, paths.earlier[node])
    undo = quads.load(at(earlier, _INVERSE), 1)
    follows = times(
        times(quads.load(at(frame, _INVERSE), 1), undo), all_of(earlier[_Z] - frame[_Z])
    )
    strays = times(quads.load(at(points, _LOSS), 1), undo)
    part = at(task.part, feature_of(paths.splits[2 * node + 1]) * task.stride)
    for row in range(team.lane(), task.n_rows, team.lanes()):
        state, above = _field(task, frame, _STATE, row)[0], _field(task, parent, _SUMS, row)
        sums = quads.load(_field(task, frame, _SUMS, row), task.block)
        quads.store(above, task.block, plus(quads.load(above, task.block), sums))
        credit = quads.total(times(sums, either(state == _FOLLOWS, follows, strays)))
        part[row] += choose(state == _GONE, 0.0, credit)


@portable
def _walk(paths: Paths, task: _Task, walk: Array, points: Array) -> None:
    _start(task, points, walk[ROOT])
    depth, term, stop = 0, walk[FIRST_TERM], walk[STOP_TERM]
    while term < stop or depth:
        if term == stop or paths.leaves[term] >= task.integers[FRAME_INTEGERS * depth + _END]:
            _ascend(paths, task, points, depth)
            depth -= 1
        else:
            depth += 1
            term += _descend(paths, task, points, depth, term) == paths.leaves[term]


@portable
def explain(paths: Paths, some: Round, number: int, frames: Frames) -> None:
    """Do the task of this number."""
    integers, floats, block, vector = frames
    n_blocks = (some.n_rows + block - 1) // block
    piece, first = number // n_blocks, number % n_blocks * block
    part = at(some.parts, piece * some.n_features * some.n_rows + first)
    n_rows = max(vector, min(block, some.n_rows - first) & -vector)
    task = _Task(at(some.values, first), part, some.n_rows, n_rows, block, integers, floats)
    bounds = at(paths.pieces, some.first_piece + piece)
    for index in range(bounds[0], bounds[1]):
        walk = at(paths.walks, index * WALK_FIELDS)
        for number in range(walk[FIRST_PASS], walk[STOP_PASS]):
            _walk(paths, task, walk, at(paths.passes, number * PASS_FIELDS))
