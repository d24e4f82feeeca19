import datetime
import struct

import forebay as fb
import mne
import numpy as np
import pytest
from eeg import assert_as_mne, assert_near, positions, quietly, raw, read_raw
from helpers import cut

NOTES = [(1.0, 0.29, "left: hand"), (5.5, 0, "é好"), (20, 3, "BAD blink")]
DATE = datetime.datetime(2020, 1, 2, 3, 4, 5, 678, datetime.timezone.utc)


def saved(path, recording, **options):
    quietly(recording.save, path, **options)
    return path


@pytest.mark.parametrize("name", ["a_raw.fif", "a_raw.fif.gz"])
@pytest.mark.parametrize("fmt", ["short", "int", "single", "double"])
@pytest.mark.parametrize("channels", [1, 3, 8, 11])
def test_every_sample_type_is_read_as_mne_reads_it(tmp_path, mode, name, fmt, channels):
    recording = raw(channels, 2555, trigger=channels > 1, annotations=NOTES)
    for own in recording.info["chs"][:channels]:
        own["cal"] = 1e-7
    path = saved(tmp_path / name, recording, fmt=fmt, buffer_size_sec=3)
    assert_as_mne(fb.open(path, mode=mode), read_raw(path))


@pytest.mark.parametrize("date", [None, DATE])
def test_onsets_count_from_the_first_stored_sample(tmp_path, date):
    path = saved(tmp_path / "a_raw.fif", raw(annotations=NOTES, first_samp=77).set_meas_date(date).crop(0.5))
    ds = fb.open(path)
    assert_as_mne(ds, read_raw(path))
    assert ds.recordings[0].annotations[0].onset == pytest.approx(0.5, abs=1e-6)


def test_long_names_are_whole(tmp_path):
    recording = raw().rename_channels({"C3": "an electrode with a long name"})
    assert_as_mne(fb.open(saved(tmp_path / "a_raw.fif", recording)), recording)


@pytest.mark.parametrize(("name", "naming"), [("a_raw.fif", "neuromag"), ("sub-1_eeg.fif", "bids")])
def test_a_split_recording_is_one(tmp_path, mode, name, naming):
    saved(tmp_path / name, raw(times=60_000, annotations=NOTES), split_size="1.3MB", split_naming=naming)
    parts = sorted(tmp_path.iterdir(), key=lambda path: (len(path.name), path.name))
    assert len(parts) > 2
    for source in (tmp_path, parts[0], parts, tmp_path / "*.fif"):
        assert_as_mne(fb.open(source, mode=mode), read_raw(parts[0]))
    parts[1].unlink()
    with pytest.raises(fb.FormatError, match=f"{parts[1].name}, is missing"):
        fb.open(parts[0])


def test_a_skip_is_zeros_and_a_bad_annotation(tmp_path, mode):
    path = saved(tmp_path / "a_raw.fif", raw(times=1000, annotations=[(3, 2, "BAD_ACQ_SKIP")]), buffer_size_sec=1)
    assert path.stat().st_size < 5 * 1000 * 4
    ds = fb.open(path, mode=mode)
    assert_as_mne(ds, read_raw(path))
    assert positions(ds.windows(2, skip_bad=True)) == [(0, 200), (600, 800), (800, 1000)]


def test_an_unfinished_recording_loads_its_whole_buffers_with_a_warning(tmp_path, mode):
    path = saved(tmp_path / "a_raw.fif", raw(), buffer_size_sec=1)
    expected = read_raw(path).get_data()
    cut(path, path.stat().st_size - 3000)
    with pytest.warns(UserWarning, match="a_raw.fif: the recording is unfinished"):
        assert_near(fb.open(path, mode=mode)[0]["signal"], expected[:, :2800])


@pytest.mark.parametrize(
    ("kind", "dtype", "value", "name"),
    [(200, 3, struct.pack(">i", 6), "number of channels"), (201, 4, struct.pack(">f", -1), "sampling frequency")],
)
def test_a_header_that_cannot_be_right_names_the_field(tmp_path, kind, dtype, value, name):
    path = saved(tmp_path / "a_raw.fif", raw())
    before, tag, after = path.read_bytes().partition(struct.pack(">4i", kind, dtype, 4, 0))
    path.write_bytes(before + tag + value + after[4:])
    with pytest.raises(fb.FormatError, match=f"a_raw.fif: its {name}"):
        fb.open(path)


def test_complex_samples_are_refused(tmp_path):
    path = saved(tmp_path / "a_raw.fif", raw().apply_hilbert())
    with pytest.raises(fb.FormatError, match="complex"):
        fb.open(path)


def epochs(times=3000, **options):
    recording = raw(times=times)
    recording.info["chs"][0].update(cal=0.5, range=3.0)
    onsets = np.arange(100, times - 100, 90)
    events = np.c_[onsets, 0 * onsets, np.where(onsets % 4, 7, 2)]
    return mne.Epochs(recording, events, {"a:b": 2, "rest": 7}, -0.2, 0.6, preload=True, **options)


