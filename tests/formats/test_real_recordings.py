"""Recordings from clinics, amplifiers and other programs, beside MNE."""

import csv

import forebay as fb
import mne
import numpy as np
import pytest
from eeg import assert_as_mne, assert_near, positions, quietly, read_raw
from forebay import signal as S

# These are tested apart, since MNE fails on them or is wrong.
APART = ("odd/gap", "odd/units", "odd/latin1", "edf/MB0400FU", "edf/SC4001EC", "eeglab/")


@pytest.fixture
def signals(samples):
    return samples / "signals"


def test_every_file_is_read_as_mne_reads_it(signals, mode):
    with (signals / "SOURCES.tsv").open() as table:
        names = [row["file"] for row in csv.DictReader(table, delimiter="\t") if row["n_channels"]]
    names = [name for name in names if not name.startswith(APART)]
    assert len(names) > 45
    for name in names:
        print(name)
        assert_as_mne(quietly(fb.open, signals / name, mode=mode), quietly(read_raw, signals / name))


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("sub-01_task-pullstand_emg.edf", "header field"), ("S001R01_crlf_damaged.edf", "time stamp")],
)
def test_damaged_files_are_refused(signals, name, complaint):
    with pytest.raises(fb.FormatError, match=f"{name}: .*{complaint}"):
        fb.open(signals / "edf" / name)


def test_files_that_mne_misreads(signals):
    kohden = fb.open(signals / "edf/MB0400FU.EDF")
    assert_as_mne(kohden, read_raw(signals / "edf/MB0400FU.EDF"), annotations=False)
    assert kohden.recordings[0].annotations == [(0, 0, "Segment: REC START ALLE EEG"), (1.14, 0, "A1+A2 OFF")]
    assert kohden.recordings[0].segments == [(0, 5800, 0)]
    stages = mne.read_annotations(signals / "edf/SC4001EC-Hypnogram.edf")
    notes = fb.open(signals / "edf/SC4001EC-Hypnogram.edf").recordings[0].annotations
    assert notes == list(zip(stages.onset, stages.duration, stages.description, strict=True))
    twice = quietly(fb.open, signals / "brainvision/asalab_export_bv_2.vhdr")
    assert len(set(twice.recordings[0].channels)) == 34
    assert_near(twice[0]["signal"], read_raw(signals / "brainvision/asalab_export_bv.vhdr").get_data())


def test_the_reported_cases(signals):
    gap = fb.open(signals / "odd/gap.edf")
    assert gap.recordings[0].segments == [(0, 300, 0), (300, 600, 10)]
    assert [note.onset for note in gap.recordings[0].annotations if note.description == "after"] == [4]
    latin = quietly(lambda: fb.open(signals / "odd/latin1_annotation.edf").recordings[0].annotations)
    assert [(note.onset, note.description) for note in latin] == [(1, "yeux fermés"), (2, "Augen geöffnet")]
    with pytest.warns(UserWarning, match='".V"'):
        peaks = np.abs(fb.open(signals / "odd/units.edf")[0]["signal"]).max(1)
    np.testing.assert_allclose(sorted(peaks / 50), [1e-9, 1e-6, 1e-6, 1e-6, 1e-3, 1], rtol=0.01)
    assert quietly(fb.open(signals / "odd/labels").event_windows).array("label").tolist() == [0, 1, 1, 0]
    tuab = quietly(fb.open, signals / "odd/tuab")
    assert positions(tuab, "pathological", "train", "age", "gender", "session") == [
        (True, True, 61, "M", 2),
        (True, False, 72, "F", 3),
        (False, True, 34, "F", 1),
        (False, False, 27, "M", 1),
    ]
    assert tuab.map(S.Pick(["Fp1", "Cz"]), S.Resample(100)).windows(1).array("signal").shape == (20, 2, 100)


def test_folders(signals):
    assert len(fb.open(signals / "fif_resaved")) == 5
    cohort = fb.open(signals / "cohort_eegmat")
    assert positions(cohort[-2:], "subject", "session", "age", "gender") == [("Subject31", s, 19, "F") for s in "12"]


def test_from_mne_takes_eeglab(signals):
    recording = mne.io.read_raw_eeglab(signals / "eeglab/test_raw_2021.set")
    assert_as_mne(fb.from_mne(recording), recording)


@pytest.mark.parametrize("name", ["bdf/biosemi_nrec_minus1.bdf", "eegmmidb/S003R01.edf", "fif_resaved/skip_raw.fif"])
def test_filtering_and_resampling(signals, name):
    expected = quietly(
        lambda: read_raw(signals / name).notch_filter(50).filter(1, 40).resample(100, method="polyphase")
    )
    assert_as_mne(quietly(fb.open, signals / name).map(S.Notch(50), S.Filter(1, 40), S.Resample(100)), expected)
