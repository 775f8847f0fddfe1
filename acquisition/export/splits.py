"""Which poses go to the validation split."""

import numpy as np

from acquisition.dataset import Dataset

MAX_DISTINCT_POSES = 40
"""With more poses than this, as from a video or a fine step, neighbours are near-duplicates too."""
RUNS_HELD_OUT = 2


def validation_poses(dataset: Dataset, share: float) -> set[str]:
    """Poses spread evenly over a source: single ones, or unbroken runs where they lie close together."""
    poses = list(dict.fromkeys(image.group for image in dataset.images))
    count = min(max(round(share * len(poses)), share > 0), len(poses) - 1)
    close_together = len(poses) > MAX_DISTINCT_POSES and all(image.pose for image in dataset.images)
    run_count = min(count, RUNS_HELD_OUT) if close_together else count
    # The held-out poses are dealt into runs, and the others into the gaps before, between and after them.
    runs = np.arange(count) * run_count // max(count, 1)
    skipped = ((runs + 0.5) * (len(poses) - count) / max(run_count, 1)).astype(int)
    return {poses[index] for index in np.arange(count) + skipped}
