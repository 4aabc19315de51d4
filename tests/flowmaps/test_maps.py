import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from flowmaps.maps.affine import Affine
from flowmaps.maps.flow import Flow
from flowmaps.maps.mixture import Rosenblatt
from flowmaps.maps.radial import Arctan, Compact, Erf
from flowmaps.maps.spline import SplineLayer, score_matrix
from flowmaps.maps.support import ExponentialScore, Log, Logit, Probit, Softplus
from flowmaps.maps.table import Table
from flowmaps.maps.tails import Asinh, StudentTails, Taper
from flowmaps.maps.walls import Between


def arrays(*values):
    return [np.array(value, float) for value in values]


def spline_layer(rng, d, columns):
    frame = np.linalg.qr(rng.normal(size=(d + 1, d + 1))[:d, :d])[0]
    across = frame[1] if d > 1 and columns > 1 else np.zeros(d)
    return SplineLayer.floored(frame[0], across, rng.normal(0, 0.6, (17, columns)), 0.1, np.ones(1))


def rosenblatt(rng, d):
    factors = np.tril(rng.normal(0, 0.3, (3, d, d)), -1) + np.eye(d) * rng.uniform(0.4, 1.5, (3, 1, 1))
    return Rosenblatt(np.array([0.2, 0.3, 0.5]), rng.normal(0, 1.5, (3, d)), factors)


MAKERS = {
    "affine": lambda rng, d: Affine(rng.normal(size=d), np.eye(d) + rng.uniform(-0.2, 0.2, (d, d))),
    "log": lambda rng, d: Log(*arrays(d - 1, 2, 3)),
    "softplus": lambda rng, d: Softplus(*arrays(0, 2, -3)),
    "exponential score": lambda rng, d: ExponentialScore(*arrays(0, -1, 0.5)),
    "exponential score below a bound": lambda rng, d: ExponentialScore(*arrays(0, -1, -0.5)),
    "logit": lambda rng, d: Logit(*arrays(0, -1, 4)),
    "probit": lambda rng, d: Probit(*arrays(d - 1, -1, 4)),
    "student": lambda rng, d: StudentTails(*arrays(4, 3)),
    "asinh": lambda rng, d: Asinh(*arrays(0, 0.5, 0.7)),
    "taper": lambda rng, d: Taper.of(0, 0.5, rng.choice([-1, 1])),
    "table": lambda rng, d: Table.of(d - 1, *(rng.uniform(0.05, 1, (2, 8)).cumsum(axis=1) - 2)),
    "between": lambda rng, d: Between.of(d - 1, *([[*rng.uniform(-0.1, 0.1, d - 1), 0, c]] for c in (-1, 2))),
    "rosenblatt": rosenblatt,
    "ridge": lambda rng, d: spline_layer(rng, d, 1),
    "surface": lambda rng, d: spline_layer(rng, d, 9),
    "arctan": lambda rng, d: Arctan(*arrays(rng.normal(size=d), 0.7, rng.uniform(-0.8, 2))),
    "erf": lambda rng, d: Erf(*arrays(rng.normal(size=d), 0.7, rng.uniform(-0.8, 2))),
    "compact": lambda rng, d: Compact(*arrays(rng.normal(size=d), 2, rng.uniform(-0.8, 2))),
}


@pytest.mark.parametrize("name", MAKERS)
@settings(max_examples=8, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), d=st.integers(1, 4))
def test_inverse_and_jacobian(name, seed, d):
    rng = np.random.default_rng(seed)
    step, y = MAKERS[name](rng, d), rng.uniform(-3, 3, (50, d))
    x = step.inverse(y)
    images, log_jacobian = step.forward(x)
    np.testing.assert_allclose(images, y, atol=1e-10)
    columns = [(step.forward(x + h)[0] - step.forward(x - h)[0]) / 2e-7 for h in 1e-7 * np.eye(d)]
    np.testing.assert_allclose(np.linalg.det(np.stack(columns, axis=2)), np.exp(log_jacobian), rtol=1e-4)


