"""Learn the 1-D pilot's constants, and write them to episplines/pilots/line/learned.py. Needs PyTorch.

python examples/benchmarks/answers_tuning.py [--epochs 15] [--seed 0] [--cache FILE] [--dry]

One round fits every problem once and keeps each candidate's evidence and density. The estimate is then
a cheap, differentiable function of the constants, and gradient descent lowers its losses. That holds
only near the constants that made the fits, so a round stays near them; repeat it with other seeds.

The problems are samples of real columns from the tuning packages, and of made-up densities with heavy
tails, kinks and several peaks, on which the squared error counts too.
"""

import argparse
import pickle
import re
import zlib
from pathlib import Path
from unittest.mock import patch

import answers_cases as cases
import numpy as np
import torch
from accuracy_cases import LINE, POSITIVE, TUNING, UNIT, Case, Mixture
from scipy import stats

import episplines as es
from episplines.observations.reading import read_observations
from episplines.pilots.line import averaging, learned, tails
from episplines.pilots.line.estimate import Fitted

NAMES = list(learned.LEARNED)
LOSSES = "shape", "quantiles", "mean", "squared", "log"
# For each group of problems: how many, and what a relative change in each of its mean losses is worth.
GROUPS = {
    "exact 10": (1000, (2, 1, 3, 0, 0)),
    "exact 30": (1000, (2, 1, 3, 0, 0)),
    "exact 100": (800, (1.5, 1, 2, 0, 0)),
    "censored": (400, (1.5, 0.3, 0.2, 0, 0)),
    "few failures": (350, (1, 0.3, 0.8, 0, 0)),
    "truncated": (350, (0.5, 0.2, 0.1, 0, 0)),
    "lives": (700, (0, 3, 0, 0, 3)),
    "textbook": (780, (0, 0.4, 0, 7, 0)),
    "made up": (1600, (0, 0.4, 0, 25, 0)),
}
# Users compare with these densities first.
EMPHASIS = {"exponential": 4, "bimodal": 3, "normal": 3, "halfnormal": 2}
SIZES, REPEATS = (10, 30, 100, 1000), 5
MOST_MEMBERS, MOST_BINS, BATCH = 16, 200, 160
NEARNESS = 0.015  # the price of a squared change in a constant


def made_up(rng):
    """A random density of one to four parts. None of the second accuracy set's families is among them."""
    bounds = [LINE, POSITIVE, UNIT][rng.choice(3, p=[0.45, 0.4, 0.15])]

    def part():
        shape, size = rng.uniform(), np.exp(rng.normal(0, 0.6))
        if bounds == UNIT:
            kinds = stats.beta(1 + 6 * shape, 1 + 3 * size), stats.triang(shape)
            return kinds[rng.integers(2)]
        if bounds == POSITIVE:
            kinds = [stats.gamma(1 + 6 * shape), stats.weibull_min(1 + 3 * shape), stats.lognorm(0.2 + shape)]
            kinds += [stats.fisk(1.5 + 4 * shape), stats.invgauss(0.2 + shape), stats.foldnorm(2 * shape)]
            kinds += [stats.genpareto(shape - 0.4), stats.rice(2 * shape), stats.triang(shape)]
            kind = kinds[rng.integers(len(kinds))]
            return kind.dist(*kind.args, scale=size**2)
        kinds = [
            stats.norm(),
            stats.t(1.5 + 6 * shape),
            stats.laplace_asymmetric(0.5 + shape),
            stats.logistic(),
        ]
        kinds += [stats.triang(shape), stats.beta(1 + 2 * shape, 1 + size), stats.exponnorm(0.3 + 3 * shape)]
        kinds += [stats.pearson3(4 * shape - 2), stats.genextreme(0.7 * shape - 0.3), stats.nct(3, 2 * shape)]
        kind = kinds[rng.integers(len(kinds))]
        return kind.dist(*kind.args, loc=rng.normal(0, 2.5), scale=size / np.ptp(kind.ppf([0.25, 0.75])))

    parts = [part() for _ in range(rng.choice([1, 2, 3, 4], p=[0.5, 0.3, 0.15, 0.05]))]
    return Case(f"made up {rng.integers(10**9)}", Mixture(rng.uniform(0.25, 1, len(parts)), parts), bounds)


