"""Whether a shift is real, how sure its score is, and which images show it."""
