"""Tensor operations for the statements that are scored one cluster at a time.

No shape or loop depends on a value, so the host waits only in `referrals`, for the longest sums.
An *item* is one cluster of one statement in one head, and the methods take many items at once.
"""
