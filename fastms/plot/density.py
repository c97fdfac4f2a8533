"""A kernel density estimate, as a curve or a heat map."""

from typing import TYPE_CHECKING, Any

from fastms.estimators.kernel_density import KernelDensity
from fastms.plot.canvas import axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def density(
    kde: KernelDensity,
    ax: Axes | None = None,
    *,
    shape: Any = None,
    extent: Any = None,
    **style: Any,
) -> Axes:
    """Draw a fitted `KernelDensity`: a curve for one feature, and a heat map for two.

    Parameters
    ----------
    kde : KernelDensity
    ax : Axes, default=None
    shape, extent : default=None
        As for `KernelDensity.grid`. The shape is 1,024 for a curve and 256 for a map.
    **style
        For matplotlib's `plot` or `pcolormesh`.

    Returns
    -------
    Axes
    """
    if not isinstance(kde, KernelDensity):
        raise TypeError(
            f"kde must be a fitted KernelDensity, got {type(kde).__name__}. A ModalClustering "
            "keeps its own in density_."
        )
    space = kde.standardised().frame.space
    if (d := space.n_features) > 2:
        raise ValueError(f"A density can be drawn in 1 or 2 dimensions, but this has {d} features.")
    axes, values = kde.grid((1024 if d == 1 else 256) if shape is None else shape, extent)
    names = list(getattr(kde, "feature_names_in_", space.feature_names))
    ax = axes_or_new(ax)
    if d == 1:
        (curve,) = ax.plot(axes[0], values, **style)
        ax.fill_between(axes[0], values, color=curve.get_color(), alpha=0.2, linewidth=0)
        ax.set(xlabel=names[0], ylabel="density", xlim=axes[0][[0, -1]])
        return ax
    mesh = ax.pcolormesh(*axes, values.T, **{"rasterized": True, "cmap": "Blues", **style})
    ax.figure.colorbar(mesh, ax=ax, label="density")
    ax.set(xlabel=names[0], ylabel=names[1], xlim=axes[0][[0, -1]], ylim=axes[1][[0, -1]])
    return ax
