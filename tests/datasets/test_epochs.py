"""Epochs, labelled windows and sequences of them, and which of these may be joined or parted."""

import pickle

import forebay as fb
import forebay.torch
import mne
import numpy as np
import pytest
from eeg import NAMES, assert_near, positions, quietly, raw, write_edf
from forebay import signal as S

CODES = {"go": 3, "stop": 8}


def opened(path, recording):
    recording.save(path / "a_raw.fif", fmt="double")
    return fb.open(path / "a_raw.fif")


def oddball(sfreq=100.0, more=()):
    onsets = np.arange(1.003, 18, 1.317)
    notes = [(onset, 0, "stop" if i % 3 else "go") for i, onset in enumerate(onsets)]
    made = raw(6, round(20 * sfreq), sfreq, trigger=True, annotations=[*notes, *more], first_samp=77)
    return made.set_channel_types({"O1": "eog", "O2": "misc"}, on_unit_change="ignore")


def by_mne(recording, **options):
    return mne.Epochs(recording, mne.events_from_annotations(recording, CODES)[0], preload=True, **options)


@pytest.mark.parametrize("sfreq", [100.0, 256.0, 600.615])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tmin": -0.31, "tmax": 0.777, "baseline": (-0.29, -0.07)},
        {"tmin": 0.1, "tmax": 0.4, "baseline": (None, None)},
        {"tmin": 0, "tmax": 0, "baseline": None},
    ],
)
def test_epochs_are_those_of_mne(tmp_path, sfreq, options):
    ds = opened(tmp_path, oddball(sfreq, [(5.1, 0.3, "BAD_blink")]))
    expected = by_mne(mne.io.read_raw(tmp_path / "a_raw.fif"), **options)
    epochs = pickle.loads(pickle.dumps(ds.epochs(CODES, **options)))
    assert epochs.array("label").tolist() == expected.events[:, 2].tolist()
    assert_near(epochs.array("signal"), expected.get_data())


def test_epochs_are_cut_from_the_filtered_recording_and_rejected_by_their_eeg(tmp_path):
    recording = oddball()
    recording._data[[0, 2, 4], [370, 630, 890]] = 1
    recording.info["bads"] = ["C3"]
    epochs = opened(tmp_path, recording).map(S.Filter(None, 30)).epochs(CODES, reject=1e-3)
    expected = by_mne(recording.filter(None, 30, picks=NAMES[:6]), reject={"eeg": 1e-3})
    assert len(epochs) == 12
    assert_near(epochs.array("signal"), expected.get_data())


def test_short_epochs_under_a_long_filter_are_the_same_in_any_order():
    runs = [
        raw(times=12000, seed=seed, annotations=[(own, 0, "go") for own in np.arange(1, 119, 0.77)]) for seed in (0, 1)
    ]
    recording = mne.concatenate_raws(runs)
    epochs = fb.from_mne(recording).map(S.Filter(0.1, 30)).epochs()
    expected = by_mne(recording.filter(0.1, 30)).get_data()
    assert_near(epochs.array("signal"), expected, 1e-5)
    assert_near(epochs.map(S.Pick(["O1", "Fp2"])).array("signal"), expected[:, [4, 1]], 1e-5)
    (batch,) = fb.DataLoader(epochs.with_index(), len(epochs), shuffle=True, num_workers=3)
    np.testing.assert_array_equal(batch["signal"], epochs.array("signal")[batch["index"]])


def test_epochs_that_do_not_fit_are_counted(tmp_path):
    ds = opened(tmp_path, oddball(more=[(0.1, 0, "go"), (19.9, 0, "go"), (1.003, 0, "go")]))
    with pytest.warns(UserWarning, match="2 in all.*reach over an end.*a_raw.fif"):
        epochs = ds.epochs()
    assert (len(epochs), epochs.classes) == (13, ["go", "stop"])


