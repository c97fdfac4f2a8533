from fastms import plot
from fastms._config import __version__, show_config
from fastms._patch import patch_sklearn, unpatch_sklearn
from fastms.densities.mixture import MixtureDensity
from fastms.densities.protocol import Density, Local
from fastms.estimators.mean_shift import MeanShift, estimate_bandwidth, get_bin_seeds, mean_shift

__all__ = [
    "Density",
    "Local",
    "MeanShift",
    "MixtureDensity",
    "__version__",
    "estimate_bandwidth",
    "get_bin_seeds",
    "mean_shift",
    "patch_sklearn",
    "plot",
    "show_config",
    "unpatch_sklearn",
]
