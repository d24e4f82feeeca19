import os
import pickle

import forebay as fb
import numpy as np
import pytest
import torch
from braindecode.datasets import BaseConcatDataset, RawDataset
from braindecode.preprocessing import create_fixed_length_windows, create_windows_from_events
from eeg import assert_near, built_edf, channel, positions, quietly, ramp, raw, read_raw, write_edf
from forebay import signal as S
from helpers import everything, run_python

TRIALS = [(1, 2.5, "b"), (5, 2.5, "a"), (8, 0.4, "BAD blink"), (9.005, 2.5, "b"), (14.016, 2.5, "c")]


@pytest.fixture
def pair(tmp_path):
    """The same two recordings for Forebay and for braindecode."""
    raw(times=2000, annotations=TRIALS, first_samp=77).save(tmp_path / "a_raw.fif")
    raw(times=1234, seed=1, annotations=TRIALS[:3]).save(tmp_path / "b_raw.fif")
    return fb.open(tmp_path), BaseConcatDataset([RawDataset(read_raw(path)) for path in sorted(tmp_path.iterdir())])


def assert_as_braindecode(ours, theirs, shift=0):
    assert len(ours) == len(theirs) > 0
    for own, (signal, label, (_, start, stop)) in zip(ours, (theirs[i] for i in range(len(theirs))), strict=True):
        moved = shift * (own["recording"] == 0)
        assert (own["start"] + moved, own["stop"] + moved, own.get("label", -1)) == (start, stop, label)
        assert_near(own["signal"], signal)


@pytest.mark.parametrize("last", ["drop", "overlap"])
@pytest.mark.parametrize(
    ("size", "stride", "start", "stop"),
    [(300, 250, 0, None), (300, 300, 100, 800), (100, 350, 7, None), (1234, 1, 0, None), (1, 617, 0, 1000)],
)
def test_windows_lie_where_braindecodes_do(pair, size, stride, start, stop, last):
    theirs = quietly(create_fixed_length_windows, pair[1], start, stop, size, stride, on_last_window=last)
    assert_as_braindecode(pair[0].windows(size, stride, unit="samples", start=start, stop=stop, last=last), theirs)
    in_seconds = pair[0].windows(size / 100, stride / 100, start=start / 100, stop=stop and stop / 100, last=last)
    assert_as_braindecode(in_seconds, theirs)


@pytest.mark.parametrize("last", ["drop", "overlap"])
@pytest.mark.parametrize("events", [{"a": 0, "b": 1, "c": 2}, {"b": 5}])
@pytest.mark.parametrize(
    ("before", "after", "size", "stride"), [(0, 0, None, None), (-50, 0, 200, 80), (20, -30, 50, 60)]
)
def test_event_windows_lie_where_braindecodes_do(pair, events, before, after, size, stride, last):
    theirs = quietly(
        create_windows_from_events, pair[1], before, after, size, stride, mapping=events, on_last_window=last
    )
    options = {"size": size, "stride": stride, "start_offset": before, "stop_offset": after, "last": last}
    assert_as_braindecode(pair[0].event_windows(events, unit="samples", **options), theirs)


@pytest.mark.parametrize("most", [1, 150e-6, 130e-6])
def test_bad_windows_are_dropped_as_braindecode_drops_them(pair, most):
    options = {"reject": {"eeg": most}, "drop_bad_windows": True}
    theirs = quietly(create_fixed_length_windows, pair[1], 0, None, 100, 40, True, **options)
    ours = pair[0].windows(1, 0.4, reject=most, skip_bad=True)
    assert len(ours) < len(pair[0].windows(1, 0.4))
    assert_as_braindecode(ours, theirs)
    theirs = quietly(create_windows_from_events, pair[1], 0, 100, 100, 100, mapping={"a": 0, "b": 1}, **options)
    ours = pair[0].event_windows(["a", "b"], size=1, stop_offset=1, reject=most, skip_bad=True)
    assert_as_braindecode(ours, theirs, shift=77)


