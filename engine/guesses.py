"""Reading the judge's answers as the few rolls and graphs that are worth trying at each place."""

from typing import NamedTuple

import numpy as np

from engine.finder.judge import CENTRE, ROLLS, SIDE
from engine.graphs.graph import MEMBERS
from engine.jit import kernel

_SHORTLIST, _DOUBTFUL_ODDS, _MOST_ROLLS = 3, 0.4, 4


class Guesses(NamedTuple):
    """The poses at which to match graphs: for each place in turn, one per likely roll, likeliest first."""

    bounds: np.ndarray
    """[place]: its first row in the tables from `poses` on, and the one after its last."""
    chances: np.ndarray
    """[place, view]."""
    poses: np.ndarray
    log_chances: np.ndarray
    """Of the roll."""
    shortlists: np.ndarray


@kernel
def _softmax(logits: np.ndarray, out: np.ndarray) -> None:
    highest, total = logits.max(), 0.0
    for n in range(len(out)):
        out[n] = np.exp(logits[n] - highest)
        total += out[n]
    for n in range(len(out)):
        out[n] /= total


@kernel
def _likely_rolls(chances: np.ndarray, bins_deg: np.ndarray) -> np.ndarray:
    """Rows of a roll and its log chance, likeliest first. A symmetric part gets several."""
    rows, bins = np.zeros((_MOST_ROLLS, 2)), len(bins_deg)
    if bins < 8:
        for n in range(bins):
            rows[0, 0] += chances[n] * bins_deg[n]
        return rows[:1]
    masses = np.zeros(bins)
    for n in range(bins):
        before, after = chances[n - 1], chances[(n + 1) % bins]
        masses[n] = before + chances[n] + after if chances[n] >= max(before, after) else 0
    least = 0.03 * masses.max()
    for row in range(_MOST_ROLLS):
        n = int(np.argmax(masses))
        if masses[n] < least:
            return rows[:row]
        lean = (chances[(n + 1) % bins] - chances[n - 1]) / masses[n]
        rows[row, 0], rows[row, 1] = bins_deg[n] + lean * (bins_deg[1] - bins_deg[0]), np.log(masses[n])
        masses[n] = 0
    return rows


@kernel
def _shortlist(chances: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    """The graphs of the likeliest views; the last is repeated where there are fewer.

    A graph sees no colour and little print, so it only chooses where the judge is in doubt.
    """
    odds = np.empty(len(starts) - 1)
    for graph in range(len(odds)):
        odds[graph] = chances[starts[graph, MEMBERS] : starts[graph + 1, MEMBERS]].sum()
    least, graph = _DOUBTFUL_ODDS * odds.max(), 0
    for rank in range(len(out)):
        graph = int(odds.argmax()) if odds.max() >= least else graph
        out[rank], odds[graph] = graph, -1


@kernel
def guessed(answers: np.ndarray, bins_deg: np.ndarray, starts: np.ndarray) -> Guesses:
    """From the judge's answers. `starts` are those of the graphs' tables."""
    most, count, rolls = _MOST_ROLLS * len(answers), 0, np.empty(len(bins_deg))
    bounds, shortlists = np.empty((len(answers), 2), np.int64), np.empty((most, _SHORTLIST), np.int64)
    poses, log_chances = np.empty((most, 4)), np.empty(most)
    chances = np.empty((len(answers), starts[-1, MEMBERS]))
    for place, answer in enumerate(answers):
        _softmax(answer[ROLLS : ROLLS + len(rolls)], rolls)
        _softmax(answer[ROLLS + len(rolls) :][: chances.shape[1]], chances[place])
        bounds[place, 0] = count
        for roll_deg, log_chance in _likely_rolls(rolls, bins_deg):
            poses[count, 0], poses[count, 1] = answer[CENTRE], answer[CENTRE + 1]
            poses[count, 2], poses[count, 3] = answer[SIDE], roll_deg
            log_chances[count] = log_chance
            _shortlist(chances[place], starts, shortlists[count])
            count += 1
        bounds[place, 1] = count
    return Guesses(bounds, chances, poses, log_chances, shortlists)
