"""Option prices as constraints, and the risk-neutral density that quotes imply."""

from episplines.options.payoffs import Call, Put, Spread

__all__ = ["Call", "Put", "Spread"]
