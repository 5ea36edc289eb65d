"""Users' X, y and weights, turned into the arrays that growth and prediction read.

X takes one pass, which `encoding` drives a column at a time:

1. `containers` finds its shape, its names, and each column's vector: a 1-D array or a series.
2. `cells` reads a vector as ordered numbers, or as codes into its distinct values.
3. `levels` turns a categorical column's cells into groups, and `ordering` any other's into numbers.
   At fit this also gives the column's description, which `schema` keeps for prediction.
4. `encoding` sets the results side by side, as the kernels' `Table`.
"""
