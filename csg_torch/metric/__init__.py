"""The Cumulative Spectral Gradient of labelled points."""
