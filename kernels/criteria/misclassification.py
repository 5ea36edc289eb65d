"""The share of the weight that the heaviest class leaves over."""

from gputree.kernels.criteria.criterion import Boundary, Criterion, sides, weighted_impurity
from gputree.kernels.jit.portable import portable
from gputree.kernels.job import Job
from gputree.kernels.table import Array
from gputree.kernels.work import Node, Work


@portable
def impurity(weights: Array, start: int, stop: int) -> float:
    total, result = 0.0, 1.0
    for k in range(start, stop):
        total += weights[k]
    for k in range(start, stop):
        result = min(result, (total - weights[k]) / total)
    return result


@portable
def score(job: Job, node: Node, work: Work, boundary: Boundary) -> float:
    total = 0.0
    most_left = most_right = output = 0
    for k in range(node.n_present):
        if work.present[k] >= job.targets.edges[output + 1]:
            total += most_left + most_right - node.weight
            most_left, most_right, output = 0, 0, output + 1
        left, right = sides(job, node, work, boundary, k)
        most_left, most_right = max(most_left, left), max(most_right, right)
    return total + (most_left + most_right - node.weight)


CRITERION = Criterion(("misclassification",), score, weighted_impurity, impurity, scores_loss=True)
