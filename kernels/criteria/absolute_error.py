"""The targets' mean distance from their median.

No sums over rows tell that, so it has no score here: see `objectives.medians`, `finders.medians`.
"""

from gputree.kernels.criteria.criterion import Criterion

CRITERION = Criterion(("absolute_error",), None, None, medians=True)
