"""Drawing one tail out to an event so far away that no integration point, and so no C-step, can see it."""

from itertools import compress

import numpy as np

from episplines.inputs import Array
from flowmaps.integration.gauge import Nodes
from flowmaps.maps.base import Map
from flowmaps.maps.flow import Flow
from flowmaps.maps.spline import REACH, SplineLayer
from flowmaps.targets import Targets

_UNTOUCHED, _VISIBLE = 3.3, 3.8  # normal scores: the bulk is left alone, and the event is brought this near
_FARTHEST = 150  # each layer brings it nearer by only 1.4


def unseen(targets: Targets, nodes: Nodes) -> Array:
    """Which statistics are missed, yet constant on the nodes."""
    is_constant = np.ptp(nodes.reading.influence[:, nodes.gauge.kept], axis=1) == 0
    return is_constant & (targets.excess(nodes.reading.values) > 0)


def unattainable(targets: Targets, nodes: Nodes) -> Array:
    """Which hard expectations are held at the end of their function's range, as a probability of 0 is."""
    values = nodes.reading.influence[:, nodes.gauge.kept]
    least, most = values.min(axis=1), values.max(axis=1)
    is_plain = np.array([own.function is not None and own not in targets.weak for own in targets.statistics])
    is_at_end = (least < most) & ((least == targets.upper) | (most == targets.lower))
    return is_plain & np.isinf(targets.weights) & is_at_end


def reach_for_unseen(flow: Flow, targets: Targets, nodes: Nodes) -> list[Map]:
    """Layers that bring into view the kinks of each unseen statistic."""
    reading, layers = nodes.reading, list[Map]()
    middle = targets.pull_back(flow, np.zeros((1, reading.dimension)))
    pull = -0.8 * np.maximum(np.linspace(-REACH, REACH, 41) - _UNTOUCHED, 0)[:, None]
    for statistic in compress(targets.statistics, unseen(targets, nodes)):
        corner = targets.region.cells.around(_onto_planes(middle, statistic.kinks))[1]
        with np.errstate(all="ignore"):
            y = flow.then(layers).forward(corner)[0]
        if not targets.region.in_support(corner)[0] or not _VISIBLE < np.linalg.norm(y) < _FARTHEST:
            continue
        layer = SplineLayer(y[0] / np.linalg.norm(y), np.zeros(reading.dimension), pull)
        while np.linalg.norm(y) > _VISIBLE:
            layers.append(layer)
            y = layer.forward(y)[0]
    return layers


def _onto_planes(point: Array, planes: Array) -> Array:
    for *normal, level in planes:
        point = point + (level - point @ normal) / np.dot(normal, normal) * np.array(normal)
    return point
