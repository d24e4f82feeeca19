import pickle

import forebay as fb
import mne
import numpy as np
import pytest
from braindecode.preprocessing import exponential_moving_standardize
from eeg import assert_as_mne, assert_near, assert_windows_are_slices, gapped_edf, quietly, raw, read_raw, write_edf
from forebay import signal as S
from forebay import vision as V


def on_eeg(function):
    return lambda recording: recording.apply_function(function, channel_wise=False)


def standardized(x):
    return (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)


def moving(factor, block=None, eps=1e-12):
    return on_eeg(lambda x: exponential_moving_standardize(x, factor, block, eps))


def resampled(sfreq):
    return lambda recording: recording.resample(sfreq, method="polyphase")


CASES = [
    (S.Pick(["O1", "STI 014", "Fp1"]), lambda r: r.pick(["O1", "STI 014", "Fp1"])),
    (S.Reference("average"), lambda r: r.set_eeg_reference("average")),
    (S.Reference(["C3", "C4"]), lambda r: r.set_eeg_reference(["C3", "C4"])),
    *((S.Filter(*band), lambda r, band=band: r.filter(*band)) for band in [(1, 40), (4, 38), (0.1, None), (None, 30)]),
    (S.Filter(13, 120), lambda r: r.filter(13, 120)),
    (S.Notch(50), lambda r: r.notch_filter(50)),
    (S.Notch([120, 60]), lambda r: r.notch_filter([60, 120])),
    *((S.Resample(sfreq), resampled(sfreq)) for sfreq in (100, 128, 250, 500, 333.3, 10)),
    (S.Scale(1e6), on_eeg(lambda x: x * 1e6)),
    (S.Clip(5e-5, 12e-5), on_eeg(lambda x: x.clip(5e-5, 12e-5))),
    (S.Clip(None, 1e-4), on_eeg(lambda x: x.clip(None, 1e-4))),
    (S.Standardize(), on_eeg(standardized)),
    (S.MovingStandardize(0.001), moving(0.001)),
    (S.MovingStandardize(0.01, init_block_size=5000, eps=2.2e-5), moving(0.01, 5000, 2.2e-5)),
]
every_step = pytest.mark.parametrize(("step", "oracle"), CASES, ids=[repr(step) for step, _ in CASES])


def stored(folder, times, **options):
    raw(times=times, sfreq=250, trigger=True, **options).save(folder / "a_raw.fif", fmt="double")
    return folder / "a_raw.fif"


@every_step
@pytest.mark.parametrize("times", [50_000, 9_001, 150])
def test_a_step_on_a_recording_is_mnes_whole_and_in_lazy_windows(tmp_path, step, oracle, times):
    path = stored(tmp_path, times)
    assert_as_mne(fb.open(path).map(step), quietly(oracle, read_raw(path)))


@every_step
def test_a_step_after_windows_treats_each_by_itself(tmp_path, step, oracle):
    path = stored(tmp_path, 3000)
    windows = fb.open(path).windows(4).map(step)
    expected = [quietly(oracle, read_raw(path).crop(start, start + 3.996)).get_data() for start in (0, 4, 8)]
    assert windows.schema["signal"].shape == expected[0].shape
    assert_near(windows.array("signal"), np.stack(expected))


@pytest.mark.parametrize("order", [1, -1])
def test_steps_stack_in_any_order(tmp_path, mode, order):
    chain = [
        (S.Notch(25), lambda r: r.notch_filter(25)),
        (S.Reference(), lambda r: r.set_eeg_reference()),
        (S.MovingStandardize(0.002), moving(0.002)),
        (S.Resample(100), resampled(100)),
        (S.Filter(1, 40), lambda r: r.filter(1, 40)),
        (S.Pick(["C3", "Fp1"]), lambda r: r.pick(["C3", "Fp1"])),
        (S.Standardize(), on_eeg(standardized)),
    ][::order]
    path = write_edf(tmp_path / "a.edf", seconds=61, rates=256)
    ds, expected = fb.open(path, mode=mode).map(*(step for step, _ in chain)), read_raw(path)
    for _, oracle in chain:
        oracle(expected)
    assert_as_mne(ds, expected)
    assert_as_mne(pickle.loads(pickle.dumps(ds)), expected)


