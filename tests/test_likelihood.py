"""The binned likelihood, against pyhf, against formulas and in pseudo-experiments."""

import numpy as np
import pyhf
import pytest
from scipy.optimize import brentq
from scipy.stats import poisson

from hepqml import InputError
from hepqml.metrics import Likelihood, Template, asimov_significance


def random_model(seed):
    rng = np.random.default_rng(seed)
    b, s = np.sort(rng.uniform(10, 300, 4)), rng.uniform(1, 10, 4)

    def shifts(counts):
        return counts * rng.uniform(0, 0.3, 4), -counts * rng.uniform(0, 0.2, 4)

    background = Template(b, {"shared": shifts(b), "own": shifts(b)})
    signal = Template(s, {"shared": shifts(s), "size": (0.05 * s, -0.05 * s)})
    observed = rng.poisson(b + seed * s)
    return Likelihood(observed, background, b * rng.uniform(0.05, 0.3, 4)), signal


@pytest.mark.parametrize("seed", [0, 2])
def test_pyhf_repeats_the_limits_the_local_p_value_and_the_pulls(seed):
    likelihood, signal = random_model(seed)
    limit = likelihood.upper_limit(signal)
    workspace = pyhf.Workspace(likelihood.workspace(signal, most=30))
    model = workspace.model()
    data = workspace.data(model)
    assert pyhf.infer.hypotest(limit.observed, data, model) == pytest.approx(0.05, rel=0.01)
    for place in (0, 2, 4):
        _, band = pyhf.infer.hypotest(limit.expected[place], data, model, return_expected_set=True)
        assert band[place] == pytest.approx(0.05, rel=0.01)
    local = pyhf.infer.hypotest(0, data, model, test_stat="q0")
    assert likelihood.local_p_value(signal) == pytest.approx(local, rel=0.02)
    fitted, pulls = pyhf.infer.mle.fixed_poi_fit(0, data, model), likelihood.pulls(signal)
    for name, pull in zip(pulls.nuisance[:3], pulls.pull, strict=False):
        assert fitted[model.config.par_slice(name)] == pytest.approx(pull, abs=0.01)


def test_one_bin_gives_cowans_significance_and_the_plain_impacts():
    background, one = np.array([400.0]), Template(np.ones(1))
    found = Likelihood([700], Template(background), [20]).excess().significance
    assert found == pytest.approx(asimov_significance(300, 400, 0.05), abs=0.1)
    shifted = Template(background, {"rate": (0.1 * background, -0.1 * background)})
    pulls = Likelihood([400], shifted, [20]).pulls(one)
    np.testing.assert_allclose(pulls.impact, [-40, -20])


def test_with_few_events_toys_give_the_poisson_limit():
    likelihood = Likelihood([1], Template(np.array([0.8])), [0.001])
    limit = likelihood.upper_limit(Template(np.ones(1)), n_toys=5000)
    exact = brentq(lambda s: poisson.cdf(1, s + 0.8) / poisson.cdf(1, 0.8) - 0.05, 0, 20)
    assert limit.toys
    assert limit.observed == pytest.approx(exact, rel=0.08)
    many = Likelihood([4], Template(np.array([0.8])), [0.001]).excess()
    assert many.p_value == pytest.approx(poisson.sf(3, 0.8), rel=0.25)


def test_a_declared_error_of_one_standard_deviation_keeps_the_p_value_valid():
    """Here a Gaussian constraint alone would give p ≤ 0.05 in almost 10%."""
    rng, b = np.random.default_rng(0), np.array([1000.0])
    background = Template(b, {"rate": (np.array([25.0]), np.array([-25.0]))})

    def size(declared):
        def margin(n):
            return Likelihood([n], background, [1], declared).excess(5000, rng).p_value - 0.05

        return poisson.sf(brentq(margin, 1030, 1150, xtol=0.5), 1025)

    assert size([]) > 0.075
    assert size(["rate"]) == pytest.approx(0.05, abs=0.012)


def test_an_excess_outside_the_searched_bins_is_not_one():
    background = Template(np.array([50.0, 500]))
    assert Likelihood([50, 900], background, [1, 1], n_searched=1).excess().significance == 0
    assert Likelihood([50, 900], background, [1, 1]).excess().significance > 10


def test_bad_input_names_its_cause():
    one = Template(np.ones(1))
    with pytest.raises(InputError, match="one number per bin"):
        Likelihood([1, 2], one, [1])
    with pytest.raises(InputError, match="positive background"):
        Likelihood([np.nan], one, [1])
    with pytest.raises(InputError, match="a signal with events"):
        Likelihood([1], one, [1]).upper_limit(Template(np.zeros(1)))