class Life(cases.Truth):
    """A population of lifetimes, whose early quantiles are judged by their ratios to the truth."""

    def regret(self, answers):
        return np.log(np.maximum(answers, 1e-300) / self.right).clip(-2.3, 2.3) ** 2


def life_test(rng):
    """A test of a random population that stops at time 1: keywords of a fit, the truth and its density."""
    failed = np.exp(rng.uniform(np.log(0.004), np.log(0.6)))
    t, total, share = np.geomspace(1e-12, 1e7, 3000), -np.log1p(-failed), rng.uniform(0.2, 0.8)
    shape, early, wear = np.exp(rng.normal(0.4, 0.55)), rng.uniform(0.35, 0.9), rng.uniform(2.5, 8)
    spread, batch = rng.uniform(0.3, 2), np.log(share * failed) - (t / rng.uniform(0.03, 0.3)) ** shape
    weibull = (
        total * t**shape,
        [es.Increasing(of="hazard"), es.LogConcave()][rng.integers(2)]
        if shape > 1
        else es.Decreasing(of="hazard"),
    )
    cumulative, fact = [
        weibull,
        weibull,
        (-stats.norm.logsf(np.log(t) / spread + stats.norm.ppf(failed)), es.Unimodal(of="hazard")),
        (total * (share * t**early + (1 - share) * (t**wear + rng.integers(2) * t)), es.Bathtub()),
        (-np.logaddexp(batch, np.log1p(-share * failed) - (1 - share) * total * t), es.Unimodal(of="hazard")),
    ][rng.integers(5)]
    x = np.interp(rng.exponential(size=int(np.exp(rng.uniform(1.8, 5)) / failed)), cumulative, t)
    told = cases.Seen(x[x < 1], True, int(np.sum(x >= 1)), 1.0).arguments
    told["constraints"] += [fact] * rng.integers(2)
    whole = np.interp(-np.log((np.arange(2000)[::-1] + 0.5) / 2000), cumulative, t)
    density = np.gradient(cumulative, t) * np.exp(-cumulative)
    return told, Life(whole, "few failures"), lambda at: np.interp(at, t, density)


def problems(seed):
    """(group, cell, keywords of a fit, truth, true density or None) for each."""
    rng, wholes = np.random.default_rng([seed, zlib.crc32(b"tuning")]), list(cases.columns(True).values())
    for scenario in cases.SCENARIOS:
        suited = [whole for whole in wholes if cases.suits(whole, scenario)]
        for whole in (suited[i % len(suited)] for i in rng.permutation(GROUPS[scenario][0])):
            seen = cases.observe(whole, scenario, rng, stretch=np.exp(rng.uniform(-0.8, 0.7)))
            if len(np.unique(seen.values)) > 2:
                yield scenario, scenario, seen.arguments, cases.Truth(whole, scenario), None
    for told, truth, pdf in (life_test(rng) for _ in range(GROUPS["lives"][0])):
        if len(told["data"]) > 3:
            yield "lives", "lives", told, truth, pdf
    for group, pool in ("textbook", TUNING * 3), ("made up", [made_up(rng) for _ in range(80)]):
        for case in pool:
            whole = np.sort(case.truth.rvs(size=20_000, random_state=rng))
            truth = cases.Truth(whole, "exact")
            for size in np.repeat(SIZES, REPEATS):
                told = {"data": case.truth.rvs(size=size, random_state=rng), "constraints": case.constraints}
                yield group, f"{case.name} {size}", told, truth, case.truth.pdf


def _incidence(average, rows):
    found = np.zeros((len(rows), len(NAMES)))
    for place, (posterior, row) in enumerate(average.members[i] for i in rows):
        for tag in posterior.candidates.tags[row]:
            found[place, NAMES.index(tag)] += posterior.likelihood.amounts[learned.case_of(tag)]
    return found


