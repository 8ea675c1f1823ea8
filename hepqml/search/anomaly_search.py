"""A search for an excess of high anomaly scores, over a simulation that may be imperfect."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hepqml._support.store import stored_map
from hepqml._support.validation import require_whole
from hepqml.data.events import Events, Origin
from hepqml.data.load import load_events, stream_events
from hepqml.errors import InputError, naming
from hepqml.search.binning import Binned, Binning, Totals, summed
from hepqml.search.inference import NON_CLOSURE, NORMALISATION, SIGNAL_SIZE, SearchResult
from hepqml.search.recorded import Recorded, read_data
from hepqml.search.variations import WEIGHT, changed, is_sample, sides

MAX_EVENTS = 200_000  # of a sample that is a variation
INJECTED = (0.002, 0.005, 0.01, 0.02, 0.05)  # fractions of the data
AT_ONCE, TOYS = 10, 1000


class AnomalySearch:
    """A fitted detector, a simulated background and its uncertainties, ready to test data.

    The signal region is the 1% of the background with the highest scores. The next 9% are the
    validation region, and the rest is the control region.

    Parameters
    ----------
    detector : fitted estimator
        One of hepqml's, scikit-learn's or PyOD's detectors, or a pipeline that ends in one.
    background : Events
        Simulated events that the detector was not fitted on.
    variations : dict, optional
        Systematic uncertainties by name, each at +1 standard deviation. An entry is a dictionary
        of expressions for features and for a factor on the ``weight``, or another sample. It is
        mirrored for -1, unless it is ``{"up": ..., "down": ...}``.
    background_uncertainty : float, default 0.1
        A further relative uncertainty on the background in the signal region.
    training : Events, optional
        The events that the detector was fitted on. The data are refused if they contain some.
    **options
        Options of `hepqml.load_events`, such as `cut`, for the data and for other samples.

    Examples
    --------
    >>> import hepqml
    >>> sm = hepqml.load_events("sm")
    >>> training, background, data = (sm.take(sm.groups % 3 == part) for part in range(3))
    >>> detector = hepqml.AnomalyDetector(random_state=0).fit(training)
    >>> search = AnomalySearch(detector, background, {"jet scale": {"HT": "HT * 1.03"}})
    >>> result = search.test(data)
    >>> result.withheld, result.significance < 3
    ([], True)
    """

    def __init__(
        self,
        detector: Any,
        background: Events,
        variations: Mapping[str, Any] | None = None,
        background_uncertainty: float = 0.1,
        training: Events | None = None,
        **options: Any,
    ) -> None:
        if not 0 <= background_uncertainty <= 1:
            raise InputError(
                f"background_uncertainty is a fraction from 0 to 1, not {background_uncertainty}"
            )
        self.background, self.background_uncertainty = background, background_uncertainty
        self.variations, self.training = dict(sides(variations)), training
        self.options: dict[str, Any] = options | {"columns": list(background.features)}
        self.binning, self.groups = Binning(detector, background), background.groups
        self.samples: dict[str | None, list[Binned]] = {
            None: [self.binning(background, self.binning.scores, self.groups)]
        }
        self.origins: list[Origin] = []
        for name, changes in self.variations.items():
            with naming(f"the variation {name}"):
                if name in ("mu", NORMALISATION, NON_CLOSURE, SIGNAL_SIZE) or name.startswith(
                    ("reweighting", "simulated events")
                ):
                    raise InputError("the search uses this name itself; choose another")
                self.samples[name] = [self._varied(change) for change in changes]

    def _varied(self, change: Any) -> Binned:
        if not is_sample(change):
            return self.binning(changed(self.background, change), groups=self.groups)
        events = load_events(
            change, only_label=0, max_events=MAX_EVENTS, random_state=0, **self.options
        )
        self.origins += events.origins
        return self.binning(events)

    def signal_samples(self, signal: Events) -> tuple[Binned, dict[str, list[Binned]]]:
        """Bin a `signal`, as it is and under each variation that shifts columns."""
        groups, varied = signal.groups, {}
        for name, changes in self.variations.items():
            shifts = [
                {k: v for k, v in c.items() if k != WEIGHT} for c in changes if not is_sample(c)
            ]
            if len(shifts) == len(changes) and any(shifts):
                with naming(f"the variation {name}"):
                    varied[name] = [self.binning(changed(signal, s), groups=groups) for s in shifts]
        return self.binning(signal, groups=groups), varied

    def test(
        self,
        data: Any,
        blind: bool = False,
        listing: str | Path | None = None,
        meta: Sequence[str] = (),
        n_listed: int = 10,
        random_state: int = 0,
        n_toys: int = 20_000,
    ) -> SearchResult:
        """Read the data in batches, and compare them with the reweighted simulation.

        Each event counts once, whatever weights or labels its file has, and however often it
        is read.

        Parameters
        ----------
        data : source
            Anything that `hepqml.load_events` reads, of any size.
        blind : bool, default False
            Whether to discard the events of the signal region as soon as they are scored.
        listing : path, optional
            A CSV file for each event's file, row, score and p-value. A blind search writes none.
        meta : list of str, optional
            Further columns for that file, such as the run and event numbers.
        n_listed : int, default 10
            How many of the most anomalous events to keep.
        random_state : int, default 0
            Seeds the toys.
        n_toys : int, default 20,000
            The most toys for the p-value.
        """
        require_whole(1, n_listed=n_listed)
        if {"score", "p_value"} & set(meta):
            raise InputError(
                "the listing has its own score and p_value; rename yours with `define`"
            )
        options = self.options | {"label": False, "weight": False, "meta": meta}
        parts = [e.features for e in (self.background, self.training) if e is not None]
        found = read_data(
            stream_events(data, **options),
            self.binning,
            self.background,
            pd.concat(parts),
            blind,
            Path(listing).expanduser() if listing else None,
            meta,
            n_listed,
        )
        return SearchResult(
            self, found, self.samples, blind, n_toys=n_toys, random_state=random_state
        )

    def pseudo_experiments(
        self, n_events: int, count: int = 100, signal: Events | None = None, random_state: int = 0
    ) -> pd.DataFrame:
        """Repeat the search on data and simulations that are both drawn from the background.

        Parameters
        ----------
        n_events : int
            The expected size of the data.
        count : int, default 100
            The number of experiments without a signal.
        signal : Events, optional
            It is injected as 0.2% to 5% of the data, in a twentieth as many experiments each.
        random_state : int, default 0
            Seeds the draws.

        Returns
        -------
        experiments : DataFrame
            The fraction `injected`, the `p_value` and the `significance`, before any explanation
            is tried. Both are NaN where they were withheld.
        """
        require_whole(AT_ONCE, n_pseudo_experiments=count)
        batches = -(-count // AT_ONCE)
        points = [(0.0, number) for number in range(batches)]
        if signal is not None:
            points += [(f, number) for f in INJECTED for number in range(-(-batches // 20))]
        run = partial(
            self._experiments, n_events, self.binning(signal) if signal else None, random_state
        )
        rows = [row for batch in stored_map(run, points) for row in batch]
        return pd.DataFrame(rows, columns=["injected", "p_value", "significance"], dtype=float)

    def _experiments(
        self, n_events: int, signal: Binned | None, seed: int, point: tuple[float, int]
    ) -> list[tuple[float, float, float]]:
        (fraction, number), rows = point, []
        rng = np.random.default_rng((seed, round(1e6 * fraction), number))
        sources = [(self.samples[None][0], 1 - fraction), (signal, fraction)]
        for _ in range(AT_ONCE):
            totals = summed(drawn(s, part * n_events, rng) for s, part in sources if s and part)
            data = Recorded(Totals(*(np.maximum(sums, 0) for sums in totals)))
            times = rng.poisson(1, self.groups.max() + 1)
            samples = {
                name: [s.repeated(times) for s in pair] for name, pair in self.samples.items()
            }
            with suppress(InputError):  # this draw has too few events in a region
                result = SearchResult(self, data, samples, n_toys=TOYS, random_state=rng)
                rows.append((fraction, *result.excess))
        return rows


def drawn(sample: Binned, n_events: float, rng: np.random.Generator) -> Totals:
    """Draw data. Signed weights keep their mean, and get the variance of a Poisson count."""
    means, sizes = (w * n_events / w.sum() for w in (sample.weights, abs(sample.weights)))
    return sample.totals(means - sizes + rng.poisson(sizes))
