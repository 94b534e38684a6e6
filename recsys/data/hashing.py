"""Hashing integers, and random draws that depend on a key alone."""

from dataclasses import dataclass

import numpy as np


def mix(values: np.ndarray, salt: int = 0) -> np.ndarray:
    """SplitMix64 of each integer, as uint64."""
    state = values.astype(np.uint64) + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> np.uint64(31)


@dataclass
class Dice:
    """Random numbers that depend on a key and a seed alone, so that devices agree on them."""

    seed: int

    def roll(self, keys: np.ndarray) -> np.ndarray:
        """A number in [0, 1) for each key. Each call draws afresh."""
        self.seed += 1
        return (mix(keys, self.seed) >> np.uint64(11)) / 2**53
