"""The LHC Olympics' benchmark: injections, the published trees, and the inclusive search."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import chdtrc, kl_div, ndtri
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.linear_model import PoissonRegressor

from hepqml import plots
from hepqml._support.store import stored, stored_map
from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.metrics import BumpHunt, bump_hunt, roc_curve
from hepqml.models.fitting import fit, score
from hepqml.resonance.search import ResonanceSearch
from hepqml.run.results import verbatim
from hepqml.study import in_words

BENCHMARK_FEATURES = ["m1", "delta_m", "tau21_1", "tau21_2"]
MODEL_NAMES = ("CWoLaClassifier", "published trees", "QSVC", "RBF SVC", "supervised benchmark")
MIN_TEST_EVENTS = 25  # of the background after a cut, whose error is then 20%


def published_trees(seed: int) -> VotingClassifier:
    """The ensemble of Finke et al. (arXiv:2309.13111). Each model stops early on its own half."""
    options = {"max_iter": 200, "early_stopping": True, "validation_fraction": 0.5}
    trees = [
        HistGradientBoostingClassifier(**options, random_state=50 * seed + n) for n in range(50)
    ]
    return VotingClassifier([(f"trees{n}", model) for n, model in enumerate(trees)], voting="soft")


def fitted(search: ResonanceSearch, events: Events) -> ResonanceSearch:
    """Run the search, or take its result from the cache."""
    return stored(partial(search.fit, events))


@dataclass(frozen=True)
class Injection:
    """A background and a signal. The region holds the central 75% of the signal's masses."""

    background: Events
    signal: Events
    mass: str

    @property
    def region(self) -> tuple[float, float]:
        return tuple(self.signal.features[self.mass].quantile([0.125, 0.875]))

    def inside(self, events: Events) -> np.ndarray:
        return events.features[self.mass].between(*self.region).to_numpy()

    def count(self, amount: float, available: int, efficiency: float = 1) -> int:
        """The signal events that give S/√B = `amount` in the region."""
        count = round(amount * self.inside(self.background).sum() ** 0.5 / efficiency)
        if not 0 <= count <= available:
            raise InputError(f"S/√B = {amount} needs {count:,} signal events of {available:,}")
        return int(count)

    def events(self, amount: float, seed: int) -> Events:
        rows = np.random.default_rng(seed).permutation(len(self.signal))
        parts = self.background, self.signal.take(rows[: self.count(amount, len(rows), 0.75)])
        features = pd.concat([part.features for part in parts], ignore_index=True)
        return Events(features, meta=pd.concat([part.meta for part in parts], ignore_index=True))

    def describe(self, amount: float) -> str:
        low, high = self.region
        return (
            f"This is a test on simulation: {self.count(amount, len(self.signal), 0.75):,} signal "
            f"events were injected into {len(self.background):,} background events. That gives "
            f"S/√B = {amount:g}, where S and B count the signal and the background with "
            f"{verbatim(self.mass)} from {low:.4g} to {high:.4g}."
        )

    def significances(self, amount: float, seed: int, width: float) -> list[dict[str, Any]]:
        events = self.events(amount, seed)
        search = fitted(ResonanceSearch(self.mass, random_state=seed, width=width), events)
        hunt = inclusive_hunt(events.features[self.mass], seed)
        return [
            {"search": "with CWoLaClassifier", "significance": np.maximum(search.significance_, 0)},
            {"search": "inclusive bump hunt", "significance": hunt.significance},
        ]

    def ideal_task(self, amount: float, seed: int) -> tuple[Events, Events, Events]:
        """Return weakly labelled events, truly labelled events, and test events for both.

        The background nearest to the region is divided into three samples of the region's size.
        One gets the signal, one is its ideal background sample, and one is for testing.
        """
        rng, background = np.random.default_rng(seed), self.background.features
        distance = abs(background[self.mass] - np.mean(self.region))
        nearest = distance.nsmallest(3 * self.inside(self.background).sum()).index
        rows = np.array_split(rng.permutation(nearest), 3)
        mixed, ideal, test = (background.loc[part] for part in rows)
        signal = self.signal.features[self.inside(self.signal)].sample(frac=1, random_state=rng)
        known, unseen = signal[::2], signal[1::2]

        def two_classes(first: pd.DataFrame, *second: pd.DataFrame) -> Events:
            table = pd.concat([first, *second], ignore_index=True).drop(columns=self.mass)
            labels = (table.index >= len(first)).astype(int)
            return Events(table.fillna(background.median()), labels)

        # Classes of equal size need no weights, which would slow scikit-learn's trees.
        count = self.count(amount, len(known))
        weak = two_classes(ideal, mixed[: len(ideal) - count], known[:count])
        return weak, two_classes(ideal, known), two_classes(test, unseen)