def record(told, truth, pdf):
    """What the losses need of one fit, as arrays."""
    observed = read_observations(**told)
    with patch.object(averaging, "NEGLIGIBLE", (-6.5, -5.5)):  # keep those that other constants would admit
        fitted = Fitted.to(observed.sample, observed.facts)
    branches, grid, whole = fitted.branches, fitted.likelihood.grid, truth.whole
    found = {f"extremes {name}": part for name, part in fitted.extremes._asdict().items()}
    for name, start in zip(("families", "mixtures"), branches.starts * 2, strict=False):
        rows = np.argsort(-start.weights)[:MOST_MEMBERS]
        points = slice(None if name == "families" else 1)
        height, traits = (part[rows, points] for part in start.traits())
        found |= {
            f"{name} logs": start.log_weights[rows, points] - start.log_evidence,
            f"{name} masses": start.masses[rows, points],
            f"{name} height": (height - height.mean()) * min(fitted.likelihood.known / 10, 1),
            f"{name} traits": traits,
            f"{name} tags": _incidence(start, rows),
        }
    estimates = np.array([start.estimate for start in branches.starts])[branches.origins]
    edges = (grid.edges - whole.mean()) / whole.std()
    extent = fitted.outline.points[[0, -1]]
    fine = np.interp(np.arange(2 * len(edges) - 1) / 2, np.arange(len(edges)), grid.edges)
    return found | {
        "corrections logs": np.log(branches.corrected.weights),
        "corrections factors": (branches.corrected.masses[:, 0] / estimates).clip(0, 1e15),
        "corrections tags": _incidence(branches.corrected, range(len(estimates))),
        "origins": np.eye(2)[branches.origins],
        "strays": fitted.outliers.masses(grid),
        "places": (edges[1:] + edges[:-1]) / 2,
        "levels": truth.levels,
        "regrets": truth.regret(fine[:, None]).T.clip(0, 1e6),
        "cuts": np.interp(truth.edges, grid.edges, np.arange(len(edges))),
        "shares": truth.shares,
        "true masses": pdf(grid.x) * grid.widths if pdf else 0 * grid.x,
        "in sight": grid.widths * (np.abs(grid.x - np.mean(extent)) < np.ptp(extent) / 2) / np.ptp(extent),
        "sharpness": 1 / grid.widths if pdf else 0 * grid.x,
    }


def batched(records):
    """Records as one tensor for each key, padded with what changes nothing."""
    found = {}
    for key in records[0]:
        parts = [np.asarray(each[key]) for each in records]
        filler = -1e3 if key.endswith("logs") else 1e4 if key == "cuts" else 0
        whole = np.full(
            (len(parts), *np.max([part.shape for part in parts], axis=0).astype(int)), filler, np.float32
        )
        for row, part in zip(whole, parts, strict=True):
            row[tuple(map(slice, part.shape))] = part
        found[key] = torch.from_numpy(whole)
    return found


def _interpolated(table, places):
    cell = places.detach().long().clamp(0, table.shape[-1] - 2)
    return torch.lerp(table.gather(-1, cell), table.gather(-1, cell + 1), (places - cell).clamp(0, 1))


def losses(batch, values, changes):
    """(problems, losses) for the constants `values`, which differ by `changes` from those of the fits."""
    table, starts, gains = dict(zip(NAMES, values, strict=True)), [], []
    leanings = torch.stack([table[f"leaning: {name}"] for name in averaging.LEANINGS])
    for name in "families", "mixtures":  # as in Average.estimate
        plain = batch[f"{name} logs"] + (batch[f"{name} tags"] @ changes)[..., None]
        logs = (plain + table["leaning: height"] * batch[f"{name} height"]).log_softmax(-1)
        logs = logs + plain.logsumexp(-1, keepdim=True) + batch[f"{name} traits"] @ leanings
        starts.append(logs.flatten(1).softmax(-1)[:, None] @ batch[f"{name} masses"].flatten(1, 2))
        gains.append(plain.flatten(1).logsumexp(-1))
    corrected = batch["origins"] @ torch.cat(starts, 1) * batch["corrections factors"]
    logs = batch["corrections tags"] @ changes + (batch["origins"] * torch.stack(gains, 1)[:, None]).sum(-1)
    heat = NAMES.index("temperature of the corrections")
    logs = (logs + batch["corrections logs"] * (values - changes)[heat].detach()) / values[heat]
    masses = ((logs.softmax(-1) / (corrected.sum(-1) + 1e-15))[:, None] @ corrected)[:, 0]
    extremes = tails.Extremes(*(batch[f"extremes {name}"] for name in tails.Extremes._fields))
    masses = tails.Finish(table, torch).applied(masses, extremes)
    masses = masses * (1 - batch["strays"].sum(-1, keepdim=True)) + batch["strays"]
    cdf = torch.nn.functional.pad(masses.cumsum(-1), (1, 0))
    shares = torch.nn.functional.pad(_interpolated(cdf, batch["cuts"]), (1, 0)).diff(append=cdf[:, -1:])
    true = batch["shares"] + 1e-9
    cell = torch.searchsorted(cdf.detach(), batch["levels"]) - 1
    answers = cell + (batch["levels"] - cdf.gather(1, cell)) / masses.gather(1, cell)
    return torch.stack(
        [
            (true * (true / (0.999 * shares.clamp(0) + 0.001 * true)).log()).sum(-1),
            _interpolated(batch["regrets"], 2 * answers[..., None]).mean((1, 2)).clamp(0, cases.WORST),
            (masses * batch["places"]).sum(-1).square().clamp(0, cases.WORST),
            ((masses - batch["true masses"]).square() * batch["sharpness"]).sum(-1),
            (
                ((masses + 1e-20) / (batch["true masses"] + 1e-20)).log().clamp(-5, 5).square()
                * batch["in sight"]
            ).sum(-1),
        ],
        1,
    )