def test_reject_looks_at_the_signal_after_the_steps_and_not_at_triggers():
    ds = fb.from_mne(raw(trigger=True))
    spans = np.ptp(ds.windows(1).array("signal")[:, :5], axis=2).max(1)
    kept = ds.map(S.Scale(1e6)).windows(1, reject=np.median(spans) * 1e6)
    assert kept.array("start").tolist() == [100 * i for i in np.flatnonzero(spans < np.median(spans))]


@pytest.mark.parametrize("workers", [0, 1, 3])
def test_labels_are_numbered_over_all_recordings(tmp_path, workers):
    for number, texts in enumerate([["left", "right"], ["BAD", "right"], ["left"]]):
        write_edf(tmp_path / f"rec{number}.edf", annotations=[(2 * i, 1, text) for i, text in enumerate(texts)])
    windows = fb.open(tmp_path).event_windows()
    assert windows.classes == ["left", "right"]
    assert fb.DataLoader(windows, 4, num_workers=workers).peek()["label"].tolist() == [0, 1, 1, 0]
    assert len(windows.where(label="left")) == 2
    assert fb.open(tmp_path).event_windows({"right": 0, "left": 0}).classes == ["right|left"]


def test_a_duration_is_truncated_and_trials_of_another_length_are_dropped():
    ds = fb.from_mne(raw(annotations=[(1, 0.29, "a"), (3, 0.5, "a"), (5, 0.29, "a")]))
    with pytest.warns(UserWarning, match="trials, 1 in all"):
        assert positions(ds.event_windows()) == [(100, 128), (500, 528)]


def test_overlapping_trials_need_leave():
    ds = fb.from_mne(raw(annotations=[(1, 3, "a"), (2, 3, "b")]))
    assert len(ds.event_windows()) == 2
    with pytest.raises(ValueError, match=r'recording 0: .*"b" at 2 s overlaps.*overlapping="keep"'):
        ds.event_windows(size=1)
    assert ds.event_windows(size=1, overlapping="keep").array("start").tolist() == [100, 200, 300, 200, 300, 400]


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda ds: ds.windows(0), "size=0"),
        (lambda ds: ds.windows(1, -1), "stride=-1"),
        (lambda ds: ds.windows(float("nan")), "size=NaN"),
        (lambda ds: ds.windows(None), "need a size"),
        (lambda ds: ds.windows(2.5, unit="samples"), "whole number"),
        (lambda ds: ds.windows(1000), "longer than every recording"),
        (lambda ds: ds.windows(1, unit="hours"), '"seconds" or "samples"'),
        (lambda ds: ds.windows(1, last="keep"), '"drop" or "overlap"'),
        (lambda ds: ds.windows(1, start=5, stop=2), "stop="),
        (lambda ds: ds.windows(1, reject=0), "reject="),
        (lambda ds: ds.event_windows(start_offset=-2), "a_raw.fif: .*samples -100 to 350"),
        (lambda ds: ds.event_windows(stop_offset=4), "the recording has 2000"),
        (lambda ds: ds.event_windows(size=3), "too few for a window"),
        (lambda ds: ds.event_windows(stride=1), "need a size"),
        (lambda ds: ds.event_windows(["z"]), 'Choose from "a", "b", "c"'),
        (lambda ds: fb.from_mne(raw()).event_windows(), "no recording has an annotation"),
        (lambda ds: fb.from_arrays(signal=np.ones((2, 3, 400))).windows(1), "no recordings"),
        (lambda ds: ds.map(lambda x, rng: x, on="signal").windows(1), "random step"),
    ],
)
def test_what_makes_no_sense_is_refused(pair, call, complaint):
    with pytest.raises(ValueError, match=complaint):
        call(pair[0])


