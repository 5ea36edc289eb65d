"""Users' tables and targets, turned into the arrays that growth and prediction read."""
