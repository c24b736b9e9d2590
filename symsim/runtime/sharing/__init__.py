"""Runs of a sweep that do without a scheduler of their own, and follow a tape instead.

`groups` finds them a leader in their batch, and `recall` a schedule that an earlier batch has left.
Their task code runs in each one's world (`kernel.following`), or for all at once in `lanes`.
"""
