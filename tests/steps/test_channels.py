"""Types, bad marks and positions of channels, and the steps that heed or change them."""

import pickle

import forebay as fb
import mne
import numpy as np
import pytest
from eeg import assert_near, assert_windows_are_slices, built_edf, channel, noise, quietly, ramp, raw, write_edf
from forebay import signal as S
from numpy.testing import assert_allclose

CAP = "Fp1 Fp2 F7 F3 Fz F4 F8 T7 C3 Cz C4 T8 P7 P3 Pz P4 P8 O1 O2".split()  # noqa: SIM905


def recording(names=CAP, types="eeg", bads=(), montage="colin27_1020"):
    made = mne.io.RawArray(noise(len(names), 600) * 1e-6, mne.create_info(list(names), 100, types))
    made.info["bads"] = list(bads)
    return made.set_montage(montage, on_missing="ignore")


def places(made):
    return np.array([own["loc"][:3] for own in made.info["chs"]])


def test_a_fif_and_mne_tell_every_type(tmp_path):
    kinds = sorted(mne.io.get_channel_type_constants(include_defaults=True))
    made = recording([f"a rather long name {own}" for own in kinds], kinds, montage=None)
    made.info["bads"] = made.ch_names[3:5]
    made.info["chs"][kinds.index("eeg")]["loc"][:3] = 0.01, -0.02, 0.09
    made.save(tmp_path / "a_raw.fif")
    for ds in (fb.open(tmp_path), fb.from_mne(made)):
        (own,) = ds.recordings
        assert (own.channel_types, own.bads) == (kinds, made.info["bads"])
        assert_allclose(own.positions, places(made), atol=1e-8)


def test_an_edf_tells_types_by_labels_and_units(tmp_path):
    kinds = {
        ("EEG FP1-REF", "uV"): "eeg",
        ("T3", "mV"): "eeg",
        ("EEG EKG1-REF", "uV"): "ecg",
        ("HEOG", "uV"): "eog",
        ("Resp oro-nasal", ""): "resp",
        ("SpO2", "%"): "bio",
        ("Position", ""): "misc",
        ("X4", "mmHg"): "misc",
        ("-", "uV"): "misc",
        ("Status", ""): "stim",
    }
    built_edf(tmp_path / "a.edf", [channel(label, ramp(2), unit) for label, unit in kinds])
    assert quietly(fb.open, tmp_path / "a.edf").recordings[0].channel_types == list(kinds.values())
    built_edf(
        tmp_path / "b.edf", [channel("C3", ramp(2), ""), channel("ECG", ramp(2), "mV"), channel("X", ramp(2), "%")]
    )
    assert quietly(fb.open, tmp_path / "b.edf").recordings[0].channel_types == ["eeg", "ecg", "misc"]


def test_brainvision_tells_positions(tmp_path):
    quietly(recording(CAP[:3]).export, tmp_path / "a.vhdr")
    text = (
        (tmp_path / "a.vhdr")
        .read_text()
        .replace("[Comment]", "[Coordinates]\nCh1=1,-90,-72\nCh2=88,45,30\nCh3=0,0,0\n[Comment]")
    )
    (tmp_path / "a.vhdr").write_text(text)
    expected, (own,) = quietly(mne.io.read_raw, tmp_path / "a.vhdr"), fb.open(tmp_path / "a.vhdr").recordings
    assert own.channel_types == expected.get_channel_types()
    # MNE turns them a little, to the landmarks that it makes up.
    assert_allclose(own.positions, places(expected), atol=2e-3)


@pytest.mark.parametrize("montage", ["standard_1020", "standard_1005", "colin27_1020", "colin27_1005"])
def test_the_standard_montages_are_those_of_mne(montage):
    theirs = montage.replace("standard", "colin27")
    names = mne.channels.make_standard_montage(theirs).ch_names
    ds = fb.from_mne(recording([f"EEG {name.upper()}-REF" for name in names], montage=None))
    assert_allclose(
        ds.map(S.SetChannels(montage=montage)).recordings[0].positions,
        places(recording(names, montage=theirs)),
        atol=1e-7,
    )


