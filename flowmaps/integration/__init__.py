"""Expectations under a flow, on points pulled back from the normal or carried along by the maps."""
