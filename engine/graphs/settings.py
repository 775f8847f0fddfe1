"""Every setting of learning and matching graphs. Names follow the paper's Table 1."""

from typing import Literal

from pydantic import Field, ValidationError, model_validator

from engine.errors import InputError
from engine.wavelets.plant import Frozen, Plant
from engine.wavelets.responses import Transform
from engine.wavelets.space import Metric

MAX_LEARNED_WAVELETS = 64
"""The background's covariance, which learned scoring needs, grows with the square of this."""


class GraphSettings(Frozen):
    """The defaults are the published method's."""

    transform: Transform = Transform()
    metric: Metric = Metric()
    object_px: int = Field(default=64, ge=16, le=192)
    """The longer side of the object's box when it is learned and matched."""

    # Significant features (§4)
    tau: float = Field(default=0.5, ge=0, le=1)
    """The share of the whole image's activity, against the local one, in the threshold."""
    distinctness: float = Field(default=2.5, ge=0, le=100)
    """The paper's λ."""
    activity_radius_px: int = Field(default=12, ge=2, le=64)
    """Half the side of the square over which E(x) is taken. The paper gives no value."""
    noise: float = Field(default=2.0, ge=1e-6, le=255)
    """Added to E(x), in grey levels, so that noise on a plain surface does not count as structure."""

    # Clustering (§5)
    p1: float = Field(default=0.1, gt=0, le=1)
    p2: float = Field(default=0.7, ge=0, le=1)
    r1: float = Field(default=1.0, ge=0, le=100)
    r2: float = Field(default=1.5, ge=0, le=100)
    pooled_examples: int = Field(default=60, ge=1, le=500)
    """At most this many examples feed a graph's clustering."""

    # Matching (§6)
    theta1: float = Field(default=0.8, ge=0, le=100)
    theta2: float = Field(default=1.7, gt=0, le=100)
    stiffness: float = Field(default=0.1, ge=0, le=1e6)
    """The share of its usual similarity that a node pays for moving one cell on its own."""

    # The outlook (§8, §9)
    scoring: Literal["plain", "learned"] = "plain"
    """`learned` adds learned weights, a learned metric and alternatives to the published method."""
    features: int = Field(default=128, ge=1, le=512)
    """Per graph, with learned scoring."""
    alternatives: int = Field(default=2, ge=1, le=4)
    """Per landmark, with learned scoring."""
    shade: bool = True
    """With learned scoring: let features also read how dark or bright a place is, which magnitudes cannot."""
    learn_metric: bool = True
    """With learned scoring: fit the clustering's metric to how this object's features vary."""
    patches: int = Field(default=1000, ge=1, le=20_000)
    """About how many varied copies of the examples an object is learned from."""
    view_distance: float = Field(default=0.15, ge=0, le=10)
    """Poses share a graph while no two of them differ by more: 1 minus the correlation of their features."""
    max_graphs: int = Field(default=72, ge=1, le=256)

    @model_validator(mode="after")
    def _check(self) -> "GraphSettings":
        if self.theta1 >= self.theta2:
            raise ValueError("theta1 must be below theta2")
        if self.scoring == "learned" and self.transform.plant.count > MAX_LEARNED_WAVELETS:
            raise ValueError(f"learned scoring takes a plant of at most {MAX_LEARNED_WAVELETS} wavelets")
        return self

    @property
    def reach(self) -> int:
        """How many cells a node may end up from its place: shift, scale and its own move together."""
        return max(3, round(self.object_px / 8 / self.transform.step_px))

    @property
    def channels(self) -> int:
        """What a feature can read: the plant's wavelets, and with learned scoring, after them, the shade."""
        return self.transform.plant.count + (self.scoring == "learned")

    def changed(self, **changes: object) -> "GraphSettings":
        """A validated copy."""
        try:
            return GraphSettings(**{**dict(self), **changes})
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"The setting {'.'.join(map(str, first['loc']))}: {first['msg']}.") from error


PLAIN = GraphSettings()
"""The published method."""

LEARNED = GraphSettings(
    transform=Transform(
        plant=Plant(
            wavelength_px=6.5, levels=1, curvatures=3, sizes=2, sigma_x=1.35, sigma_y=2.7, c_max=0.5, xi_s=0.2
        ),
        step_px=2,
    ),
    metric=Metric(e_x=2.5, e_y=2.5, e_alpha=0.35, e_c=2),
    tau=0.3,
    distinctness=2.2,
    object_px=44,
    activity_radius_px=6,
    pooled_examples=12,
    p2=0.35,
    theta1=0.5,
    theta2=1.9,
    scoring="learned",
)
"""The default: a small plant on every second pixel, and graded values for the weights to work with."""

PLAIN_SIZES = tuple(PLAIN.changed(object_px=object_px, patches=300, max_graphs=12) for object_px in (32, 64))
LEARNED_SIZES = tuple(
    LEARNED.changed(object_px=object_px, features=features, patches=600, view_distance=0.08, max_graphs=36)
    for object_px, features in ((28, 96), (48, 160), (80, 256))
)
"""For graphs that search on their own: the smallest scans the image, then all judge each candidate."""
