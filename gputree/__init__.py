"""Decision trees and forests for large tables, on a GPU or a CPU, with scikit-learn's API."""

__version__ = "0.1.0"
