"""A brute-force judge of fitted trees, in plain NumPy. It shares no code with gputree.

It follows a tree's splits itself, and at each node tries every threshold of every feature. Judging
a tree node by node, and not growing a second one, leaves ties free to fall either way.

A set of levels is judged against every other set of its feature. It loses what it would explain by
chance when features compete, so no threshold is faulted for being worse than a set.
"""

import math

import numpy as np
import pandas as pd

REGRESSION = ("squared_error", "poisson", "absolute_error")
ROUNDING = 1e-9  # as a share of a node's own impurity
MOST_TRIED = 12  # levels in a node, of which every set is tried
MOST_UNGROUPED = 255  # levels in a column


def _x_log(x, y):
    return x * np.log(np.where(x > 0, y, 1))


def _class_impurity(criterion, weights):
    """Along the last axis of class weights."""
    shares = weights / weights.sum(-1, keepdims=True)
    if criterion in ("entropy", "log_loss"):
        return -_x_log(shares, shares).sum(-1) / math.log(2)
    return 1 - (shares.max(-1) if criterion == "misclassification" else (shares**2).sum(-1))


def medians(y, w):
    """Of each column: midway between the least and the greatest value with the least loss."""
    order = y.argsort(0)
    ordered, passed = np.take_along_axis(y, order, 0), w[order].cumsum(0) / w.sum()
    ends = [(passed > 0.5 + slack).argmax(0) for slack in (-1e-14, 1e-14)]
    return np.take_along_axis(ordered, np.array(ends), 0).mean(0)


def _least_distance(column, weights):
    """For each row of weights, the loss about the best of all the targets."""
    return (weights @ np.abs(column[:, None] - np.unique(column))).min(-1)


def impurity(criterion, y, w):
    """From the definition, averaged over the columns of `y`."""
    if criterion not in REGRESSION:
        return np.mean([_class_impurity(criterion, np.bincount(labels, w)) for labels in y.T])
    if criterion == "absolute_error":
        return np.average(np.abs(y - medians(y, w)), axis=0, weights=w).mean()
    mean = np.average(y, axis=0, weights=w)
    if criterion == "squared_error":
        return np.average((y - mean) ** 2, axis=0, weights=w).mean()
    return np.average(_x_log(y, y / np.where(mean > 0, mean, 1)), axis=0, weights=w).mean()


def decrease(criterion, y, w, left):
    """A split's fall in impurity, times the node's weight."""
    parent, *children = (
        w[rows].sum() * impurity(criterion, y[rows], w[rows]) for rows in (slice(None), left, ~left)
    )
    return parent - sum(children)


def merits(criterion, y, w, lefts):
    """What each row of the masks `lefts` is ranked by: `decrease`, or Pearson's statistic."""
    sides = np.array([lefts, ~lefts], float)
    weight, total = sides @ w, np.zeros(len(lefts))
    for column in y.T:
        if criterion == "squared_error":
            sums = sides @ (w * (column - np.average(column, weights=w)))
            total += (sums**2 / weight).sum(0)
        elif criterion == "absolute_error":
            total += _least_distance(column, w) - _least_distance(column, sides * w).sum(0)
        elif criterion == "poisson":
            if column.any():
                sums = sides @ (w * column)
                gain = _x_log(sums, sums / weight / np.average(column, weights=w)).sum(0)
                total += np.where((sums > 0).all(0), gain, -np.inf)
        else:
            table = sides @ (w[:, None] * (column[:, None] == np.unique(column)))
            if criterion == "chi_square":
                expected = weight[..., None] * table.sum(0) / w.sum()
                total += ((table - expected) ** 2 / expected).sum((0, 2))
            else:
                total += w.sum() * _class_impurity(criterion, table.sum(0))
                total -= (weight * _class_impurity(criterion, table)).sum(0)
    return total / y.shape[1]


def candidates(X):
    """Every split by one threshold, with missing values on either side, as masks of the left."""
    masks = [np.zeros((0, len(X)), bool)]
    for column in X.T:
        missing = np.isnan(column)
        below = column <= np.unique(column[~missing])[:, None]
        masks += [below, below | missing] if missing.any() else [below]
    masks = np.concatenate(masks)
    return masks[masks.any(1) & ~masks.all(1)]


def set_candidates(column):
    """Every split in two of the levels, missing among them, as masks; none if they are too many."""
    levels, codes = np.unique(column, return_inverse=True)
    sets = np.arange(1, 2 ** (len(levels) - 1) if len(levels) <= MOST_TRIED else 0)
    return sets[:, None] >> codes & 1 == 1


def left_levels(model, node):
    """The levels that a split sends left. Nothing else here reads what is not public."""
    column = model._schema.column(model.tree_.feature[node])
    if model.tree_.is_categorical[node]:
        return column.levels_in(model._forest.sets[node])
    return [level for k, level in enumerate(column.levels) if 256 * k < model.tree_.threshold[node]]