@pytest.mark.parametrize(
    ("events", "labels"), [(None, [4, 6, 6]), ({6: 1}, [1, 1]), ([6, 4], [1, 0, 0]), ({"left": 4}, [4]), (4, [0])]
)
def test_the_steps_up_of_a_trigger_channel_are_events(events, labels):
    recording = raw(trigger=True)
    recording._data[-1] = np.repeat([9, 0, 4, 6, 2, 0, 6, 0], [100, 300, 100, 100, 100, 900, 1, 1399])
    found = mne.find_events(recording, shortest_event=1)
    assert positions(fb.from_mne(recording).epochs(stim="STI 014"), "start", "label") == [
        (t - 20, c) for t, _, c in found
    ]
    assert fb.from_mne(recording).epochs(events, stim="sti 014").array("label").tolist() == labels


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tmin": 0}, "baseline=None"),
        ({"baseline": (-1, 0)}, "no stretch of the epoch"),
        ({"tmin": 1}, "must not come after"),
        ({"tmax": float("nan")}, "must not come after"),
        ({"stim": "C3"}, "no codes"),
        ({"stim": "Status"}, "no channel"),
    ],
)
def test_epochs_that_make_no_sense_are_refused(options, message):
    with pytest.raises(fb.ForebayError, match=message):
        fb.from_mne(oddball()).epochs(**options)


def test_a_text_stands_for_those_under_it_unless_it_occurs_itself():
    ds = fb.from_mne(raw(annotations=[(2, 1, "go/left"), (4, 1, "go/right"), (6, 1, "stop"), (8, 1, "stop/late")]))
    assert positions(ds.event_windows({"go/right": 2, "go": 0, "stop": 1}), "start", "label") == [
        (200, 0),
        (400, 2),
        (600, 1),
    ]


def test_default_labels_do_not_depend_on_the_order_of_the_files():
    both = [raw(annotations=[(1, 1, text)]) for text in ("right", "left")]
    assert [fb.from_mne(own).event_windows().classes for own in (both, both[::-1])] == [["left", "right"]] * 2


def test_nothing_crosses_the_join_of_two_runs():
    runs = [raw(times=500, annotations=[(4.8, 0.1, "go"), (2, 0.1, "go")]) for _ in range(2)]
    ds = fb.from_mne(mne.concatenate_raws(runs))
    assert positions(ds.windows(2)) == [(0, 200), (200, 400), (500, 700), (700, 900)]
    assert quietly(ds.epochs, skip_bad=False).array("start").tolist() == [180, 680]
    assert ds.windows(1).sequences(3)[0]["start"].tolist() == [0, 100, 200]
    assert ds.windows(1).sequences(3)[1]["start"].tolist() == [500, 600, 700]


def test_a_window_has_the_label_that_covers_half_of_it():
    rng = np.random.default_rng(0)
    notes = [(rng.integers(290) / 10, rng.integers(15) / 10, rng.choice(["a", "b", "c"])) for _ in range(30)]
    covered = {text: np.zeros(3200, bool) for text in "abc"}
    for onset, duration, text in notes:
        covered[text][round(onset * 100) : round((onset + duration) * 100)] = True
    windows = fb.from_mne(raw(annotations=notes)).windows(1, 0.3, label_from=["b", "a"])
    shares = np.array([[49.9, *(covered[text][a:b].sum() for text in "ba")] for a, b in positions(windows)])
    assert windows.array("label").tolist() == shares.argmax(1).tolist()
    assert (len(windows), windows.classes, len(set(shares.argmax(1)))) == (97, ["background", "b", "a"], 3)


def test_a_text_that_labels_no_window_is_reported():
    with pytest.warns(UserWarning, match='No recording has the events "seizure".*"seiz"'):
        fb.from_mne(raw(annotations=[(1, 5, "seiz")])).windows(2, label_from={"seizure": 1})


def night(stages, **options):
    return raw(times=200 * len(stages), annotations=[(2 * i, 2, own) for i, own in enumerate(stages)], **options)


def test_sequences_stack_windows_and_keep_the_fields_of_their_recording():
    windows = fb.from_mne([night("WNNRW"), night("RRN", seed=1)], subject=["a", "b"]).event_windows(["W", "N", "R"])
    sequences = pickle.loads(pickle.dumps(windows.sequences(3, 2)))
    (batch,) = fb.DataLoader(sequences, 8)
    assert (batch["label"].tolist(), list(batch["subject"])) == ([[0, 1, 1], [1, 2, 0], [2, 2, 1]], ["a", "a", "b"])
    assert (batch["recording"].tolist(), sequences.schema["signal"].shape) == ([0, 0, 1], (3, 5, 200))
    np.testing.assert_array_equal(batch["signal"], windows.array("signal")[[[0, 1, 2], [2, 3, 4], [5, 6, 7]]])
    np.testing.assert_array_equal(sequences.tuples("signal", "label")[1][0], batch["signal"][1])


