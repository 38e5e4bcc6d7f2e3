"""Random draws keyed by what they are for, so that none depends on what was drawn before it."""

import hashlib

import numpy as np
import torch


def stable_seed(seed: int, *key: str | int | None) -> int:
    """A 63-bit seed that is the same in every process and on every machine."""
    text = "\0".join(str(part) for part in (seed, *key))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1


def host_generator(seed: int, *key: str | int | None) -> np.random.Generator:
    """For draws that must be the same whichever device does the work."""
    return np.random.default_rng(stable_seed(seed, *key))


def device_generator(device: torch.device, seed: int, *key: str | int | None) -> torch.Generator:
    return torch.Generator(device).manual_seed(stable_seed(seed, *key))