def test_a_filter_stops_at_joins_and_skips(tmp_path):
    path = stored(tmp_path, 9000, annotations=[(7, 0, "EDGE boundary"), (20, 2.5, "BAD_ACQ_SKIP"), (21, 3, "edge")])
    assert_as_mne(fb.open(path).map(S.Filter(1, 40)), quietly(read_raw(path).filter, 1, 40))


def test_each_side_of_a_gap_is_filtered_and_resampled_by_itself(tmp_path):
    path = gapped_edf(tmp_path / "gap.edf")
    ds = fb.open(path).map(S.Filter(None, 20), S.Resample(64))
    sides = [mne.filter.filter_data(side, 100, None, 20) for side in np.hsplit(read_raw(path).get_data(), 2)]
    assert_near(ds[0]["signal"], np.hstack([mne.filter.resample(x, 64, 100, method="polyphase") for x in sides]))
    assert ds.recordings[0].segments == [(0, 192, 0), (192, 384, 10)]
    assert_windows_are_slices(ds, 50)


def test_the_average_leaves_out_bad_channels_and_other_sensors(tmp_path):
    recording = raw().set_channel_types({"O1": "eog"})
    recording.info["bads"] = ["C3"]
    recording.save(tmp_path / "a_raw.fif")
    for ds in (fb.open(tmp_path), fb.from_mne(recording)):
        assert_near(ds.map(S.Reference())[0]["signal"], recording.copy().set_eeg_reference().get_data(), 1e-6)


def test_a_constant_channel_is_standardized_to_zero_and_nan_stays():
    values = np.array([[[1e-5] * 7, [1, 2, np.nan, 4, 5, 6, 7]]])
    result = fb.from_arrays(x=values).map(S.Standardize())[0]["x"]
    np.testing.assert_array_equal(result, [[0] * 7, [np.nan] * 7])


def test_pick_finds_names_as_clinics_write_them(tmp_path):
    names = ["EEG FP1-REF", "EEG FP2-LE", "Cz..", "EEG O1", "F3-C3", "T3-REF", "T3-LE", "EOG A1", "EEG A1"]
    ds = fb.open(write_edf(tmp_path / "a.edf", names))
    asked = {"O1": 3, "Fp1": 0, "fp2": 1, "CZ": 2, "F3-C3": 4, "T3-le": 6, "EEG A1": 8}
    picked = ds.map(S.Pick(asked))
    assert picked.recordings[0].channels == list(asked)
    np.testing.assert_array_equal(picked[0]["signal"], ds[0]["signal"][list(asked.values())])
    for name, complaint in [
        ("F3", 'no channel "F3".*EEG FP1-REF'),
        ("T3", "fits"),
        ("A1", "fits"),
        ("Fp1-LE", "no ch"),
    ]:
        with pytest.raises(fb.ForebayError, match=f"a.edf: .*{complaint}"):
            ds.map(S.Pick([name]))
    with pytest.raises(ValueError, match="Name it once"):
        ds.map(S.Pick(["Fp1", "FP1"]))


def test_recordings_that_differ_join_through_pick_and_resample(tmp_path):
    paths = [
        write_edf(tmp_path / "a.edf", ["EEG FP1-REF", "EEG C3-REF", "IBI"], rates=[250, 250, 1]),
        write_edf(tmp_path / "b.edf", ["C3", "O1", "Fp1"], 8, 256, seed=1),
    ]
    ds = fb.open(tmp_path)
    assert ds.schema["signal"].shape == (3, None)
    for unlike in (ds, ds.map(S.Resample(100)), ds.map(S.Pick(["Fp1"]))):
        with pytest.raises(fb.ShapeError, match=r"b\.edf: it differs from .*a\.edf.*Pick.*Resample"):
            unlike.windows(2)
    with pytest.raises(fb.ShapeError, match=r"dataset 1.*Pick.*Resample"):
        fb.concat([ds[:1].windows(100, unit="samples"), ds[1:].windows(100, unit="samples")])
    windows = ds.map(S.Pick(["Fp1", "C3"]), S.Resample(100)).windows(2)
    whole = [
        resampled(100)(read_raw(path)).get_data(picks) for path, picks in zip(paths, [[0, 1], [2, 0]], strict=True)
    ]
    assert_near(np.hstack(windows.array("signal")), np.hstack(whole))