def test_what_gives_no_window_is_warned_of(pair):
    with pytest.warns(UserWarning, match="1 of the 2 recordings are shorter.*b_raw.fif"):
        assert positions(pair[0].windows(15), "recording", "stop") == [(0, 1500)]
    with pytest.warns(UserWarning, match='have none of the events|No recording has the events "z"') as caught:
        assert len(pair[0].event_windows(["c", "z"])) == 1
    assert len(caught) == 2
    assert positions(pair[0].windows(5, start=10, stop=99, last="overlap")) == [(1000, 1500), (1500, 2000)]
    assert len(pair[0][:0].map(S.Resample(10)).windows(1)) == 0


def test_recordings_follow_views_and_windows_point_into_them(pair):
    ds = fb.concat([pair[0], pair[0][::-1]]).with_index().take([2, 0]).map(S.Resample(50))
    assert [(os.path.basename(own.path), own.n_times) for own in ds.recordings] == [
        ("b_raw.fif", 617),
        ("a_raw.fif", 1000),
    ]
    windows = ds.windows(10)[1:]
    assert positions(windows, "recording", "index") == [(1, 1 - 1), (1, 0)]
    assert windows.recordings[-1].n_times == 1000
    assert not hasattr(fb.from_arrays(x=np.ones(3)), "recordings")
    with pytest.raises(IndexError):
        ds.recordings[2]


def test_a_callable_describes_each_recording_once(pair):
    calls = []

    def describe(sample):
        calls.append(1)
        return {**sample, "label": sample["signal"].shape[1]}

    windows = pair[0].map(describe).windows(1)
    before = len(calls)
    assert windows.array("label").tolist() == [2000] * 20 + [1234] * 12
    assert len(calls) - before <= 2 * os.cpu_count()
    assert list(pair[0].map(describe).event_windows().schema)[4:] == ["label", "recording_label"]


def test_tuples_keep_their_length(pair):
    assert len(pair[0].tuples("signal").windows(1)[0]) == 1
    signal, label = pair[0].tuples("signal").event_windows()[0]
    assert (signal.shape, label) == ((5, 250), 1)


def test_batches_are_the_same_in_any_mode_and_on_any_threads(tmp_path, mode):
    for seed in range(3):
        write_edf(tmp_path / f"{seed}.edf", seconds=50, rates=[128, 128, 16], seed=seed)

    def batches(mode, workers):
        ds = fb.open(tmp_path, mode=mode).map(S.Filter(1, 30), S.MovingStandardize(0.01)).windows(2)
        return everything(fb.DataLoader(pickle.loads(pickle.dumps(ds)), 8, shuffle=True, num_workers=workers))

    assert batches(mode, 5) == batches("lazy", 0)


def test_windows_are_shuffled_by_blocks_and_serve_pytorchs_workers(pair):
    windows = pair[0].map(S.Standardize()).windows(1).with_index()
    ours = fb.DataLoader(windows, 100, shuffle="blocks").peek()
    assert sorted(ours["index"]) == list(range(32)) != ours["index"].tolist()
    theirs = torch.cat([batch["signal"] for batch in torch.utils.data.DataLoader(windows, 8, num_workers=2)])
    np.testing.assert_array_equal(theirs[ours["index"]], ours["signal"])


def test_fixed_windows_and_their_subsets_take_no_memory(tmp_path):
    for subject in "ab":
        path = built_edf(tmp_path / subject / "0.edf", [channel("C3", ramp(1, 1000))], records=5000)
        os.truncate(path, 512 + 5000 * 2000)
    script = """
        import sys, forebay as fb, numpy
        def private():
            return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("RssAnon"))
        ds, before = fb.open(sys.argv[1]), private()
        windows = ds.windows(10, 1, unit="samples")
        parts = [windows[:6_000_000].where(label="a"), *windows[4_000_000:6_000_000].split([0.5, 0.5], by="label")]
        print(len(windows), len(parts[0]), windows[-1]["stop"], parts[0][-1]["stop"], private() - before < 15_000)
    """
    assert run_python(script, tmp_path) == "9999982 4999991 5000000 5000000 True"
