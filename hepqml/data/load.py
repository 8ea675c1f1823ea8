"""Reading events from wherever a user keeps them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hepqml._support.validation import listed, require_whole
from hepqml.data.events import Events, JetImages, Origin
from hepqml.data.hints import hint
from hepqml.data.joining import join_events, join_images
from hepqml.data.reservoir import Piece, Reservoir, share_out
from hepqml.data.sample_file import is_simulated
from hepqml.data.scan import Scan, Shared
from hepqml.data.sources import Item, Options, resolve
from hepqml.data.table import Choice
from hepqml.errors import InputError

Seed = int | np.random.Generator | None
Gathered = tuple[list[Piece], list[Origin], list[str]]


def load_events(
    source: Any,
    label: Choice = None,
    weight: Choice = None,
    columns: Sequence[str] | None = None,
    cut: str | None = None,
    key: str | None = None,
    layout: str | None = None,
    max_events: int | None = None,
    random_state: Seed = None,
    *,
    define: Mapping[str, str] | None = None,
    missing: Any = None,
    meta: Sequence[str] = (),
    only_label: int | None = None,
) -> Events:
    """Read events as a table of features. docs/own-data.md describes the formats and layouts.

    Parameters
    ----------
    source : str, path, DataFrame, array, Events, dict or list
        A shipped sample's name, a path, a glob, `"file.root:tree"`, events in memory, or a list of
        these. An entry `{"path": ..., "cut": ..., "cross_section": ...}` has options of its own.
    label, weight : str, int or False, optional
        A column's name or position, or an expression such as `"process == 'ttH'"`. False means
        none. By default they are found by their usual names.
    columns : list of str, optional
        The features to read. `jet_pt[:2]` gives the first two values of a list, padded with NaN.
    cut : str, optional
        An expression that events must pass, such as `"HT > 100 and abs(LepEta) < 1.4"`.
    key : str, optional
        The ROOT tree, HDF5 key or NumPy array, in a file that has several.
    layout : str, optional
        How to read a file that allows several layouts. `"table"` takes its columns as they are.
    max_events : int, optional
        Keep at most this many of the events that pass.
    random_state : int or Generator, optional
        With a seed, `max_events` draws from the whole source. Without one, it takes the first.
    define : dict, optional
        New columns, each a name and an expression. The other options can use them.
    missing : float, list, dict or False, optional
        The numbers that stand for a missing value, in all columns or by column. False means none.
        By default, placeholders such as -999 are found from the values.
    meta : list of str, optional
        More columns to put in `Events.meta`.
    only_label : {0, 1}, optional
        Of a source with labels, keep only this class. `max_events` counts the events that are kept.

    Returns
    -------
    Events

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"pt1": [50, 80, 30], "pt2": [20, 45, 25], "kind": ["W", "H", "W"]})
    >>> events = load_events(frame, define={"ht": "pt1 + pt2"}, cut="ht > 60", label="kind == 'H'")
    >>> events.features.ht.tolist(), events.labels.tolist()
    ([70.0, 125.0], [0, 1])
    """
    options = Options(label, weight, columns, cut, key, layout, define, missing, meta, only_label)
    return join_events(*gather(source, options, max_events, random_state))


def load_jet_images(
    source: Any,
    label: Choice = None,
    weight: Choice = None,
    cut: str | None = None,
    key: str | None = None,
    max_events: int | None = None,
    random_state: Seed = None,
    *,
    define: Mapping[str, str] | None = None,
    missing: Any = None,
    meta: Sequence[str] = (),
    only_label: int | None = None,
) -> JetImages:
    """Read one image for each event, of its leading jet.

    Parameters
    ----------
    source, label, weight, key, max_events, random_state, define, missing, meta, only_label
        As in `load_events`.
    cut : str, optional
        It may use the jet's `pt` and `mass`, as in `"pt > 750"`. There is no other cut on the jet.

    Returns
    -------
    JetImages
    """
    options = Options(label, weight, None, cut, key, None, define, missing, meta, only_label, True)
    return join_images(*gather(source, options, max_events, random_state))


def stream_events(source: Any, **options: Any) -> Iterator[Any]:
    """Yield `Events` a batch at a time, or `JetImages` with `images=True`.

    The options are those of `load_events`, without `max_events`. A batch never spans two files and
    may be empty. Its features are in the order of `columns`, or else of its own file. Its origin
    counts the events removed from that batch alone.
    """
    scans = streaming(source, Options(**options))
    if is_mixture(scans[0].item) and options.get("weight") is not False:
        raise InputError("a mixture cannot be read in batches; give its entries weights instead")
    join = join_images if options.get("images") else join_events
    for scan in scans:
        for piece in scan:
            yield join([piece], scan.origins()[:1], list(piece.features))
            scan.removed = 0
        if scan.empty:
            yield join([], scan.origins()[:1], scan.shared.features)
    require_events(scans)


def streaming(source: Any, options: Options) -> list[Scan]:
    """Return a scan for each table of a source. None of them keeps its events."""
    shared, reservoir = Shared(), Reservoir(streams=True)
    return [Scan(item, shared, reservoir) for part in resolve(source, options) for item in part]


def is_mixture(item: Item) -> bool:
    return bool(item.options.cross_section or item.options.fraction)


def require_events(scans: list[Scan]) -> None:
    """A file without events is passed over, unless there is no other."""
    if all(scan.empty for scan in scans):
        raise InputError(scans[0].empty)


def gather(source: Any, options: Options, limit: int | None, seed: Seed) -> Gathered:
    """Return the pieces that are kept, their origins, and the names of the features."""
    parts = resolve(source, options)
    first, *others = items = [item for part in parts for item in part]
    if options.only_label is not None and not others and is_simulated(first.path or first.content):
        first.options.only_label = None  # one process can play either part
    # Each process of a mixture has its own reservoir, and any other source has one for all.
    groups = parts if (mixture := is_mixture(first)) else [items]
    if limit is not None:
        require_whole(len(groups), max_events=limit)
    if limit and isinstance(seed, int | float | str):
        require_whole(0, random_state=seed)
    random = np.random.default_rng(seed) if limit and seed is not None else None
    reservoirs = [Reservoir(limit, random, is_process=mixture) for _ in groups]
    shared, scans = Shared(), []
    for group, reservoir in zip(groups, reservoirs, strict=True):
        own = []
        for item in (item for item in group if reservoir.room > 0):
            own.append(Scan(item, shared, reservoir))
            for piece in own[-1]:
                reservoir.add(piece)
        require_events(own)
        require_one_normalisation(own, mixture)
        scans += own
    if limit:
        share_out(reservoirs, limit)
    partial = not mixture and reservoirs[0].size == limit
    origins = [replace(o, partial=partial or o.partial) for scan in scans for o in scan.origins()]
    pieces = [piece for reservoir in reservoirs for piece in reservoir.pieces]
    if not pieces and any(scan.examined > scan.removed for scan in scans):
        wanted = options.only_label or 0
        raise InputError(
            f"{listed(origin.name for origin in origins)} is given as "
            f"{('background', 'signal')[wanted]}, but every event read has the label {1 - wanted}. "
            f"If that is meant, write {{path: {first.file}, label: {wanted}}}"
        )
    for group, reservoir in zip(groups, reservoirs, strict=True):
        if mixture and reservoir.pieces:
            normalise(group[0], reservoir)
    return pieces, origins, shared.features


def require_one_normalisation(scans: list[Scan], mixture: bool) -> None:
    """Events without weights cannot be added to weighted events of the same class or process."""
    read = [scan for scan in scans if scan.classes]
    weighted = {label: scan for scan in read if scan.roles.weight for label in scan.classes}
    for scan in (scan for scan in read if weighted and not scan.roles.weight):
        if common := (weighted.keys() if mixture else weighted.keys() & scan.classes):
            raise InputError(
                f"{weighted[next(iter(common))].item.file} has weights and {scan.item.file} has "
                "none, so their proportions are unknown. List each with its own cross_section or "
                f"fraction, or give the second a weight: {{path: {scan.item.file}, weight: 1}}. To "
                f"ignore all weights, use {hint('weight', False)}"
            )


def normalise(item: Item, reservoir: Reservoir) -> None:
    """Scale a process's weights so that they sum to what is left of its cross-section or fraction.

    A cross-section is that of all events in the files. A fraction is that of the events which pass
    the layout's selection and the entry's own cut.
    """
    examined, selected, passed = reservoir.sums
    kept = sum(piece.weights.sum() for piece in reservoir.pieces)
    if min(examined, selected, passed, kept) <= 0:
        raise InputError(f"{item.file}: the sum of its weights is not positive")
    share = item.options.cross_section / examined or item.options.fraction / selected
    for piece in reservoir.pieces:
        piece.extras["weight"] = piece.weights * (share * passed / kept)