def gather(seed):
    """The group, the cell and the record of every problem, shuffled."""
    found = [(group, cell, record(*problem)) for group, cell, *problem in problems(seed)]
    found = [each for each in found if len(each[2]["places"]) <= MOST_BINS]
    found = [found[i] for i in np.random.default_rng(seed).permutation(len(found))]
    groups, cells, records = zip(*found, strict=True)
    batches = [batched(records[i : i + BATCH]) for i in range(0, len(records), BATCH)]
    return np.array(groups), np.array(cells), batches, dict(learned.LEARNED)


def tune(groups, cells, batches, fitted_with, epochs):
    """The constants after gradient descent on a weighted sum of the logs of the mean losses."""
    origin = torch.tensor([float(fitted_with.get(name, learned.LEARNED[name])) for name in NAMES])
    values = origin.clone().requires_grad_()
    optimiser = torch.optim.Adam([values], lr=0.04)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, max(epochs, 1) * len(batches))
    in_group, in_cell = (np.unique(each, return_inverse=True)[1] for each in (groups, cells))
    worth = np.array([GROUPS[group][1] for group in groups]) / np.bincount(in_group)[in_group, None]
    worth *= np.array([EMPHASIS.get(cell.split()[0], 1) for cell in cells])[:, None]

    def measured():
        with torch.no_grad():
            found = torch.cat([losses(batch, values, values - origin) for batch in batches]).numpy()
        return (np.array([np.bincount(in_cell, each) for each in found.T]) / np.bincount(in_cell)).T[in_cell]

    before = means = measured()
    for epoch in range(epochs):
        means = measured() if epoch % 4 == 3 else means
        weights = torch.tensor(worth / (means + 1e-12) * len(batches), dtype=torch.float32).split(BATCH)
        for batch, weight in zip(batches, weights, strict=True):
            optimiser.zero_grad()
            cost = (weight * losses(batch, values, values - origin)).sum()
            (cost + NEARNESS * (values - origin).square().sum()).backward()
            torch.nn.utils.clip_grad_norm_([values], 5.0)
            if values.grad.isfinite().all():
                optimiser.step()
            schedule.step()
    after = measured()
    for group in GROUPS:
        pairs = zip(
            LOSSES, *(stats.gmean(each[groups == group] + 1e-12) for each in (before, after)), strict=True
        )
        print(
            f"{group:13}",
            *(
                f"{name} {old:.4f} -> {new:.4f} "
                for (name, old, new), counts in zip(pairs, GROUPS[group][1], strict=True)
                if counts
            ),
        )
    return dict(zip(NAMES, values.tolist(), strict=True))


def write(constants):
    path = Path(learned.__file__)
    rows = "".join(f'    "{name}": {value:.2f},\n' for name, value in constants.items())
    path.write_text(re.sub(r"(?s)(?<=LEARNED = \{\n).*?\}", rows + "}", path.read_text(), count=1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=15)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", type=Path, help="a file of your own in which to keep the fits")
    parser.add_argument("--dry", action="store_true", help="write nothing")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    is_kept = arguments.cache and arguments.cache.exists()
    gathered = pickle.loads(arguments.cache.read_bytes()) if is_kept else gather(arguments.seed)
    if arguments.cache and not is_kept:
        arguments.cache.write_bytes(pickle.dumps(gathered))
    constants = tune(*gathered, arguments.epochs)
    print(constants) if arguments.dry else write(constants)
