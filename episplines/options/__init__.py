"""Option prices as constraints, and the risk-neutral density that quotes imply."""

from episplines.options.implied import implied_density
from episplines.options.payoffs import Call, Put, Spread
from episplines.options.result import ImpliedDensity

__all__ = ["Call", "ImpliedDensity", "Put", "Spread", "implied_density"]