def test_no_sequence_reaches_over_a_window_that_is_left_out():
    recording = night("WW?WWWNWWW")
    recording._data[0, 1210] = 1
    ds = fb.from_mne(recording)
    for windows, firsts in [
        (ds.event_windows(["W", "N"]), [0, 3, 4, 5, 6, 7, 8]),
        (ds.event_windows(["W", "N"], reject=0.1), [0, 3, 4, 7, 8]),
        (ds.event_windows().where(label="W"), [0, 3, 4, 7, 8]),
        (ds.windows(2, reject=0.1)[1:], [1, 2, 3, 4, 7, 8]),
        (ds.windows(4, 2, reject=0.1), [0, 1, 2, 3, 7]),
    ]:
        assert (windows.sequences(2, 1).array("start")[:, 0] // 200).tolist() == firsts
    with pytest.raises(ValueError, match="at most 1 windows follow"):
        ds.windows(2)[::2].sequences(2)
    with pytest.raises(ValueError, match="sequences are of windows"):
        ds.sequences(2)


def test_each_window_of_a_sequence_has_draws_of_its_own():
    windows = fb.from_mne(raw()).windows(2).map(lambda signal, rng: signal * 0 + np.float32(rng.random()), on="signal")
    first, again = (fb.DataLoader(windows.sequences(3), 5, seed=1, num_workers=n).peek()["signal"] for n in (0, 2))
    assert len(np.unique(first)) == 15
    np.testing.assert_array_equal(first, again)


def test_joined_windows_count_their_recordings_on(tmp_path):
    first, second = (
        fb.open([write_edf(tmp_path / f"{name}.edf") for name in names]).windows(5) for names in ("ab", "c")
    )
    joined = fb.concat([first, second.map(S.Scale(2)), first[:1]])
    assert joined.array("recording").tolist() == [0, 0, 1, 1, 2, 2, 0]
    assert [own.path[-5] for own in joined.recordings] == ["a", "b", "c"]
    assert fb.concat([second, joined]).array("recording").tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 1]
    assert joined.sequences(2).array("recording").tolist() == [0, 1, 2]


def saved_epochs(codes, order=slice(None), tmin=0.0):
    events = np.array([[100 * i, 0, code] for i, code in enumerate(codes.values())])
    data = np.arange(3.0)[order, None] * np.ones((len(codes), 3, 20))
    return mne.EpochsArray(data, mne.create_info(NAMES[:3][order], 100, "eeg"), events, tmin, codes)


@pytest.fixture(params=["files", "memory"])
def together(request, tmp_path):
    def from_files(all_epochs):
        for number, epochs in enumerate(all_epochs):
            epochs.save(tmp_path / f"{number}-epo.fif", overwrite=True)
        return fb.open([tmp_path / f"{number}-epo.fif" for number in range(len(all_epochs))])

    return from_files if request.param == "files" else fb.from_mne


def test_saved_epochs_are_aligned_by_their_names(together):
    with pytest.warns(UserWarning, match="different codes"):
        ds = together([saved_epochs({"b": 1, "a": 2}), saved_epochs({"a": 1, "c": 2}, slice(None, None, -1))])
    assert (ds.array("label").tolist(), ds.classes) == ([1, 0, 0, 2], ["a", "b", "c"])
    assert ds.array("signal")[..., 0].tolist() == [[0, 1, 2]] * 4
    assert together([saved_epochs({"b": 7}), saved_epochs({"a": 5, "b": 7})]).array("label").tolist() == [7, 5, 7]
    with pytest.raises(fb.ShapeError, match="start at"):
        together([saved_epochs({"a": 1}), saved_epochs({"a": 1}, tmin=-0.1)])