def improvements(tasks: dict[str, tuple[Any, Events, int | None]], test: Events) -> pd.DataFrame:
    """Return εS/√εB against εB for each (model, training events, most events per class)."""
    rates, labels = 10 ** -(np.arange(60) / 10), np.asarray(test.labels)
    rates = rates[rates * np.sum(labels == 0) >= MIN_TEST_EVENTS]

    def curve(task: tuple[str, tuple[Any, Events, int | None]]) -> pd.DataFrame:
        name, (model, training, most) = task
        order = np.random.default_rng(0).permutation(len(training))
        rows = pd.Series(order).groupby(np.asarray(training.labels)[order]).head(most or len(order))
        trained = fit(model, training.take(rows.to_numpy()), random_state=0)
        gain = np.interp(rates, *roc_curve(labels, score(trained, test))) / np.sqrt(rates)
        return pd.DataFrame({"model": name, "background efficiency": rates, "improvement": gain})

    return pd.concat(stored_map(curve, tasks.items()))


class InclusiveHunt(NamedTuple):
    spectrum: pd.DataFrame
    significance: float  # NaN if the fit is bad


def inclusive_hunt(mass: pd.Series, seed: int) -> InclusiveHunt:
    """Hunt for a bump above a smooth fit. The lowest 35% of the events may lie on a turn-on.

    A fit absorbs part of a signal. So it takes the fewest parameters that describe the spectrum,
    and is repeated without the window of a notable bump, as in ATLAS's dijet searches.
    """
    counts, edges = np.histogram(mass, 40, tuple(mass.quantile([0.35, 0.998])))
    x = np.log(edges[1:] + edges[:-1]) if edges[0] > 0 else edges[1:]

    def attempt(degree: int, excluded: tuple[int, int]) -> tuple[np.ndarray, BumpHunt, float]:
        basis = np.polynomial.legendre.legvander(2 * (x - x[0]) / np.ptp(x) - 1, degree)[:, 1:]
        used = np.delete(np.arange(len(x)), slice(*excluded))
        curve = PoissonRegressor(alpha=0, solver="newton-cholesky").fit(basis[used], counts[used])
        expected = curve.predict(basis)
        fit_p_value = chdtrc(len(used) - degree - 1, 2 * kl_div(counts, expected)[used].sum())
        return expected, bump_hunt(counts, expected, range(2, 7), 100_000, seed), fit_p_value

    for degree in (2, 3, 4):
        expected, hunt, fit_p_value = attempt(degree, excluded=(0, 0))
        if hunt.p_value <= 0.01:
            expected, hunt, fit_p_value = attempt(degree, excluded=hunt.window)
        if fit_p_value > 0.05:
            break
    spectrum = {"low": edges[:-1], "high": edges[1:], "observed": counts, "expected": expected}
    significance = abs(ndtri(min(hunt.p_value, 0.5))) if fit_p_value > 1e-3 else np.nan
    return InclusiveHunt(pd.DataFrame(spectrum), significance)


