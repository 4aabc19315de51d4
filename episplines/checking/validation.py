"""`compare`: which set of facts best predicts observations that it has not seen."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from episplines.checking.comparison import Comparison
from episplines.checking.peers import fit_peer, is_scipys
from episplines.constraints import Atom
from episplines.constraints.base import flatten
from episplines.constraints.facts import Facts
from episplines.densities.rejection import held_warnings
from episplines.errors import InfeasibleError, InputError, SolverError
from episplines.estimation.fit import fit
from episplines.inputs import Array, aligned, as_count, as_generator, read_weights
from episplines.observations.reading import Observed, read_observations
from episplines.observations.rows import Rows, index_of, read_values
from episplines.observations.sample import Sample
from episplines.observations.scoring import row_scores
from episplines.observations.weights import Weighting, as_effective_counts
from episplines.progress import shown

_DESCRIPTION = ("resolution", "truncation", "noise")
_ANY_WIDTH = 10**6


def compare(
    data: Any,
    candidates: Mapping[Hashable, Any],
    *,
    folds: int = 10,
    random_state: Any = 0,
    weights: Any = None,
    weighting: Weighting = None,
    estimator: Callable[..., Any] = fit,
    **options: Any,
) -> Comparison:
    """Cross-validated log scores for several sets of facts, with standard errors.

    Args:
        data: As for `fit`.
        candidates: Maps names to constraints. A SciPy family, such as `stats.gamma`, may stand for them.
        folds: Each candidate is fitted this many times, or once for each observation if they are fewer.
        random_state: Decides the folds, which all the candidates share.
        estimator: `fit`, or another function like it, such as `flowmaps.fit`.
        options: Passed to every fit, like `weights` and `weighting`.
    """
    if not isinstance(candidates, Mapping) or not candidates:
        raise InputError("candidates must map names to constraints, as in {'rising': [Increasing()]}")
    if data is None:
        raise InputError("a comparison scores data, but none were given")
    description = {name: options[name] for name in _DESCRIPTION if name in options}
    observed = read_observations(
        data, weights=weights, weighting=weighting, find_atoms=True, most_columns=_ANY_WIDTH, **description
    )
    values, is_relative = read_values(data), "weights" in observed.notes
    counts = read_weights(aligned(weights, index_of(data), "weights"), len(values))
    counts = as_effective_counts(counts) if is_relative else counts
    held = _deal(counts, as_count(folds, "folds", 2), is_relative, as_generator(random_state))
    trainings = [
        {"weights": counts - part, "weighting": "relative" if is_relative else "counts"} for part in held
    ]
    stated = {name: flatten(c) for name, c in candidates.items() if not is_scipys(c)}
    score = _Scorer.common_to(list(stated.values()), observed, data, description)

    def fits(name: Hashable) -> Iterator[Any]:
        if name in stated:
            constraints = [*stated[name], *_found_atoms(observed, stated[name])]
            yield from (estimator(data, constraints, **training, **options) for training in trainings)
        else:
            yield from _peer_fits(candidates[name], data, trainings, description, observed)

    fitted = {name: fits(name) for name in candidates}
    scores: dict[Hashable, list[Array]] = {name: [] for name in candidates}
    for name, part in shown(product(candidates, held), "comparing", "fit"):
        with _quietly_as(name):
            scores[name].append(score(next(fitted[name]), part > 0))
    return Comparison.of({name: np.concatenate(parts) for name, parts in scores.items()}, held[held > 0])


def _deal(counts: Array, folds: int, is_relative: bool, rng: np.random.Generator) -> Array:
    """(folds, rows): the counts that each fold holds out. A row's repeats go their separate ways."""
    pieces = (counts > 0).astype(np.int64) if is_relative else np.ceil(counts).astype(np.int64)
    if counts.sum() < 3:
        raise InputError("a comparison needs at least three observations")
    folds, single = min(folds, pieces.sum()), rng.permutation(np.flatnonzero(pieces == 1))
    held = np.zeros((folds, len(counts)))
    held[np.arange(len(single)) % folds, single] = 1
    held[:, pieces > 1] = rng.multinomial(pieces[pieces > 1], np.full(folds, 1 / folds)).T
    return held[held.any(axis=1)] / np.maximum(pieces, 1) * counts


def _found_atoms(observed: Observed, constraints: Any) -> list[Atom]:
    """The piles of the whole sample, which a fold alone might not show."""
    facts = Facts.declared(constraints, observed.facts.dimension, observed.labels)
    own = {atom.at for atom in facts.atoms}
    return [Atom(atom.at) for atom in observed.facts.atoms if atom.at not in own and not facts.lattices]


def _peer_fits(
    candidate: Any,
    data: Any,
    trainings: list[dict[str, Any]],
    description: dict[str, Any],
    observed: Observed,
) -> Iterator[Any]:
    if observed.facts.dimension > 1:
        raise InputError("a SciPy candidate is for one column")
    member = None
    for training in trainings:
        sample = read_observations(data, **training, **description).sample
        assert isinstance(sample, Sample)
        yield (member := fit_peer(candidate, sample, member))


@dataclass(frozen=True, eq=False)
class _Scorer:
    """Scores on one measure for all candidates, since a probability cannot be set against a density.

    Rounded or discrete values are scored by their cells, and values on anyone's atom by their mass.
    """

    rows: Rows | Array
    step: float | None = None
    places: tuple[float, ...] = ()

    @classmethod
    def common_to(
        cls, stated: list[Any], observed: Observed, data: Any, description: dict[str, Any]
    ) -> _Scorer:
        values = read_values(data)
        facts = [Facts.declared(each, observed.facts.dimension, observed.labels) for each in stated]
        if observed.facts.dimension > 1:
            measures = {
                frozenset(
                    [*((a.axis, a.at) for a in f.atoms), *((d.axis, "step", d.step) for d in f.lattices)]
                )
                for f in facts
            }
            if len(measures) > 1:
                raise InputError(
                    "for several columns, the candidates must share their Atom and Discrete facts"
                )
            return cls(np.asarray(values))
        rows = Rows.read(
            values, index_of(data), None, description.get("truncation"), description.get("noise")
        )
        steps = [lattice.step for each in facts for lattice in each.lattices]
        places = tuple(atom.at for each in (*facts, observed.facts) for atom in each.atoms)
        return cls(rows, max(steps, default=observed.steps[0]) or None, places)

    def __call__(self, density: Any, held: Array) -> Array:
        if not isinstance(self.rows, Rows):
            return density.logpdf(self.rows[held])
        rows = self.rows[held]
        missed = np.isin(rows.lower, [at for at in self.places if at not in density.atoms])
        missed &= rows.is_exact & (rows.scales == 0) & (self.step is None)
        return np.where(missed, -np.inf, row_scores(density, rows, self.step))


@contextmanager
def _quietly_as(name: Hashable) -> Iterator[None]:
    """Name the candidate in errors. That the data speak against it is the table's to say, not a warning's."""
    token = held_warnings.set([])
    try:
        yield
    except (InfeasibleError, InputError, SolverError) as error:
        error.args = (f"candidate {name!r}: {error}",)
        raise
    finally:
        held_warnings.reset(token)