def test_saved_epochs_that_were_opened_apart_are_not_joined_as_they_lie():
    first = fb.from_mne(saved_epochs({"a": 1, "b": 2}))
    with pytest.raises(fb.ShapeError, match="other codes"):
        fb.concat([first, fb.from_mne(saved_epochs({"a": 2, "b": 1}))])
    joined = fb.concat([first, fb.from_mne(saved_epochs({"a": 1}, slice(None, None, -1)))])
    for collate in ({}, {"signal": "pad"}):
        with pytest.raises(fb.ShapeError, match="another order"):
            fb.DataLoader(joined, 3, collate=collate)
    assert len(fb.DataLoader(joined, 3, collate={"signal": "list"}).peek()["signal"]) == 3


def study():
    return fb.from_mne(
        [raw(seed=seed, times=1000) for seed in range(8)], subject=list("aabbccdd"), ill=[0, 0, 1, 1] * 2
    )


@pytest.mark.parametrize("stratify", [None, "ill"])
@pytest.mark.parametrize(
    "made",
    [
        lambda ds, _: ds,
        lambda ds, _: ds.windows(2),
        lambda ds, _: ds.windows(2).sequences(2),
        lambda ds, _: fb.concat([ds[::2].windows(2), ds[1::2].windows(2)]),
        lambda ds, folder: fb.convert(ds.windows(2), folder / "windows.h5") or fb.open(folder / "windows.h5"),
    ],
    ids=["recordings", "windows", "sequences", "joined", "converted"],
)
def test_a_split_keeps_each_subject_in_one_part(tmp_path, made, stratify):
    ds = made(study(), tmp_path).with_index()
    subjects = ds.array("subject")
    for seed in range(4):
        for whole in (ds, ds.select("index", "ill")):
            parts = [part.array("index") for part in whole.split([0.5, 0.5], stratify=stratify, seed=seed)]
            assert sorted(len(set(subjects[part])) for part in parts) == [2, 2]
            assert (
                parts[0].tolist()
                == ds.split([0.5, 0.5], by="subject", stratify=stratify, seed=seed)[0].array("index").tolist()
            )


def test_without_subjects_a_split_keeps_recordings_whole_unless_told_otherwise():
    windows = fb.from_mne([raw(seed=seed) for seed in range(4)]).windows(2)
    assert [len(set(part.array("recording"))) for part in windows.split([0.75, 0.25])] == [3, 1]
    loose = pickle.loads(pickle.dumps(windows.split([50, 10], by=False)))
    assert (
        loose[1].with_index().array("start").tolist()
        == fb.from_arrays(start=windows.array("start")).split([50, 10])[1].array("start").tolist()
    )
    for ds, shares in [(windows, [50, 10]), (windows.where(recording=0), [0.5, 0.5])]:
        with pytest.raises(ValueError, match="by=False"):
            ds.split(shares)


def test_braindecode_takes_windows_as_its_own():
    import torch
    from braindecode import EEGClassifier
    from braindecode.datasets import BaseConcatDataset, RawDataset
    from braindecode.preprocessing import create_windows_from_events

    recording = raw(times=6000, annotations=[(3 * i, 2.5, "ab"[i % 2]) for i in range(20)])
    recording._data += np.repeat(np.arange(20) % 2, 300) * 1e-4 * np.sin(np.arange(6000))
    windows = fb.from_mne(recording).event_windows(size=1.5, stride=0.8)
    theirs = create_windows_from_events(
        BaseConcatDataset([RawDataset(recording, {"subject": 1})]), 0, 0, 150, 80, on_last_window="overlap"
    )
    ours = forebay.torch.braindecode(windows)
    assert [own[1:] for own in ours] == [own[1:] for own in theirs]
    np.testing.assert_array_equal(ours[-1][0], theirs[-1][0])
    assert ours.get_metadata().equals(theirs.get_metadata()[ours.get_metadata().columns])

    torch.manual_seed(0)
    scaled = forebay.torch.braindecode(windows.map(S.Standardize()))
    net = EEGClassifier(
        "ShallowFBCSPNet",
        module__n_outputs=2,
        optimizer=torch.optim.Adam,
        lr=1e-3,
        batch_size=8,
        max_epochs=6,
        verbose=0,
    )
    assert (net.fit(scaled, y=scaled.y).predict(scaled) == scaled.y).mean() > 0.9
    with pytest.raises(ValueError, match="must be a number"):
        forebay.torch.braindecode(study().windows(2), "subject")