def test_steps_that_need_no_header_take_plain_arrays():
    x = np.random.default_rng(0).integers(-9, 9, (4, 3, 50))
    ds = fb.from_arrays(x=x, y=x.astype(np.float16))
    assert_near(ds.map(S.Reference(), S.Standardize()).array("y"), standardized(x - x.mean(1, keepdims=True)))
    assert_near(ds.map(S.Scale(2), on="x").array("x"), 2.0 * x)
    for step, complaint in [(S.Filter(1, 2), "needs the rate"), (S.Pick("C3"), "no channel names")]:
        with pytest.raises(fb.ForebayError, match=complaint):
            ds.map(step)
    with pytest.raises(fb.ForebayError, match="on="):
        fb.from_arrays(x=np.arange(3)).map(S.Scale(2))


@pytest.mark.parametrize(
    "between",
    [
        lambda ds: ds.map(lambda x: x * 2, on="signal"),
        lambda ds: ds.map(lambda sample: {"signal": sample["signal"] * 2}),
        lambda ds: ds.map(S.Scale(2)).cache(),
        lambda ds: ds.map(V.Normalize(0, 0.5), on="signal"),
    ],
    ids=["on", "whole", "cache", "image step"],
)
def test_what_lies_between_steps_and_windows_counts(tmp_path, between):
    ds = fb.open(write_edf(tmp_path / "a.edf", annotations=[(2, 1, "go")]))
    doubled, after = ds.map(S.Scale(2)), (S.Pick(["C3"]), S.Resample(50))
    expected = doubled.map(*after).event_windows().array("signal")
    assert_near(between(ds).map(*after).event_windows().array("signal"), expected, 1e-6)
    expected = doubled.windows(2).map(*after).array("signal")
    assert_near(between(ds.windows(2)).map(*after).array("signal"), expected, 1e-6)


def test_a_callable_that_changes_the_shape_loses_what_it_changes(tmp_path):
    ds = fb.open(write_edf(tmp_path / "a.edf"))
    with pytest.raises(fb.ShapeError, match=r"after windows\(\)"):
        ds.map(lambda x: x[:, ::2], on="signal").windows(2)[0]
    halved = ds.windows(2).map(lambda x: x[:, ::2], on="signal")
    assert halved.map(S.Pick(["C3"]), S.Standardize())[0]["signal"].shape == (1, 100)
    with pytest.raises(ValueError, match="needs the rate"):
        halved.map(S.Filter(1, 10))


@pytest.mark.parametrize(
    "make",
    [
        lambda: S.Pick([]),
        lambda: S.Pick(["a", "a"]),
        lambda: S.Reference([]),
        lambda: S.Filter(None, None),
        lambda: S.Filter(40, 1),
        lambda: S.Filter(-1, 1),
        lambda: S.Notch([]),
        lambda: S.Resample(0),
        lambda: S.Scale(float("nan")),
        lambda: S.Clip(2, 1),
        lambda: S.MovingStandardize(2),
    ],
)
def test_senseless_arguments_are_refused_at_once(make):
    with pytest.raises(ValueError, match="takes"):
        make()


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        (S.Filter(1, 50), "needs a rate above 100 Hz"),
        (S.Notch(49.9), "needs a rate above"),
        (S.Notch([20, 20.5]), "runs into"),
        (S.Filter(1e-9, None), "seconds long"),
        (S.Resample(1e300), "no signal can be"),
    ],
)
def test_a_step_that_does_not_fit_a_recording_names_it(tmp_path, step, complaint):
    with pytest.raises(ValueError, match=f"a.edf: .*{complaint}"):
        fb.open(write_edf(tmp_path / "a.edf")).map(step)
