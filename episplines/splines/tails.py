"""How a spline goes on beyond its mesh."""

from dataclasses import dataclass

import numpy as np

from episplines.inputs import Array


@dataclass(frozen=True)
class Tail:
    """A continuation, in the distance d from the mesh's end, from the spline's value, slope and bend there.

    | kind | s(d) |
    |---|---|
    | "linear" | value + slope d |
    | "quadratic" | value + slope d + bend d^2 / 2 |
    | "power" | value + slope length log(1 + d / length), so that exp(-s) is a power law |
    | "decay" | value exp(-d / length), for a spline that is itself the density |

    Each derivative of a tail is monotone in d, so its values at two distances bound it between them.
    """

    kind: str
    length: float

    def shapes(self, distance: Array, derivative: int) -> Array:
        """The factors on value, outward slope and bend that give a derivative (0 to 2) in d: (m, 3)."""
        factors = np.zeros((len(distance), 3))
        if self.kind == "decay":
            factors[:, 0] = np.exp(-distance / self.length) / (-self.length) ** derivative
            return factors
        if derivative == 0:
            factors[:, 0] = 1
        if self.kind == "power":
            ratio = distance / self.length
            factors[:, 1] = (
                (1 + ratio) ** -derivative / (-self.length) ** (derivative - 1)
                if derivative
                else self.length * np.log1p(ratio)
            )
        elif derivative < 2:
            factors[:, 1] = distance ** (1 - derivative)
        if self.kind == "quadratic":
            factors[:, 2] = distance ** (2 - derivative) / (1 if derivative else 2)
        return factors
