"""How many events of each sample an experiment would record."""

from collections.abc import Sequence
from typing import Literal

from hepqml._support.validation import require_between
from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.studies.inputs import Samples

CrossSections = Sequence[float] | Literal["weights"] | None
FB_PER_PB = 1000


def expected_events(
    inputs: Samples, cross_sections: CrossSections, luminosity: float
) -> dict[str, float]:
    """By sample, at a luminosity in 1/fb. Samples of unknown cross-section are left out."""
    require_between(0, float("inf"), luminosity=luminosity)
    samples = inputs.samples
    if cross_sections is None:
        picobarns = [recorded(events) for events in samples.values()]
    elif cross_sections == "weights":
        picobarns = [from_weights(name, events) for name, events in samples.items()]
    elif len(cross_sections) == len(samples) and min(cross_sections) > 0:
        picobarns = list(cross_sections)
    else:
        raise InputError(
            f"cross_sections must hold {len(samples)} positive numbers, the background's and "
            f"then each signal's, not {list(cross_sections)}"
        )
    known = zip(samples, picobarns, strict=True)
    return {name: sigma * FB_PER_PB * luminosity for name, sigma in known if sigma}


def recorded(events: Events) -> float:
    """That of one simulated sample, less what a cut removed. Otherwise 0."""
    origin, *others = events.origins
    if others or not origin.record:
        return 0.0
    made = sum(process["events"] for process in origin.record["processes"])
    return float(origin.record["cross_section_pb"] * (1 - origin.removed / made))


def from_weights(name: str, events: Events) -> float:
    if events.weights is None:
        raise InputError(f'cross_sections is "weights", but {name} has none')
    if any(origin.partial for origin in events.origins):
        raise InputError(
            f'cross_sections="weights" needs every event of {name}, but max_events leaves some out'
        )
    return float(events.weights.sum())
