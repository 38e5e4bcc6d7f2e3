"""Exact nearest neighbours for a batch of problems.

Shapes throughout the tensor stages: B problems, N points (padded), Q queries, D dimensions, k neighbours, K classes.
"""