@pytest.mark.parametrize("name", ["rosenblatt", "ridge", "surface", "arctan", "erf", "compact"])
def test_root_finding_far_out(name):
    rng = np.random.default_rng(1)
    step, y = MAKERS[name](rng, 2), rng.normal(0, 15, (200, 2))
    np.testing.assert_allclose(step.forward(step.inverse(y))[0], y, atol=1e-8)


def test_rosenblatt_gives_the_mixture_density():
    rng = np.random.default_rng(0)
    step, x = rosenblatt(rng, 3), rng.normal(0, 4, (100, 3))
    parts = [
        stats.multivariate_normal(m, f @ f.T).logpdf(x) for m, f in zip(step.means, step.factors, strict=True)
    ]
    np.testing.assert_allclose(
        Flow((step,)).logpdf(x), special.logsumexp(parts, axis=0, b=step.shares[:, None])
    )


@pytest.mark.parametrize(
    ("step", "truth", "x"),
    [
        (StudentTails(*arrays(5, 5)), stats.multivariate_t([0, 0], df=5), [[0, 0], [1, -2], [1e4, 3]]),
        (ExponentialScore(*arrays(0, 0, 2)), stats.expon(0, 2), [[1e-200], [1], [1e4]]),
        (Log(*arrays(0, 0, 2)), stats.lognorm(1, 0, 2), [[1e-9], [1], [1e4]]),
        (Probit(*arrays(0, 1, 3)), stats.uniform(1, 2), [[1], [1.5], [3 - 1e-12], [3]]),
    ],
)
def test_maps_that_normalise_a_known_law(step, truth, x):
    np.testing.assert_allclose(Flow((step,)).logpdf(np.array(x, float)), truth.logpdf(x).ravel(), rtol=1e-10)


def test_scores_are_the_slopes_of_the_log_density():
    rng = np.random.default_rng(0)
    y, change = rng.normal(0, 3, (200, 2)), rng.normal(size=(9, 7))

    def logpdf(amount):
        return Flow((SplineLayer(*np.eye(2), amount * change),)).logpdf(y)

    slopes = (logpdf(1e-6) - logpdf(-1e-6)) / 2e-6
    np.testing.assert_allclose(change.ravel() @ score_matrix(*y.T, change.shape), slopes, atol=1e-6)


@pytest.mark.parametrize("kind", [Arctan, Erf, Compact])
def test_radial_derivatives_in_the_strength(kind):
    y = np.random.default_rng(0).normal(size=(100, 3))
    below, at, above = (Flow((kind(*arrays([0.3, 0, -1], 1.5, s)),)).logpdf(y) for s in (-1e-4, 0, 1e-4))
    first, second = kind(*arrays([0.3, 0, -1], 1.5, 0)).derivatives(y)
    np.testing.assert_allclose(first, (above - below) / 2e-4, atol=1e-6)
    np.testing.assert_allclose(second, (above - 2 * at + below) / 1e-8, atol=1e-5)


def test_flooring_repairs_only_where_there_is_no_mass():
    coefficients = np.zeros((21, 1))
    coefficients[:4, 0] = [5, 30, -20, 4]
    mass = np.where(np.arange(21) < 6, 1e-9, 1)[:, None]
    layer = SplineLayer.floored(np.ones(1), np.zeros(1), coefficients, 0.1, mass)
    x = np.linspace(-7, 7, 2001)[:, None]
    y, log_jacobian = layer.forward(x)
    assert log_jacobian.min() >= np.log(0.1) - 1e-9
    np.testing.assert_allclose(y[x > -1], x[x > -1], atol=1e-6)


@pytest.mark.parametrize("name", ["rosenblatt", "ridge", "surface"])
@pytest.mark.parametrize("spread", [1, 10])
def test_a_rough_inverse_errs_far_less_than_sobol_points(name, spread):
    rng = np.random.default_rng(2)
    step, y = MAKERS[name](rng, 5), rng.normal(0, spread, (2000, 5))
    errors = np.abs(step.forward(step.rough.inverse(y))[0] - y)
    assert errors.mean() < 3e-6 * spread**2
    assert errors.max() < 1e-3 * spread**2
