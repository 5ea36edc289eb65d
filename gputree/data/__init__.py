"""Users' X, y and weights, turned into the arrays that growth and prediction read.

X takes one pass, which `encoding` drives a column at a time:

1. `containers` finds its shape, its names, and each column's vector: a 1-D array or a series.
   `frames` reads a short frame's plain numbers all at once, and they skip the next two steps.
2. `cells` reads a vector as ordered numbers, or as codes into its distinct values.
3. `levels` turns a categorical column's cells into groups, and `ordering` any other's into numbers.
   At fit, `spelling` says which way a text column goes, and `schema` keeps what was learned.
4. `encoding` sets the results side by side, as the kernels' `Table`.

A table that comes as `batches`, such as from `sources`, takes the same steps a batch at a time.
`reading` drives them, and merges what `survey` finds in X and `outcomes` in y and the weights.

At prediction, `records` turns dicts and series into columns, and `serving` has a short cut for one.
"""