def is_midway(threshold, below, above, whole):
    """Exactly, among small whole numbers. Otherwise a hair higher, and safe from float32."""
    midway = below / 2 + above / 2
    if whole or below == -np.inf:
        return threshold == (midway if midway < above else below)
    step, gap = np.spacing(np.float32(abs(threshold))), above - below
    if gap < 8 * step:
        return below <= threshold < above
    either_side = np.float32([threshold, np.nextafter(threshold, np.inf)])
    is_close = gap / 2**21 < threshold - midway <= gap / 2**19 + 2 * step
    return is_close and either_side[0] <= threshold < either_side[1]


def goes_left(tree, node, X, sets=()):
    """`sets` has, for each set split, the values of `X` that go left."""
    column = X[:, tree.feature[node]].astype(float)
    left = np.isin(column, sets[node]) if node in sets else column <= tree.threshold[node]
    return np.where(np.isnan(column), bool(tree.missing_go_to_left[node]), left)


def walk(tree, X, rows, sets=()):
    """(node, depth, its rows, the mask of those that go left or None at a leaf), for every node."""
    stack = [(0, 0, rows)]
    while stack:
        node, depth, rows = stack.pop()
        left = goes_left(tree, node, X[rows], sets) if tree.children_left[node] >= 0 else None
        yield node, depth, rows, left
        if left is not None:
            stack.append((tree.children_right[node], depth + 1, rows[~left]))
            stack.append((tree.children_left[node], depth + 1, rows[left]))


def apply(tree, X, sets=()):
    leaves = np.empty(len(X), int)
    for node, _, rows, _ in walk(tree, X, np.arange(len(X)), sets):
        leaves[rows] = node
    return leaves


