"""Batched exact t-SNE, on scikit-learn's schedule."""
