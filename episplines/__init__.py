"""Density estimation from few data and some knowledge, by constrained epi-splines."""

from episplines import options as options
from episplines.constraints import *  # noqa: F403
from episplines.curves import fit_curve as fit_curve
from episplines.errors import DataConflictWarning as DataConflictWarning
from episplines.errors import InfeasibleError as InfeasibleError
from episplines.errors import InputError as InputError
from episplines.errors import SolverError as SolverError
from episplines.estimation.fit import Model as Model
from episplines.estimation.fit import fit as fit
from episplines.estimation.observations import Intervals as Intervals
from episplines.loading import load as load
from episplines.parallel import bootstrap as bootstrap
from episplines.parallel import fit_many as fit_many
from episplines.splines.expression import EpiSpline as EpiSpline
from episplines.splines.mesh import Mesh as Mesh
