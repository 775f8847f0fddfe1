import numpy as np

from engine.finder.judge import BOX, CENTRE, ROLLS, SCORE
from engine.finder.sifting import after_first_look, after_second_look, hopeless_evidence, share_of_effort


def answers(*rows):
    """From rows of a logit and a square's x."""
    out = np.zeros((len(rows), ROLLS))
    for answer, (logit, x) in zip(out, rows, strict=True):
        answer[SCORE], answer[BOX:CENTRE] = logit, (x, 0, 50, 50)
    return out


def sifted(*rows):
    earlier = after_first_look(answers(*rows), np.zeros((len(rows), 5)), -4.0)
    return after_second_look(answers(*earlier[:, [4, 0]]), earlier, 40.0, 60.0, -4.0)[:, [SCORE, BOX]]


def test_looks_that_agree_outweigh_a_single_one_and_give_their_mean():
    (agreed, x), (single, _) = sifted((5, 300), (4, 96), (4, 100), (4, 104))
    assert agreed > single == 5 and x == 100


def test_a_faint_find_loses_only_where_it_reaches_into_a_clear_one():
    _, beside, apart = sifted((12, 100), (4, 130), (3.9, 300))
    assert beside[0] < 1 and apart[0] == 3.9


def test_nothing_comes_of_hopeless_places_or_none():
    assert len(sifted((-9, 0), (-7, 100))) == 0
    assert len(after_first_look(np.zeros((0, ROLLS)), np.zeros((0, 5)), -4.0)) == 0


def test_an_object_among_hundreds_is_sought_as_hard_as_among_ten():
    assert share_of_effort(1) == 1 > share_of_effort(10) == share_of_effort(500)
    assert hopeless_evidence(1) < hopeless_evidence(10) == hopeless_evidence(500)