@pytest.mark.parametrize("name", ["a-epo.fif", "a-epo.fif.gz"])
@pytest.mark.parametrize("options", [{}, {"fmt": "double"}, {"split_size": "1.3MB"}])
def test_each_saved_epoch_is_a_sample(tmp_path, mode, name, options):
    path = saved(tmp_path / name, epochs(50_000 if "split_size" in options else 3000), **options)
    expected, ds = mne.read_epochs(path), fb.open(tmp_path, mode=mode)
    assert_near(ds.array("signal"), expected.get_data())
    assert positions(ds, "label", "event") == [(code, {2: "a:b", 7: "rest"}[code]) for code in expected.events[:, 2]]
    assert (ds.recordings[3].sfreq, ds.recordings[3].n_times) == (100, 81)


def test_projectors_that_mne_would_apply_on_reading_warn(tmp_path):
    path = saved(tmp_path / "a-epo.fif", epochs(proj=False).set_eeg_reference(projection=True))
    with pytest.warns(UserWarning, match="projectors are not applied"):
        assert_near(fb.open(path).array("signal"), mne.read_epochs(path, proj=False).get_data())


@pytest.mark.parametrize("calibration", [1, 1e-7])
@pytest.mark.parametrize("picks", [slice(None), slice(None, None, -3), slice(9, 10)])
def test_many_channels_of_float32_are_those_of_mne_to_the_bit(tmp_path, picks, calibration, mode):
    recording = raw(11, 1003)
    for number, channel in enumerate(recording.info["chs"]):
        channel["cal"] = calibration * (1 + number)
    expected = mne.io.read_raw(saved(tmp_path / "a_raw.fif", recording)).get_data()[picks].astype(np.float32)
    ds = fb.open(tmp_path, mode=mode).map(fb.signal.Pick(recording.ch_names[picks]))
    np.testing.assert_array_equal(ds[0]["signal"], expected)
    np.testing.assert_array_equal(np.hstack(ds.windows(59, unit="samples").array("signal")), expected)


def test_epochs_whose_channels_differ_between_files_warn(tmp_path):
    saved(tmp_path / "a-epo.fif", epochs())
    saved(
        tmp_path / "b-epo.fif",
        epochs().reorder_channels(["O1", "Fp1", "Fp2", "C3", "C4"]).rename_channels({"O1": "Oz"}),
    )
    with pytest.warns(UserWarning, match="b-epo.fif.*Pick and Resample"):
        ds = fb.open(tmp_path)
    with pytest.raises(fb.ShapeError, match=r'b-epo.fif.*also "Oz"'):
        fb.DataLoader(ds, 4)
    assert fb.DataLoader(ds.map(fb.signal.Pick(["C3", "Fp1"])), 4).peek()["signal"].shape[:2] == (4, 2)


def test_other_fif_files_are_left_out_and_epochs_do_not_mix_with_recordings(tmp_path):
    saved(tmp_path / "a_raw.fif", raw())
    saved(tmp_path / "a-ave.fif", epochs().average())
    with pytest.warns(UserWarning, match="left out, such as .*a-ave.fif"):
        assert len(fb.open(tmp_path)) == 1
    with pytest.raises(fb.FormatError, match="neither raw data nor epochs"):
        fb.open(tmp_path / "a-ave.fif")
    saved(tmp_path / "a-epo.fif", epochs())
    with pytest.raises(fb.FormatError, match="Choose one kind"):
        fb.open(tmp_path)


def test_from_mne_takes_raws_with_fields():
    raws = [raw(annotations=NOTES, first_samp=50, trigger=True), raw(seed=1, trigger=True)]
    assert_as_mne(fb.from_mne(raws[0]), raws[0])
    ds = fb.from_mne(iter(raws), subject=["a", "b"], age=np.array([30, np.nan]), site="here")
    before = raws[1].get_data()
    raws[1].filter(1, 10)
    assert_near(ds[1]["signal"], before)
    assert (ds[0]["subject"], ds[0]["age"], ds[1]["age"], ds[1]["site"]) == ("a", 30, None, "here")
    assert len(ds.windows(10).where(subject="b")) == 3
    with pytest.raises(ValueError, match="1 values for 2"):
        fb.from_mne(raws, subject=[1])
    with pytest.raises(TypeError, match=r"fb\.open"):
        fb.from_mne("a.edf")


def test_from_mne_takes_epochs():
    given = epochs()
    ds = fb.from_mne([given, given[:2]], subject=[1, 2])
    assert_near(ds.where(subject=1).array("signal"), given.get_data())
    assert positions(ds.where(subject=2), "label", "event") == [(2, "a:b"), (7, "rest")]
