"""A fit that starts from earlier labels, applies edits to them, and changes little else.

The new labels depend on the data, the earlier labels and the statements alone. So a labels file is
as good a start as a model. The estimator then learns them.
"""
