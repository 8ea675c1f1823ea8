"""A binned HistFactory likelihood: the test for an excess, CLs limits, pulls and the workspace.

The model is the one that pyhf builds from `Likelihood.workspace`. It is fitted here, for many
data sets at once and with analytic gradients, so that thousands of toys take a second.
Equation numbers are those of Cowan et al., arXiv:1007.1727.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import chdtrc, kl_div, log_ndtr, ndtr

from hepqml._support.validation import require_whole
from hepqml.errors import InputError
from hepqml.metrics.excess import FEW_TOYS, significance_of

FEW_EVENTS = 5  # with less background in a bin, toys replace the asymptotic formulas
LEVEL, BANDS = 0.05, np.arange(-2, 3)
STEPS, TINY = 60, 1e-9
TIE = 0.03  # toys with the data's own counts are as extreme, though their auxiliary data differ
Shifts = Mapping[str, tuple[np.ndarray, np.ndarray]]


@dataclass
class Template:
    """The expected events of one sample in each bin.

    Parameters
    ----------
    counts : array of shape (bins,)
        The nominal prediction.
    shifts : dict, optional
        For each nuisance parameter, the changes of `counts` at +1 and -1 standard deviation.
    """

    counts: np.ndarray
    shifts: Shifts = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.counts = np.asarray(self.counts, float)


class Discovery(NamedTuple):
    """The result of `Likelihood.excess`."""

    p_value: float
    significance: float


class Limit(NamedTuple):
    """Upper limits on a signal's strength, at 95% confidence."""

    observed: float
    expected: np.ndarray  # at -2, -1, 0, +1 and +2 standard deviations
    toys: bool  # whether they come from toys, or else from the asymptotic formulas


class Measured(NamedTuple):
    """Data sets, a row each: the counts, and the auxiliary data that constrain the nuisances."""

    counts: np.ndarray
    alpha: np.ndarray
    simulated: np.ndarray


class Fit(NamedTuple):
    deviance: np.ndarray  # -2 ln L, up to a constant
    values: np.ndarray  # the signal strength, and then the nuisance parameters
    gamma: np.ndarray  # each bin's factor for the finite simulation
    mean: np.ndarray
    background: np.ndarray
    slopes: np.ndarray  # of the mean in each of the values


