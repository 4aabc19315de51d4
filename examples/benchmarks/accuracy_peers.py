"""The other estimators in the accuracy benchmarks: each gets the facts it can accept, and its defaults.

A peer maps (samples, facts, x) to one row of density values at x for each sample, NaN where it has none.
"""

import contextlib
import importlib.util
import shutil
import subprocess
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy import stats

# gibbus can take many seconds to choose a mixture, so there it gets fewer samples.
SLOW_SAMPLES, SLOW_SECONDS = 10, 8
R_SCRIPT = """
samples <- as.matrix(read.table("samples")); x <- scan("x", quiet = TRUE)
bounds <- scan("bounds", quiet = TRUE)
estimate <- function(s) {{ {code} }}
rows <- apply(samples, 1, function(s) tryCatch(suppressWarnings(estimate(s)), error = function(e) x * NaN))
writeBin(as.double(rows), "densities")
"""
R_PEERS = {
    "R_density_SJ": (
        "stats",
        "d <- density(s, bw = 'SJ', n = 4096); approx(d$x, d$y, x, yleft = 0, yright = 0)$y",
    ),
    "logspline": (
        "logspline",
        """known <- setNames(as.list(bounds), c("lbound", "ubound"))[is.finite(bounds)]
        logspline::dlogspline(x, do.call(logspline::logspline, c(list(s), known)))""",
    ),
    "ssden": (
        "gss",
        """set.seed(1); ends <- ifelse(is.finite(bounds), bounds, range(s) + c(-0.05, 0.05) * diff(range(s)))
        fit <- gss::ssden(~s, data = data.frame(s = s), domain = data.frame(s = ends))
        inside <- x >= ends[1] & x <= ends[2]; replace(0 * x, inside, gss::dssden(fit, x[inside]))""",
    ),
    "logcondens": (
        "logcondens",
        """fit <- logcondens::logConDens(s, smoothed = FALSE, print = FALSE)
        exp(approx(fit$x, fit$phi, x, yleft = -Inf, yright = -Inf)$y)""",
    ),
    "logcondens_smooth": (
        "logcondens",
        """fit <- logcondens::logConDens(s, smoothed = FALSE, print = FALSE)
        at <- x[seq(1, length(x), by = 8)]; y <- logcondens::evaluateLogConDens(at, fit, which = 4)[, 5]
        approx(at, replace(y, !is.finite(y), 0), x, rule = 2)$y""",
    ),
}


def kde(sample, facts, x):
    return stats.gaussian_kde(sample)(x)


def reflected_kde(sample, facts, x):
    lower, upper = facts.bounds
    density = stats.gaussian_kde(sample)
    images = [x, *(2 * bound - x for bound in facts.bounds if np.isfinite(bound))]
    return sum(map(density, images)) * ((x >= lower) & (x <= upper))


def isj_kde(sample, facts, x):
    from KDEpy import FFTKDE

    return np.interp(x, *FFTKDE(bw="ISJ").fit(sample).evaluate(4096), left=0, right=0)


def gibbus(sample, facts, x):
    from gibbus import Distribution

    components = 1 if facts.shapes else "auto"
    return Distribution().fit(sample, support=facts.bounds, n_components=components).pdf(x)


def in_python(estimator, samples, facts, x):
    rows = np.full((len(samples), len(x)), np.nan)
    is_slow = estimator is gibbus and not facts.shapes
    deadline = time.process_time() + SLOW_SECONDS
    for row, sample in zip(rows[: SLOW_SAMPLES if is_slow else None], samples, strict=False):
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(ValueError, RuntimeError):
            row[:] = estimator(sample, facts, x)
        if is_slow and time.process_time() > deadline:
            break
    return rows


def in_r(code, samples, facts, x):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for label, values in {"samples": samples, "x": x, "bounds": facts.bounds}.items():
            np.savetxt(folder / label, values)
        (folder / "peer.R").write_text(R_SCRIPT.format(code=code))
        subprocess.run(["Rscript", "peer.R"], cwd=folder, check=True, capture_output=True)
        return np.fromfile(folder / "densities").reshape(len(samples), len(x))


@cache
def installed():
    """The peers that this machine can run, by name."""
    python = {
        "gaussian_kde": ("scipy", kde),
        "gaussian_kde_reflect": ("scipy", reflected_kde),
        "KDEpy_ISJ": ("KDEpy", isj_kde),
        "gibbus": ("gibbus", gibbus),
    }
    peers = {
        name: partial(in_python, estimator)
        for name, (package, estimator) in python.items()
        if importlib.util.find_spec(package)
    }
    if shutil.which("Rscript"):
        listing = ["Rscript", "-e", "cat(rownames(installed.packages()))"]
        packages = subprocess.run(listing, check=True, capture_output=True, text=True).stdout.split()
        peers |= {
            name: partial(in_r, code) for name, (package, code) in R_PEERS.items() if package in packages
        }
    return peers