def spectra_figure(before: pd.DataFrame, search: ResonanceSearch) -> Figure:
    figure, axes = plots.panels(4, per_row=2, sharex="col")
    titles = "before any cut", f"after the cut that keeps {100 * search.best_.efficiency:g}%"
    spectra = before, search.spectrum_
    for bins, title, top, bottom in zip(spectra, titles, axes[:2], axes[2:], strict=True):
        centres, observed, expected = (bins.low + bins.high) / 2, bins.observed, bins.expected
        top.stairs(expected, [*bins.low, bins.high.iloc[-1]], baseline=None, label="background")
        top.errorbar(centres, observed, observed**0.5, fmt="k.", label="observed")
        top.set(title=title, ylabel="events per bin", yscale="log" if bins is before else "linear")
        residuals = np.sign(observed - expected) * np.sqrt(2 * kl_div(observed, expected))
        bottom.bar(centres, residuals, bins.high - bins.low, color="grey")
        bottom.set(xlabel=plots.literal(search.mass), ylabel="residual [σ]")
    for ax in axes:
        ax.axvspan(*search.window_, color="grey", alpha=0.15, linewidth=0)
    axes[0].legend()
    return figure


def outcome(search: ResonanceSearch) -> dict[str, float]:
    numbers = (search.p_value_, search.significance_, *search.window_)
    return dict(zip(("global p-value", "significance", "low", "high"), numbers, strict=True))


def about_features(events: Events) -> str:
    if not set(BENCHMARK_FEATURES) <= set(events.features):
        return ""
    return (
        "Each event has two large jets, and mjj is their combined mass. m1 is the mass of the "
        "lighter jet, and delta\\_m is the difference of the two jet masses, all in GeV. The ratio "
        "tau21 is small for a jet with two prongs; jet 1 is the lighter one."
    )


def about_classifiers(amount: float, weak: Events, max_train: int) -> str:
    return f"""## Which classifier is best

A cut that keeps a fraction εS of the signal and εB of the background multiplies S/√B by εS/√εB, \
which is called the *significance improvement*. Here each classifier learns to tell \
{len(weak) // 2:,} events with S/√B = {amount:g} from as many events of pure background. It is \
then tested on other events, whose true labels are known.

- The *published trees* are 50 models of boosted decision trees (Finke et al., arXiv:2309.13111).
- *QSVC* is a support vector classifier (SVC) with a simulated quantum kernel, on one qubit per \
feature. *RBF SVC* is its classical control, with a Gaussian kernel. Neither is tuned. Their cost \
grows quickly, so they train on at most {max_train:,} events per class.
- The *supervised benchmark* is trained with the true labels. It shows roughly what is possible."""


def conclusion(
    search: ResonanceSearch, hunt: InclusiveHunt, injected: str, highest: dict[str, float]
) -> str:
    best, (low, high) = search.best_, search.window_
    if search.problem_:
        verdict = (
            "**There is no p-value, because the background could not be described:** "
            f"{verbatim(search.problem_)}. Remove that range with `cut` to search the rest."
        )
    else:
        finding = "a significant" if search.significance_ >= 5 else "no significant"
        finding = "evidence for an" if 3 <= search.significance_ < 5 else finding
        verdict = (
            f"**The search finds {finding} excess.** The global p-value, which allows for all "
            f"windows and cuts, is {search.p_value_:.1g} ({max(search.significance_, 0):.1f}σ). "
            f"The most significant window is {verbatim(search.mass)} from {low:.4g} to "
            f"{high:.4g}. There {best.observed:,} events pass the cut, and the sidebands predict "
            f"{best.expected:.{int(best.expected < 10)}f}."
        )
    inclusive = (
        f"The inclusive bump hunt, which uses the mass alone, gives {hunt.significance:.1f}σ."
    )
    if np.isnan(hunt.significance):
        inclusive = (
            "The inclusive bump hunt gives no result, because no smooth curve fits the spectrum "
            "before the cut. The first figure shows whether a peak or a turn-on is the cause."
        )
    text = f"{injected} {verdict} {inclusive}".strip()
    if highest:
        gains = in_words([f"{gain:.1f} for {verbatim(name)}" for name, gain in highest.items()])
        text += f"\n\nThe highest significance improvement is {gains}. These come from one "
        text += "injection, so differences of about 20% can be chance."
        if highest["QSVC"] < highest["CWoLaClassifier"] / 2:
            text += " The quantum classifier, on its smaller training set, does not help."
    return text
