"""Fit, or predict, on a Dask cluster."""

try:
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError(
        'Dask is not installed. From gputree\'s checkout, run: pip install ".[dask]"'
    ) from error

from gputree.dask.fitting import fit
from gputree.dask.prediction import predict

__all__ = ["fit", "predict"]