class Likelihood:
    """Poisson counts in bins, over a background with nuisance parameters.

    Parameters
    ----------
    observed : array of shape (bins,)
        The events in the data.
    background : Template
        Its shifts are nuisance parameters with a Gaussian constraint (pyhf's ``histosys``).
    errors : array of shape (bins,)
        The uncertainty from the finite simulation, with a Poisson constraint (``shapesys``).
    declared : collection of str, optional
        The nuisance parameters that are systematic errors, and not random ones. The p-value also
        holds if these are really off by one standard deviation.
    n_searched : int, optional
        Only so many leading bins are searched for an excess. The others constrain the nuisance
        parameters. By default all are searched.

    Examples
    --------
    >>> likelihood = Likelihood([12, 98], Template([10, 100]), errors=[1, 5])
    >>> print(round(likelihood.upper_limit(Template([5, 2])).observed, 1))
    1.9
    """

    def __init__(
        self,
        observed: Any,
        background: Template,
        errors: Any,
        declared: Collection[str] = (),
        n_searched: int | None = None,
    ) -> None:
        counts, self.errors = np.asarray(observed, float), np.asarray(errors, float)
        if not counts.shape == self.errors.shape == np.shape(background.counts) == (counts.size,):
            raise InputError("observed, background and errors must each have one number per bin")
        if not ((counts >= 0) & (background.counts > 0) & (self.errors > 0)).all():
            raise InputError("each bin needs a count, and a positive background and error")
        self.observed, self.background, self.declared = counts, background, declared
        self.simulated = (background.counts / self.errors) ** 2
        self.searched = np.arange(len(counts)) < (n_searched or len(counts))
        self.needs_toys = bool(background.counts.min() < FEW_EVENTS)

    def excess(self, n_toys: int = 20_000, random_state: Any = 0) -> Discovery:
        """Return the global p-value and the significance of an excess of any shape.

        The test statistic is q0 (equation 12), with a free signal of 0 or more in each bin. Toys
        give its distribution twice, and the larger p-value counts: once with random nuisance
        parameters, and once with the declared ones one standard deviation towards the excess.
        Where the toys run out, the p-value is the asymptotic bound of Perlman (Annals of
        Mathematical Statistics 40, 549), which holds for any correlation between the bins.

        Parameters
        ----------
        n_toys : int, default 20,000
            The most toys of each kind.
        random_state : int or Generator, default 0
            Seeds the toys.
        """
        require_whole(10 * FEW_TOYS, n_toys=n_toys)
        nominal, rng = self.background.counts, np.random.default_rng(random_state)
        model, free = Model(self, Template(nominal)), Model(self, None)

        def q0(data: Measured) -> np.ndarray:
            return np.maximum(model.fit(data, 0).deviance - free.fit(data, 0).deviance, 0).round(8)

        seen, null = q0(model.data)[0], model.fit(model.data, 0)
        bound = float(chdtrc(np.maximum(self.searched.sum() - np.arange(2), 1), seen).mean())
        declared = np.isin(model.names, list(self.declared))
        surplus = (
            self.searched * np.maximum(self.observed - nominal, 0) / (nominal + self.errors**2)
        )
        worst = declared * (model.background[1] @ surplus)
        worst /= max(np.linalg.norm(worst), TINY)

        def tail(fixed: np.ndarray) -> float:
            truth = model.at(np.where(np.r_[False, fixed], np.r_[0, worst], null.values))
            beyond = np.empty(0)
            while len(beyond) < n_toys and beyond.sum() < n_toys / 25:  # a large p needs few toys
                toys = model.toys(truth, -(-n_toys // 5), rng)
                beyond = np.r_[beyond, q0(toys._replace(alpha=toys.alpha * ~fixed)) >= seen - TIE]
            return float(beyond.mean())

        kinds = (declared & False, declared) if declared.any() else (declared,)
        p_value = max(map(tail, kinds)) if bound > 1e-9 else 0
        if p_value * n_toys < FEW_TOYS:
            p_value = min(max(bound, 1e-300), FEW_TOYS / n_toys)
        return Discovery(p_value, significance_of(p_value))

    def local_p_value(self, signal: Template) -> float:
        """Return the asymptotic p-value of an excess with the shape of `signal` (equation 52)."""
        model = Model(self, signal)
        q0 = model.fit(model.data, 0).deviance - model.fit(model.data, None).deviance
        return float(ndtr(-np.sqrt(max(q0[0], 0))))

    def upper_limit(self, signal: Template, n_toys: int = 2000, random_state: Any = 0) -> Limit:
        """Return the observed and expected 95% CLs limits on a signal's strength.

        The test statistic is q̃ of equation 16. Toys replace its asymptotic distribution where a
        bin expects fewer than five background events.

        Parameters
        ----------
        signal : Template
            The signal at a strength of 1.
        n_toys : int, default 2,000
            The toys for each hypothesis and each strength, where toys are needed.
        random_state : int or Generator, default 0
            Seeds the toys.
        """
        if np.min(signal.counts) < 0 or not np.sum(signal.counts) > 0:
            raise InputError("a limit needs a signal with events, and with no negative bin")
        model, rng = Model(self, signal), np.random.default_rng(random_state)
        null = model.fit(model.data, 0)
        # The data, and the Asimov data of the background-only fit.
        asimov = null.mean, null.values[:, 1:], null.gamma * self.simulated
        both = Measured(*map(np.vstack, zip(model.data, asimov, strict=True)))
        best = model.fit(both, None)

        def log_cls(strength: float) -> np.ndarray:
            q, usual = model.q_tilde(both, strength, best)
            root = np.sqrt(max(usual, TINY))
            seen = np.sqrt(q) - root if q <= usual else (q - usual) / (2 * root)  # equation 65
            places = np.r_[seen, -BANDS]
            return log_ndtr(-places - root) - log_ndtr(-places) - np.log(LEVEL)

        # A scan from below finds the first crossing. Far above it, nuisances could hide a signal.
        strengths = [0.3 / signal.counts.sum()]
        scan = [log_cls(strengths[0])]
        while scan[-1].max() > 0 and len(scan) < STEPS:
            strengths.append(2 * strengths[-1])
            scan.append(log_cls(strengths[-1]))
        limits = np.array(
            [
                brentq(lambda mu, k=k: log_cls(mu)[k], strengths[at] / 2, strengths[at], rtol=1e-4)
                if at
                else np.inf
                for k, at in enumerate(np.argmax(np.less(scan, 0), axis=0))
            ]
        )
        if self.needs_toys and np.isfinite(limits).all():
            grid = np.geomspace(limits.min() * 0.7, limits.max() * 1.5, 10)
            limits = model.toy_limits(grid, model.toys(null, n_toys, rng), rng)
        return Limit(float(limits[0]), limits[1:], self.needs_toys)

    def pulls(self, signal: Template) -> pd.DataFrame:
        """Return a row for each nuisance parameter in the background-only fit.

        Its pull and uncertainty are in units of its uncertainty before the fit. Its impact is how
        far the fitted signal strength moves if the parameter is raised by its uncertainty.

        Parameters
        ----------
        signal : Template
            The signal whose strength the impacts refer to.
        """
        model = Model(self, signal)
        fit, root = model.fit(model.data, 0), np.sqrt(self.simulated)
        slopes = np.vstack([fit.slopes[0], np.diag(fit.background[0] / root)])
        priors = np.r_[0, np.ones(len(model.names)), fit.gamma[0] ** -2]
        information = slopes / fit.mean[0] @ slopes.T + np.diag(priors)
        covariance = np.linalg.inv(information)
        names = [*model.names, *(f"simulated events, bin {k + 1}" for k in range(len(root)))]
        columns = {
            "nuisance": names,
            "pull": np.r_[fit.values[0, 1:], (fit.gamma[0] - 1) * root],
            "uncertainty": np.sqrt(np.diag(np.linalg.inv(information[1:, 1:]))),
            "impact": covariance[0, 1:] / np.sqrt(np.diag(covariance)[1:]),
        }
        return pd.DataFrame(columns)

    def workspace(self, signal: Template, most: float = 10) -> dict[str, Any]:
        """Return the model and the data as a HistFactory workspace, in pyhf's JSON format.

        Parameters
        ----------
        signal : Template
            The signal at a strength of 1.
        most : float, default 10
            The upper bound of the signal strength, which is called ``mu``.
        """
        import pyhf

        def sample(name: str, template: Template, own: dict[str, Any]) -> dict[str, Any]:
            modifiers = [own]
            for nuisance, shifts in template.shifts.items():
                high, low = ((template.counts + shift).tolist() for shift in shifts)
                data = {"hi_data": high, "lo_data": low}
                modifiers.append({"name": nuisance, "type": "histosys", "data": data})
            return {"name": name, "data": template.counts.tolist(), "modifiers": modifiers}

        finite = {"name": "simulated events", "type": "shapesys", "data": self.errors.tolist()}
        samples = [
            sample("signal", signal, {"name": "mu", "type": "normfactor", "data": None}),
            sample("background", self.background, finite),
        ]
        strength = {"name": "mu", "bounds": [[0, most]], "inits": [most / 10]}
        specification = {
            "channels": [{"name": "score", "samples": samples}],
            "observations": [{"name": "score", "data": self.observed.tolist()}],
            "measurements": [{"name": "search", "config": {"poi": "mu", "parameters": [strength]}}],
            "version": "1.0.0",
        }
        return dict(pyhf.Workspace(specification))


class Model:
    """A likelihood with one signal, and its fits to many data sets at once.

    A signal of None has any shape: it is whatever the background leaves in each searched bin.
    """

    def __init__(self, likelihood: Likelihood, signal: Template | None) -> None:
        self.any_shape, signal = signal is None, signal or Template(likelihood.background.counts)
        self.names = list({**likelihood.background.shifts, **signal.shifts})
        self.signal, self.background = map(self.arrays, (signal, likelihood.background))
        self.simulated, self.searched = likelihood.simulated, likelihood.searched
        zeros = np.zeros((1, len(self.names)))
        self.data = Measured(likelihood.observed[None], zeros, self.simulated[None])

    def arrays(self, template: Template) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the counts, and the odd and even parts of each nuisance parameter's effect."""
        bins = len(template.counts)
        shifts = [template.shifts.get(name, np.zeros((2, bins))) for name in self.names]
        up, down = np.reshape(shifts, (-1, 2, bins)).swapaxes(0, 1)
        return template.counts, (up - down) / 2, (up + down) / 2

    def at(self, values: np.ndarray, data: Measured | None = None) -> Fit:
        """Evaluate the model at these values, with the best factor for each bin."""
        n, centres, m = data or self.data
        strength, alpha = values[:, :1], values[:, 1:]
        # HistFactory's interpolation code 4p: |alpha| is smoothed between -1 and 1.
        x = np.clip(alpha, -1, 1)
        size = x * x * (15 + x * x * (3 * x * x - 10)) / 8 + abs(alpha - x)
        sign = x * (30 + x * x * (18 * x * x - 40)) / 8
        signal, background = (
            np.maximum(counts + alpha @ odd + size @ even, TINY * counts)
            for counts, odd, even in (self.signal, self.background)
        )
        # The best factor solves a quadratic equation (Conway, arXiv:1103.0354, section 5).
        total, s = background + self.simulated, strength * signal
        if self.any_shape:
            s = self.searched * np.maximum(n - background * m / self.simulated, 0)
        half = ((n + m) * background - total * s) / 2
        root = np.sqrt(half**2 + total * background * m * s) + abs(half) + TINY**3
        gamma = np.maximum(np.where(half > 0, root / (total * background), m * s / root), TINY)
        mean = s + gamma * background
        deviance = 2 * (kl_div(n, mean) + kl_div(m, gamma * self.simulated)).sum(axis=1)
        slopes = sum(
            (factor * (found > TINY * counts))[:, None] * (odd + sign[..., None] * even)
            for factor, found, (counts, odd, even) in (
                (strength, signal, self.signal),
                (gamma, background, self.background),
            )
        )
        deviance += ((alpha - centres) ** 2).sum(axis=1)
        slopes = np.concatenate([signal[:, None], slopes], axis=1)
        return Fit(deviance, values, gamma, mean, background, slopes)

    def fit(self, data: Measured, strength: float | None, start: Fit | None = None) -> Fit:
        """Minimise by the Gauss-Newton method. A strength of None is free, but not negative."""
        values = np.insert(data.alpha, 0, 0, axis=1) if start is None else start.values.copy()
        if strength is not None:
            values[:, 0] = strength
        best, rows, pace = self.at(values, data), np.arange(len(values)), np.ones(len(values))
        prior = np.diag(np.r_[0.0, np.ones(len(self.names))])
        for _ in range(STEPS):
            now, own = Fit(*(a[rows] for a in best)), Measured(*(a[rows] for a in data))
            gradient = np.matvec(now.slopes, 1 - own.counts / now.mean)
            gradient[:, 1:] += now.values[:, 1:] - own.alpha
            variance = now.mean**2 / np.maximum(own.counts, now.mean / 4)
            variance += (now.gamma * now.background) ** 2 / np.maximum(own.simulated, 1)
            if self.any_shape:  # a bin with a signal fits exactly, whatever the other values are
                variance[now.mean > now.gamma * now.background * (1 + TINY)] = np.inf
            held = (strength is not None) | ((now.values[:, 0] == 0) & (gradient[:, 0] > 0))
            now.slopes[held, 0], gradient[held, 0] = 0, 0
            curvature = now.slopes / variance[:, None] @ now.slopes.swapaxes(1, 2) + prior
            curvature[held, 0, 0] = 1
            step = np.linalg.solve(curvature, gradient[..., None])[..., 0] * pace[rows, None]
            values = now.values - step
            values[:, 0] = np.maximum(values[:, 0], 0)
            tried = self.at(values, own)
            better = tried.deviance < now.deviance
            for kept, new in zip(best, tried, strict=True):
                kept[rows[better]] = new[better]
            pace[rows] = np.where(better, np.minimum(2 * pace[rows], 1), pace[rows] / 3)
            if not len(rows := rows[np.vecdot(step, gradient) > 1e-6]):
                break
        return best

    def q_tilde(self, data: Measured, strength: float, best: Fit) -> np.ndarray:
        """Return the statistic of equation 16, from the best fit with a free strength."""
        gain = self.fit(data, strength, best).deviance - best.deviance
        return np.where(best.values[:, 0] < strength, np.maximum(gain, 0), 0)

    def toys(self, truth: Fit, count: int, rng: np.random.Generator) -> Measured:
        """Draw the counts and the auxiliary data."""
        shape = count, len(self.simulated)
        return Measured(
            rng.poisson(truth.mean, shape),
            rng.normal(truth.values[:, 1:], 1, (count, len(self.names))),
            rng.poisson(truth.gamma * self.simulated, shape),
        )

    def toy_limits(
        self, strengths: np.ndarray, background: Measured, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the observed and the five expected limits, from CLs at each of these strengths."""
        best, own, scan = self.fit(background, None), self.fit(self.data, None), []
        for strength in strengths:
            toys = self.toys(self.fit(self.data, strength), len(background.counts), rng)
            with_signal = self.q_tilde(toys, strength, self.fit(toys, None))
            without = self.q_tilde(background, strength, best)
            seen = np.r_[self.q_tilde(self.data, strength, own), np.quantile(without, ndtr(-BANDS))]
            tails = [(q >= seen[:, None] - TIE).sum(axis=1) + 0.5 for q in (with_signal, without)]
            scan.append(np.log(tails[0] / tails[1]))
        # A strength is excluded only if every larger one is.
        rising = np.maximum.accumulate(scan[::-1], axis=0)
        limits = np.array([np.interp(np.log(LEVEL), cls, strengths[::-1]) for cls in rising.T])
        return np.r_[limits[0], np.sort(limits[1:])]
