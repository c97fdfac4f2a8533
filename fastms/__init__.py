from fastms import image, plot
from fastms._config import __version__, show_config
from fastms._patch import patch_sklearn, unpatch_sklearn
from fastms.bandwidth.adaptive import AdaptiveBandwidth
from fastms.densities.mixture import MixtureDensity
from fastms.densities.protocol import Density
from fastms.engines.base import Local
from fastms.estimators.blurring import BlurringMeanShift
from fastms.estimators.kernel_density import KernelDensity
from fastms.estimators.mean_shift import MeanShift, estimate_bandwidth, get_bin_seeds, mean_shift
from fastms.estimators.modal import ModalClustering
from fastms.flow.follow import gradient_lines
from fastms.flow.levels import climb_to_level, project_to_level
from fastms.flow.lines import GradientLines
from fastms.flow.ridges import Ridges, ridges
from fastms.selection import AutoBandwidth, select_bandwidth
from fastms.tree import ClusterTree, cluster_tree
from fastms.tree.polygons import ClusterPolygon

__all__ = [
    "AdaptiveBandwidth",
    "AutoBandwidth",
    "BlurringMeanShift",
    "ClusterPolygon",
    "ClusterTree",
    "Density",
    "GradientLines",
    "KernelDensity",
    "Local",
    "MeanShift",
    "MixtureDensity",
    "ModalClustering",
    "Ridges",
    "__version__",
    "climb_to_level",
    "cluster_tree",
    "estimate_bandwidth",
    "get_bin_seeds",
    "gradient_lines",
    "image",
    "mean_shift",
    "patch_sklearn",
    "plot",
    "project_to_level",
    "ridges",
    "select_bandwidth",
    "show_config",
    "unpatch_sklearn",
]
