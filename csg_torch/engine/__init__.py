"""Comparisons: which images to use, and how they go through the stages in batches."""
