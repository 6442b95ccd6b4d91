"""The arithmetic behind the figures of the performance page."""

from benchmarks.measure import Figure


def test_a_ratio_sets_each_round_against_its_own_peer():
    """The machine slows down during the third round. The medians of the two sides are 20 and 10."""
    figure = Figure("a build", [10, 10, 20, 20, 20], "s", "bare", [10, 10, 10, 20, 20], at_most=1.03)
    assert (figure.value, figure.spread, figure.missed) == (1, (1, 1.5), False)
    assert figure._replace(ours=[11, 11, 22, 22, 22]).missed


def test_a_figure_with_no_peer_is_its_median():
    figure = Figure("a rate", [3, 9, 4], "/s", at_least=5)
    assert (figure.value, figure.spread, figure.missed) == (4, (3, 9), True)
