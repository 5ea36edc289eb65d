"""The estimators: scikit-learn's interface over growth and prediction."""
