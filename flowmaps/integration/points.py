"""Scrambled Sobol points, and averages over independent scrambles."""

from collections.abc import Callable

import numpy as np
from scipy import special

from episplines.inputs import Array
from flowmaps.maps.base import squared_norms

_LEAST_SCRAMBLES = 12
_WORTH_DOUBLING = 1.4  # nearer to the error wanted than this, a few more scrambles cost less

Stream = Callable[[int], Array]
"""Gives the next so many points of one scrambled sequence in the unit cube."""


def sobol_stream(dimension: int, rng: np.random.Generator) -> Stream:
    from scipy.stats import qmc

    engine = qmc.Sobol(dimension, rng=rng)
    return lambda count: engine.random(count) + 2.0**-31  # the middle of its cell, so never 0


def sobol_uniforms(count: int, dimension: int, rng: np.random.Generator) -> Array:
    return sobol_stream(dimension, rng)(count)


def widened_normals(uniforms: Array, widths: Array | float) -> tuple[Array, Array]:
    """Normal points, stretched by `widths` to see the tails, and their masses up to a common factor."""
    z = special.ndtri(uniforms)
    return z * widths, np.exp(0.5 * (squared_norms(z) - squared_norms(z * widths)))


def sobol_normals(count: int, widths: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    return widened_normals(sobol_uniforms(count, len(widths), rng), widths)


def in_units(sizes: Array, wanted: Array) -> Array:
    """As multiples of the errors `wanted`, which may be zero."""
    return sizes / (wanted + 1e-6 * sizes + 1e-300)


def one_by_one(read: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda parts: np.array([read(part) for part in parts])


class Scrambles:
    """The values that `read` finds on each of several sequences, all of one `size`.

    `read` takes parts of some of them, (sequence, point, d), and at most `largest` points at a time.
    """

    def __init__(
        self,
        read: Callable[[Array], Array],
        dimension: int,
        size: int,
        largest: int,
        rng: np.random.Generator,
    ) -> None:
        self._read, self._dimension, self._largest, self._rng, self.size = read, dimension, largest, rng, size
        self._streams = [sobol_stream(dimension, rng) for _ in range(_LEAST_SCRAMBLES)]
        self._values = self._next(self._streams)

    def _next(self, streams: list[Stream]) -> Array:
        """The values on the next `size` points of each."""
        part = min(self.size, self._largest)
        together = self._largest // part
        groups = [streams[at : at + together] for at in range(0, len(streams), together)]

        def each() -> Array:
            return np.vstack([self._read(np.array([stream(part) for stream in group])) for group in groups])

        return np.mean([each() for _ in range(self.size // part)], axis=0)

    def refined(self, wanted: Array, budget: int, least: float = 0) -> "Scrambles":
        """Longer sequences and then more of them, until the errors are as `wanted` or the budget is spent."""
        while (shortfall := max(self.shortfall(wanted), least / self.count)) > 1 and self.count < budget:
            if shortfall > _WORTH_DOUBLING and 2 * self.count <= budget:
                self._values = (self._values + self._next(self._streams)) / 2
                self.size *= 2
            else:
                self._streams.append(sobol_stream(self._dimension, self._rng))
                self._values = np.vstack([self._values, self._next(self._streams[-1:])])
        return self

    @property
    def mean(self) -> Array:
        return np.mean(self._values, axis=0)

    @property
    def count(self) -> int:
        return self.size * len(self._values)

    @property
    def errors(self) -> Array:
        return np.std(self._values, axis=0, ddof=1) / np.sqrt(len(self._values))

    def shortfall(self, wanted: Array) -> float:
        return np.max(in_units(self.errors, wanted))
