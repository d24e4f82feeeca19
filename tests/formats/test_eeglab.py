"""EEGLAB's datasets, as eeglabio and SciPy write them and as MNE reads them."""

import eeglabio.raw
import forebay as fb
import h5py
import mne
import numpy as np
import pytest
import scipy.io
from eeg import NAMES, assert_as_mne, assert_near, noise, positions, quietly, raw

NOTES = [(1.5, 0.25, "left"), (4, 0, "größer"), (9.07, 2, "right")]


def exported(path, **options):
    raw(annotations=NOTES, **options).set_montage("colin27_1020").export(path, overwrite=True)
    return {name: own for name, own in scipy.io.loadmat(path).items() if not name.startswith("__")}


def assert_same(path, **options):
    expected, ds = quietly(mne.io.read_raw_eeglab, path, preload=True), fb.open(path, **options)
    assert_as_mne(ds, expected)
    np.testing.assert_allclose(ds.recordings[0].positions, [own["loc"][:3] for own in expected.info["chs"]], atol=1e-8)


@pytest.mark.parametrize("mode", ["lazy", "mmap", "eager"])
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("data", ["float32", "float64", "a.fdt"])
def test_every_way_to_save_a_set(tmp_path, data, nested, compressed, mode):
    fields = exported(tmp_path / "a.set")
    if data == "a.fdt":
        fields["data"].T.astype("<f4").tofile(tmp_path / data)
    fields["data"] = data if data == "a.fdt" else fields["data"].astype(data)
    scipy.io.savemat(tmp_path / "a.set", {"EEG": fields} if nested else fields, do_compression=compressed)
    assert_same(tmp_path / "a.set", mode=mode)
    assert len(fb.open(tmp_path)) == len(fb.open(sorted(tmp_path.iterdir()))) == 1


@pytest.mark.parametrize("channels", [1, 5])
@pytest.mark.parametrize("chunked", [False, True])
def test_version_7_3(tmp_path, chunked, channels):
    notes = [["left", "right"], np.array([1.5, 4]), np.array([0.25, 0])]
    places = np.random.default_rng(0).uniform(0.03, 0.07, (channels, 3))
    arguments = noise(channels, 700) * 1e-6, 100.0, NAMES[:channels], places, notes
    eeglabio.raw.export_set(str(tmp_path / "new.set"), *arguments, fmt="v7.3")
    eeglabio.raw.export_set(str(tmp_path / "old.set"), *arguments)
    with h5py.File(tmp_path / "new.set", "r+") as file:
        values, attributes = file["data"][()], dict(file["data"].attrs)
        del file["data"]
        file.create_dataset("data", data=values, compression="gzip" if chunked else None).attrs.update(attributes)
    new, old = (fb.open(tmp_path / name) for name in ("new.set", "old.set"))
    assert_as_mne(new, mne.io.read_raw_eeglab(tmp_path / "old.set", preload=True))
    np.testing.assert_array_equal(new.recordings[0].positions, old.recordings[0].positions)


def test_a_boundary_is_a_gap_and_numbers_are_texts(tmp_path):
    events = np.rec.fromrecords(
        [("boundary", 450.5, 900.0), (7.0, 601.0, np.nan)],
        dtype=[(own, "O") for own in ("type", "latency", "duration")],
    )
    scipy.io.savemat(tmp_path / "a.set", exported(tmp_path / "a.set", times=1000) | {"event": events})
    ds = fb.open(tmp_path / "a.set")
    assert positions(ds.windows(2)) == [(0, 200), (200, 400), (450, 650), (650, 850)]
    assert ds.recordings[0].annotations[1] == (6, 0, "7")


def test_epochs_have_the_name_of_the_event_that_they_are_locked_to(tmp_path):
    recording = raw(annotations=[(2, 0, "stop"), (5, 0, "go"), (9, 0, "stop")])
    epochs = mne.Epochs(recording, *mne.events_from_annotations(recording), preload=True)
    epochs.set_annotations(None).export(tmp_path / "a.set")
    ds = fb.open(tmp_path / "a.set")
    assert (positions(ds, "label", "event"), ds.classes) == ([(1, "stop"), (0, "go"), (1, "stop")], ["go", "stop"])
    assert_near(ds.array("signal"), epochs.get_data())


def test_an_fdt_may_be_renamed_with_its_set_but_not_missing_or_cut(tmp_path):
    fields = exported(tmp_path / "a.set")
    scipy.io.savemat(tmp_path / "a.set", fields | {"data": "former.fdt"})
    with pytest.raises(fb.FormatError, match=r'a\.set.*"former\.fdt", which is missing'):
        fb.open(tmp_path / "a.set")
    fields["data"].T.astype("<f4").tofile(tmp_path / "a.fdt")
    assert_same(tmp_path / "a.set")
    with pytest.raises(fb.FormatError, match=r"Open its header, .*a\.set"):
        fb.open(tmp_path / "a.fdt")
    (tmp_path / "a.fdt").write_bytes(bytes(400))
    with pytest.raises(fb.FormatError, match=r"400 bytes of .*a\.fdt"):
        fb.open(tmp_path / "a.set")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"srate": 0}, 'no positive "srate"'),
        ({"pnts": 7}, "have the shape"),
        ({"ALLEEG": [[1, 2]]}, "several datasets"),
    ],
)
def test_what_is_no_dataset_is_refused(tmp_path, changes, message):
    scipy.io.savemat(tmp_path / "a.set", exported(tmp_path / "a.set") | changes)
    with pytest.raises(fb.FormatError, match=message):
        fb.open(tmp_path / "a.set")


def test_files_that_eeglab_wrote(samples):
    folder = samples / "signals/eeglab"
    assert_same(folder / "test_raw_2021.set")
    for path in folder.glob("*epoched*.set"):
        expected, ds = quietly(mne.io.read_epochs_eeglab, path), fb.open(path)
        assert ds.recordings[0].channels == expected.ch_names
        assert_near(ds.array("signal"), expected.get_data())
        names = {code: name.split("/") for name, code in expected.event_id.items()}
        assert all(
            set(own.split("/")) <= set(names[code])
            for own, code in zip(ds.array("event"), expected.events[:, 2], strict=True)
        )
