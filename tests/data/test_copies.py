import numpy as np
import pandas as pd
import pytest

from hepqml import Events, load_events, load_jet_images


def same_partition(first, second):
    return np.array_equal(*(pd.factorize(np.asarray(groups))[0] for groups in (first, second)))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("width", "decimals"), [(1, 15), (2, 15), (4, 2), (23, 1)])
def test_oversampled_events_share_a_group(width, decimals, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(50, 20, (2000, width)).round(decimals))
    frame["nJets"] = random.poisson(2, 2000)
    drawn = random.choice(2000, 10_000, p=random.dirichlet(np.full(2000, 0.5)))
    assert same_partition(Events(frame.iloc[drawn]).groups, drawn)


def test_a_file_that_a_glob_matches_twice(table, tmp_path):
    for name in ("mc.csv", "mc (1).csv"):
        table.to_csv(tmp_path / name, index=False)
    table.astype("f4").to_parquet(tmp_path / "mc.parquet")
    events = load_events(tmp_path / "mc*")
    assert same_partition(events.groups, events.meta.row)


def test_equal_rows_of_counts_flags_and_defaults_are_no_copies():
    random, size = np.random.default_rng(0), 20_000
    jets = random.poisson(1.5, size)
    counts = pd.DataFrame({"nJets": jets, "bJets": random.binomial(jets, 0.3)})
    flags = pd.DataFrame(random.normal(size=(size, 1)) + random.normal(0, 0.2, (size, 25)) > 0)
    leading = pd.DataFrame(random.normal(size=(size, 4))).where(counts.nJets > 0)
    rounded = pd.DataFrame({"mass": random.normal(91, 3, size).round(1)})
    scaled = (counts - counts.mean()) / counts.std()
    for frame in (counts, scaled, flags, leading, leading.fillna(0), leading.fillna(0.37), rounded):
        sizes = np.bincount(Events(frame.astype(float)).groups)
        assert sizes.max() <= 5
        assert (sizes == 1).sum() > 0.995 * size


def test_copies_join_the_groups_of_their_parton_events():
    features = pd.DataFrame(np.random.default_rng(0).random((50, 3))).iloc[[*range(50), 0]]
    meta = pd.DataFrame({"generator_event": [*np.arange(50) // 2, 24]})
    assert same_partition(Events(features, meta=meta).groups, [*np.arange(48) // 2, 0, 0, 0])


def test_copies_of_jet_images(tmp_path):
    images = load_jet_images("jets_top", max_events=60).images
    np.save(tmp_path / "twice.npy", np.vstack([images, images]))
    assert same_partition(load_jet_images(tmp_path / "twice.npy").groups, np.arange(120) % 60)
