"""What is bad, or no EEG, stays out of a cohort, and nobody vanishes from it."""

import forebay as fb
import numpy as np
import pandas as pd
import pytest
from eeg import quietly, raw, write_edf
from forebay import cohort
from forebay import signal as S
from numpy.testing import assert_allclose

ALL = ["power", "amplitude", "dfa", lambda signal: signal.std(-1)]
OPTIONS = {"bands": {"delta": (1, 4), "all": None}, "dfa_seconds": (1, 6), "subject": None}


def measured(ds, biomarkers=ALL):
    return cohort.compute(ds, biomarkers, **OPTIONS).to_numpy()


@pytest.mark.parametrize(
    "cut",
    [
        lambda ds: ds,
        lambda ds: ds.windows(8),
        lambda ds: ds.windows(8, 3, skip_bad=True),
        lambda ds: ds.windows(8).map(S.Scale(2), S.Reference()),
        lambda ds: ds.windows(8).map(S.Standardize()).windows(8)[:3],
        lambda ds: ds.epochs(tmin=-4, tmax=4, baseline=(None, -3), skip_bad=False),
    ],
)
def test_what_is_annotated_as_bad_changes_no_measure(cut):
    clean = raw(times=8000, annotations=[(33, 4, "BAD_move"), (10, 0, "go"), (35, 0, "go")])
    spoilt = clean.copy()
    spoilt._data[:, 3300:3700] *= 1e4
    found = [measured(cut(fb.from_mne(own))) for own in (clean, spoilt)]
    assert np.isfinite(found).all()
    np.testing.assert_array_equal(*found)


def test_what_was_rejected_rings_into_no_other_window():
    recordings = [raw(times=8000) for _ in range(2)]
    for recording, height in zip(recordings, (0.01, 100), strict=True):
        recording._data[0, 3210] = height
    np.testing.assert_array_equal(*(measured(fb.from_mne(own).windows(8, reject=1e-3)) for own in recordings))


@pytest.mark.parametrize("stride", [2, 0.5])
def test_cutting_into_windows_changes_no_envelope(stride):
    ds, steps = fb.from_mne(raw(times=8000)), (S.Pick(["C3", "Fp1"]), S.Scale(1e6))
    expected = measured(ds.map(*steps), ["amplitude", "dfa"])
    assert_allclose(measured(ds.windows(2, stride).map(*steps), ["amplitude", "dfa"]), expected, rtol=1e-9)


def test_a_recording_that_is_all_bad_is_nan():
    with pytest.warns(UserWarning, match="all of it is annotated as bad"):
        assert np.isnan(measured(fb.from_mne(raw(annotations=[(0, 30, "bad")])))).all()


def test_a_cohort_has_the_eeg_if_there_is_any():
    ds = fb.from_mne(raw(3, trigger=True)).map(S.SetChannels({"Fp1": "eog", "Fp2": "emg"}))
    assert cohort.compute(ds, "power", subject=None).axes["channel"] == ["C3"]
    assert cohort.compute(ds.map(S.SetChannels({"C3": "ecg"})), "power", subject=None).axes["channel"] == [
        "Fp1",
        "Fp2",
        "C3",
    ]


def test_subjects_without_a_window_stay_as_nan():
    recordings = [raw(seed=seed) for seed in range(4)]
    for noisy in recordings[1::2]:
        noisy._data *= 100
    ds = fb.from_mne(recordings, subject=list("abcd"), group=list("xxyy"))
    with pytest.warns(UserWarning, match="2 of the 4 recordings have no clean window"):
        windows = ds.windows(4, reject=1e-3)
    halves = fb.concat([quietly(part.windows, 4, reject=1e-3) for part in (ds[:2], ds[2:])])
    for own, subjects in [
        (windows.map(S.Scale(2)), "abcd"),
        (halves, "abcd"),
        (windows.where(group="y", start=0), "cd"),
    ]:
        with pytest.warns(UserWarning, match="no window is left"):
            c = cohort.compute(own, "power")
        assert (c.axes["subject"], c.subjects["group"][-2:]) == (list(subjects), ["y", "y"])
        assert np.isnan(c.to_numpy()).all((1, 2, 3)).tolist() == [False, True] * (len(subjects) // 2)
    assert [cohort.compute(part, "power").shape[0] for part in windows.split([0.5, 0.5])] == [1, 1]


def test_two_visits_are_not_pooled(tmp_path):
    visits = [
        fb.open(write_edf(tmp_path / name / "sub-1_eeg.edf")).windows(4).select("signal", "subject") for name in "ab"
    ]
    with pytest.raises(ValueError, match="are both of the subject"):
        cohort.compute(fb.concat(visits), "power")


@pytest.mark.parametrize(
    "ids",
    [
        {"participant_id": ["sub-03", "sub-01", "sub-02"]},
        {"Subject ID": [3, 1, 2]},
        {"who": ["sub-03", "sub-01", "sub-02"]},
    ],
)
@pytest.mark.parametrize("subjects", [["01", "02", "03"], ["sub-01", "sub-02", "sub-03"]])
def test_a_frame_is_matched_by_its_subjects(ids, subjects):
    frame = pd.DataFrame({"visits": [2, 3, 1], "group": list("cab")} | ids)
    assert cohort.Cohort(np.zeros(3), {"subject": subjects}, frame).subjects["group"] == list("abc")
    with pytest.raises(KeyError, match="no subject"):
        cohort.Cohort(np.zeros(3), {"subject": subjects}, {"participant_id": [7, 8, 9]})


def test_a_column_that_only_sounds_like_subjects_is_taken_by_position():
    c = cohort.Cohort(np.zeros(3), {"subject": list("abc")}, {"patient": [True, False, True]})
    assert c.subjects == {"patient": [True, False, True]}
    assert cohort.Cohort(np.zeros(3), {"subject": range(3)}, {"id": [7, 9, 8]}).subjects == {"id": [7, 9, 8]}
