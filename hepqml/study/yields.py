"""How many events of each sample an experiment would record, and how many a cut keeps."""

from collections.abc import Sequence
from typing import Any, Literal

from hepqml._support.validation import require_between
from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.metrics.counting import Count, best_cut, yields_above
from hepqml.study.samples import Samples

CrossSections = Sequence[float] | Literal["weights"] | None
FB_PER_PB = 1000


def expected_events(
    samples: Samples, cross_sections: CrossSections, luminosity: float
) -> dict[str, float]:
    """Return the expected number of events of each sample whose cross-section is known.

    Parameters
    ----------
    samples : Samples
        The background and the signals.
    cross_sections : list of float, "weights" or None
        In pb after all cuts, one per sample. "weights" takes each sample's sum of weights, and
        None takes what `hepqml simulate` recorded.
    luminosity : float
        In 1/fb.
    """
    require_between(0, float("inf"), luminosity=luminosity)
    if cross_sections is None:
        picobarns = [_recorded(events) for events in samples.values()]
    elif cross_sections == "weights":
        picobarns = [_from_weights(name, events) for name, events in samples.items()]
    elif len(cross_sections) == len(samples) and min(cross_sections) > 0:
        picobarns = list(cross_sections)
    else:
        raise InputError(
            f"cross_sections must hold {len(samples)} positive numbers, the background's and "
            f"then each signal's, not {list(cross_sections)}"
        )
    known = zip(samples, picobarns, strict=True)
    return {name: sigma * FB_PER_PB * luminosity for name, sigma in known if sigma}


def _recorded(events: Events) -> float:
    """Return the cross-section of one simulated sample after any cut, or 0 for other events."""
    origin, *others = events.origins
    if others or not origin.record:
        return 0.0
    made = sum(process["events"] for process in origin.record["processes"])
    return float(origin.record["cross_section_pb"] * (1 - origin.removed / made))


def _from_weights(name: str, events: Events) -> float:
    if events.weights is None:
        raise InputError(f'cross_sections is "weights", but {name} has none')
    if any(origin.partial for origin in events.origins):
        raise InputError(
            f'cross_sections="weights" needs every event of {name}, but max_events leaves some out'
        )
    return float(events.weights.sum())


def above_best_cut(validation: Any, test: Any, totals: Any, uncertainty: float = 0.1) -> Count:
    """Return the test's yields and significance, above the cut that is best in validation.

    Both are given as (events, scores).
    """
    seen, unseen = (
        (events.labels, scores, events.weights, totals, uncertainty, events.groups)
        for events, scores in (validation, test)
    )
    return yields_above(best_cut(*seen), *unseen)
