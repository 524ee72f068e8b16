"""Kernels for `total`, `share`, `mean`, `Apart` of sets and short `size`, in the language of `jit`.

An *item* is one cluster of one statement in one head. Each method takes the items of many
statements in one launch, from their points' log odds to a log probability and its slopes by those.
"""
