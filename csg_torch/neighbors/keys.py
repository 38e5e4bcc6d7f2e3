"""A neighbour as one integer: the leading bits of its squared distance, and then its index.

Non-negative floats order as their bits do, and no two keys of a query are equal, so every search gives one answer.
"""

MAX_POINTS = 1 << 24
INDEX_MASK = MAX_POINTS - 1
DISTANCE_MASK = (1 << 63) - MAX_POINTS  # Without the sign, which only rounding can set
NO_NEIGHBOR = 0x7FF << 52  # The bits of infinity