class Judge:
    """Checks one fitted tree against its training rows and its estimator's parameters."""

    def __init__(self, model, X, y, w=None):
        self.tree, self.asked, self.criterion = model.tree_, model.get_params(), model.criterion
        self.y = np.reshape(y, (len(X), -1))
        self.w = np.ones(len(X)) if w is None else np.asarray(w, float)
        if self.criterion not in REGRESSION:
            self.y = np.transpose([np.unique(c, return_inverse=True)[1] for c in self.y.T])
        mask = getattr(model, "is_categorical_", None)
        self.levels = {
            feature: pd.Index(pd.DataFrame(X).iloc[self.w > 0, feature].dropna().unique().tolist())
            for feature in ([] if mask is None else np.flatnonzero(mask))
        }
        self.sets = {
            node: self.levels[feature].get_indexer(left_levels(model, node))
            for node, feature in enumerate(self.tree.feature)
            if feature in self.levels
        }
        self.X = self._numbers(X)
        self.ordered = np.delete(self.X, list(self.levels), axis=1)
        self.nodes = list(walk(self.tree, self.X, np.flatnonzero(self.w), self.sets))
        self.best_sets = 0  # how many `check_splits` has found to be the best
        assert len(self.nodes) == self.tree.node_count

    def _numbers(self, X):
        """Each level as its number. One that training did not see is missing."""
        if not self.levels:
            return np.asarray(X, float)
        columns = [column for _, column in pd.DataFrame(X).items()]
        for feature, levels in self.levels.items():
            numbers = levels.get_indexer(columns[feature].astype(object))
            columns[feature] = np.where(numbers < 0, np.nan, numbers)
        return np.array(columns, float).T

    def apply(self, X):
        """The leaf of each row of any table."""
        return apply(self.tree, self._numbers(X), self.sets)

    def _sets_on_offer(self, rows, feature):
        """The merits of a feature's sets; none where grouping or a limit rules some out."""
        found = self._allowed(rows, set_candidates(self.X[rows, feature]))
        free = len(self.levels[feature]) <= MOST_UNGROUPED and np.isfinite(found).all()
        return found if free else found[:0]

    def _allowed(self, rows, lefts):
        """The merits of masks, or -inf for those that a limit on leaves forbids."""
        sides, w = np.array([lefts, ~lefts]), self.w[rows]
        least = self.asked["min_weight_fraction_leaf"] * self.w.sum()
        allowed = (sides.sum(2) >= self.asked["min_samples_leaf"]) & (sides @ w >= least)
        return np.where(allowed.all(0), merits(self.criterion, self.y[rows], w, lefts), -np.inf)

    def _slack(self, rows):
        y, w = self.y[rows], self.w[rows]
        unit = 1 if self.criterion == "chi_square" else impurity(self.criterion, y, w)
        return ROUNDING * w.sum() * unit

    def _may_split(self, depth, rows):
        return (
            depth < (self.asked["max_depth"] or math.inf)
            and len(rows) >= self.asked["min_samples_split"]
            and (self.y[rows] != self.y[rows[0]]).any()
        )

    def _margin(self, rows, left):
        """By how much a split clears `min_impurity_decrease`."""
        fall = decrease(self.criterion, self.y[rows], self.w[rows], left)
        return fall - self.asked["min_impurity_decrease"] * self.w.sum()

    def check_nodes(self):
        """Each node's figures are its rows', and no split breaks a limit."""
        tree = self.tree
        weights, values, impurities = tree.weighted_n_node_samples, tree.value, tree.impurity
        for node, depth, rows, left in self.nodes:
            y, w = self.y[rows], self.w[rows]
            assert tree.n_node_samples[node] == len(rows) > 0, f"node {node}"
            assert math.isclose(weights[node], w.sum(), rel_tol=ROUNDING), f"node {node}"
            if self.criterion in REGRESSION:
                by_medians = self.criterion == "absolute_error"
                centres = medians(y, w) if by_medians else np.average(y, axis=0, weights=w)
                expected, size = centres[:, None], np.abs(y).max()
            else:
                expected, size = [np.bincount(c, w, values.shape[2]) / w.sum() for c in y.T], 1
            assert np.abs(values[node] - expected).max() <= ROUNDING * size, f"node {node}"
            tiny = 1e-12 * size ** (2 if self.criterion == "squared_error" else 1)
            truth = impurity(self.criterion, y, w)
            assert math.isclose(impurities[node], truth, rel_tol=1e-7, abs_tol=tiny), f"node {node}"
            if left is not None:
                assert self._may_split(depth, rows), f"node {node} should be a leaf"
                assert self._allowed(rows, left[None])[0] > -np.inf, f"node {node} breaks a limit"
                assert self._margin(rows, left) >= -self._slack(rows), (
                    f"node {node} gains too little"
                )
            if node in self.sets:
                self._check_absent_levels(node, rows, left)
        return self

    def _check_absent_levels(self, node, rows, left):
        """Levels with no rows in a node join its heavier side."""
        feature, w = self.tree.feature[node], self.w[rows]
        lead, n_levels = w[left].sum() - w[~left].sum(), len(self.levels[feature])
        if abs(lead) > ROUNDING * w.sum() and n_levels <= MOST_UNGROUPED:
            absent = np.setdiff1d(np.arange(n_levels), self.X[rows, feature])
            sides = np.isin(absent, self.sets[node])
            assert (sides == (lead > 0)).all(), f"node {node} sends absent levels the lighter way"

    def _check_set(self, node, rows, taken):
        """The best set is promised for one output with two classes or means."""
        y = self.y[rows]
        if self.criterion == "absolute_error":
            return
        if y.shape[1] == 1 and (self.criterion in REGRESSION or len(np.unique(y)) == 2):
            found = self._sets_on_offer(rows, self.tree.feature[node])
            best = found.max(initial=-np.inf)
            assert taken >= best - self._slack(rows), f"node {node}: took set {taken}, not {best}"
            self.best_sets += len(found) > 0

    def check_splits(self, every_feature=True):
        """Each split is the best there is, or the best on its feature, and lies midway."""
        for node, _, rows, left in self.nodes:
            if left is None:
                continue
            column, by_set = self.X[rows, self.tree.feature[node]], node in self.sets
            taken = self._allowed(rows, left[None])[0]
            if every_feature or not by_set:
                rivals = candidates(self.ordered[rows] if every_feature else column[:, None])
                best = self._allowed(rows, rivals).max(initial=-np.inf)
                assert taken >= best - self._slack(rows), f"node {node}: took {taken}, not {best}"
            if by_set:
                self._check_set(node, rows, taken)
                continue
            below, above = (column[side & ~np.isnan(column)] for side in (left, ~left))
            if len(below) and len(above):
                known = self.X[self.w > 0, self.tree.feature[node]]
                known = known[np.isfinite(known)]
                whole = ((known % 1 == 0) & (np.abs(known) <= 2**24)).all()
                whole |= "max_bins" not in self.asked  # scikit-learn's are always exactly midway
                threshold = self.tree.threshold[node]
                assert is_midway(threshold, below.max(), above.min(), whole), f"node {node}"
        return self

    def check_leaves(self):
        """A stopping rule accounts for each leaf."""
        leaves = [(node, depth, rows) for node, depth, rows, left in self.nodes if left is None]
        assert len(leaves) <= (self.asked["max_leaf_nodes"] or math.inf)
        for node, depth, rows in leaves if len(leaves) != self.asked["max_leaf_nodes"] else []:
            if not self._may_split(depth, rows):
                continue
            if any(len(self._sets_on_offer(rows, feature)) for feature in self.levels):
                assert self.asked["min_impurity_decrease"] > 0, f"leaf {node} has a set to split by"
            rivals = candidates(self.ordered[rows])
            found = self._allowed(rows, rivals)
            if np.isfinite(found).any():
                assert self.asked["min_impurity_decrease"] > 0, f"leaf {node} can be split"
                tied = rivals[found >= found.max() - self._slack(rows)]
                least = min(self._margin(rows, left) for left in tied)
                assert least <= self._slack(rows), f"leaf {node} has a split that gains enough"
        return self

    def check_all(self):
        return self.check_nodes().check_splits().check_leaves()