def test_set_channels_changes_what_each_recording_has_and_no_value(tmp_path):
    ds = fb.open([write_edf(tmp_path / "a.edf", ["1", "C4", "X"]), write_edf(tmp_path / "b.edf", ["C3", "C4", "Y"])])
    step = S.SetChannels({"X": "eog", "y": "ECG"}, {"1"}, {"1": "C3"}, {"C3": (-0.06, 0, 0.1), "Oz": [0, -0.1, 0]})
    changed = pickle.loads(pickle.dumps(ds.map(step)))
    assert [(own.channels[0], own.channel_types[2], own.bads) for own in changed.recordings] == [
        ("C3", "eog", ["C3"]),
        ("C3", "ecg", []),
    ]
    assert_allclose(changed.recordings[1].positions, [[-0.06, 0, 0.1], *[[np.nan] * 3] * 2])
    np.testing.assert_array_equal(changed[0]["signal"], ds[0]["signal"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: S.SetChannels(bads=["C33"]), 'no recording has the channels ."C33"'),
        (lambda: S.SetChannels(types={"C3": "eye"}), "no type of channel"),
        (lambda: S.SetChannels(rename={"C3": "C4"}), "two channels would be called"),
        (lambda: S.SetChannels(montage="biosemi64"), "dict of positions"),
        (lambda: S.SetChannels(montage={"A1": [0, 0, 1]}), "has none of the channels"),
        (lambda: S.SetChannels(montage={"C3": [0, 1]}), "three numbers"),
        (lambda: S.Pick(types="eog"), "Choose from eeg"),
        (lambda: S.Pick("eeg"), r'Pick\(types="eeg"\)'),
        (lambda: S.Pick(["A", "B"], missing="zeros"), 'no channel "A"'),
        (lambda: S.Pick("C3", types="eeg"), "either"),
        (lambda: S.Bipolar(["C3", "C4"]), "pairs of channels"),
        (lambda: S.Bipolar([("C3", "c3")]), "less itself"),
        (lambda: S.Reference("Fp1"), "marked as bad"),
        (lambda: S.Interpolate(), '"Fp1" have no position'),
    ],
)
def test_what_cannot_be_meant_is_refused(make, message):
    with pytest.raises(fb.ForebayError, match=message):
        fb.from_mne(recording(CAP, bads=["Fp1"], montage=None)).map(make())


@pytest.mark.parametrize("types", [["eeg"] * 3 + ["ecog", "emg"], ["seeg"] * 4 + ["ecg"]])
def test_the_average_is_of_the_good_channels_of_one_type(types):
    made = recording(CAP[:5], types, ["Fp2"], None)
    assert_near(fb.from_mne(made).map(S.Reference())[0]["signal"], made.copy().set_eeg_reference().get_data(), 1e-6)


def test_made_up_channels_stay_out_of_the_average_and_can_be_interpolated():
    ds = fb.from_mne(recording().drop_channels("O2")).map(S.Pick(CAP, missing="zeros"))
    assert ds.recordings[0].bads == ["O2"]
    referenced = ds.map(S.Reference())[0]["signal"]
    assert_near(referenced[:-1], recording().drop_channels("O2").set_eeg_reference().get_data(), 1e-6)
    assert not referenced[-1].any()
    assert not ds.map(S.Pick("O2"))[0]["signal"].any()
    repaired = ds.map(S.SetChannels(montage="standard_1020"), S.Interpolate())
    assert_near(repaired[0]["signal"], recording(bads=["O2"]).interpolate_bads().get_data(), 1e-5)


@pytest.mark.parametrize("montage", ["colin27_1020", "biosemi64", "GSN-HydroCel-128"])
def test_interpolation_is_that_of_mne(montage):
    names = CAP if montage == "colin27_1020" else mne.channels.make_standard_montage(montage).ch_names
    made = recording([*names, "eye"], ["eeg"] * len(names) + ["eog"], [names[2], names[9], "eye"], montage)
    expected = made.copy().interpolate_bads().get_data()
    made._data[2] = np.nan
    ds = fb.from_mne(made).map(S.Interpolate())
    assert_near(ds[0]["signal"], expected, 1e-5)
    assert ds.recordings[0].bads == ["eye"]
    assert_windows_are_slices(ds, 130)


def test_too_few_channels_are_not_interpolated_from():
    with pytest.raises(ValueError, match="too few"):
        fb.from_mne(recording(CAP[:3], bads=["F7"])).map(S.Interpolate())


def test_bipolar_channels_follow_those_in_no_pair():
    made = raw(7, trigger=True)
    made.info["bads"] = ["O1"]
    ds = fb.from_mne(made).map(S.Bipolar([("Fp1", "C3"), ("C3", "O1"), ("Fp2", "C4")]))
    expected = quietly(mne.set_bipolar_reference, made, ["Fp1", "C3", "Fp2"], ["C3", "O1", "C4"])
    assert (ds.recordings[0].channels, ds.recordings[0].bads) == (expected.ch_names, ["C3-O1"])
    assert_near(ds[0]["signal"], expected.get_data(), 1e-6)
    assert ds.map(S.Pick(types=["stim", "eog"])).recordings[0].channels == ["STI 014"]


def test_a_window_with_nan_is_rejected():
    made = raw()
    made._data[1, 250] = np.nan
    assert 200 not in fb.from_mne(made).windows(2, reject=1).array("start")
