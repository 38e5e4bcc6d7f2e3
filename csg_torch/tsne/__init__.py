"""Batched t-SNE, on scikit-learn's schedule."""
