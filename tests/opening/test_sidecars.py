"""What the files that lie with recordings say: BIDS against MNE-BIDS, hypnograms, seizures and tables of subjects."""

import datetime
import json

import edfio
import forebay as fb
import mne_bids
import numpy as np
import pytest
from eeg import assert_as_mne, positions, quietly, raw, write_edf


def written(root, recording=None, subject="01", format="BrainVision", **entities):
    path = mne_bids.BIDSPath(subject=subject, root=root, datatype="eeg", **{"task": "go"} | entities)
    return quietly(
        mne_bids.write_raw_bids, raw() if recording is None else recording, path, format=format, allow_preload=True
    )


def table(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text.replace("|", "\t").replace(";", "\n") + "\n")
    return path


def sidecar(path, suffix):
    return path.copy().update(suffix=suffix, extension=".tsv").fpath


def notes(ds):
    return [[tuple(note) for note in own.annotations] for own in ds.recordings]


@pytest.mark.parametrize("format", ["BrainVision", "EDF", "EEGLAB"])
def test_a_tree_is_what_mne_bids_reads(tmp_path, format):
    recording = raw(7, annotations=[(1, 0.5, "left"), (4, 2, "BAD_move"), (8, 0, "right")])
    recording.set_channel_types({"O2": "eog", "Cz": "ecg"}).set_montage("colin27_1020").info["bads"] = ["C3"]
    expected = quietly(mne_bids.read_raw_bids, written(tmp_path, recording, format=format, session="a"))
    ds = fb.open(tmp_path)
    assert_as_mne(ds, expected)
    assert (ds.recordings[0].channel_types, ds.recordings[0].bads) == (expected.get_channel_types(), ["C3"])
    np.testing.assert_allclose(ds.recordings[0].positions, [own["loc"][:3] for own in expected.info["chs"]], atol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "onset|duration|trial_type|value;1|1|a|1;2|1|a|2;3|n/a|a|n/a;4|1|b|5;5|1|n/a|9",
        "onset|duration|trial_type|value;1|1|n/a|7;2|1|n/a|8",
        "onset|duration|value;1|1|x;2|1|n/a",
        "onset|duration|stim_type;1|1|x;nan|1|y",
        "onset|duration;-1|3;29|5",
        'onset|duration|trial_type;1|1|"come;2|1|back;3|1|soon"',
    ],
)
def test_events_are_those_of_mne_bids(tmp_path, text):
    path = written(tmp_path)
    table(sidecar(path, "events"), text)
    assert_as_mne(fb.open(tmp_path), quietly(mne_bids.read_raw_bids, path))


def test_public_events(tmp_path, samples):
    tables = sorted(samples.glob("signals/bids/**/*_events.tsv"))
    for number, events in enumerate(tables):
        write_edf(tmp_path / f"sub-{number}_eeg.edf", ["C3"], 4000, 1)
        (tmp_path / f"sub-{number}_events.tsv").symlink_to(events)
    for found, events in zip(notes(fb.open(tmp_path)), tables, strict=True):
        expected = quietly(mne_bids.events_file_to_annotation_kwargs, events)
        assert sorted(text for *_, text in found) == sorted(expected["description"])
        np.testing.assert_allclose([onset for onset, *_ in found], np.sort(expected["onset"]), atol=1e-6)


@pytest.mark.parametrize("onset", ["1,200.5", "1.200,5", "1 200,5", "1200,5"])
def test_seconds_as_a_spreadsheet_writes_them(tmp_path, onset):
    write_edf(tmp_path / "sub-1_eeg.edf", ["C3"], 1300, 1)
    table(tmp_path / "sub-1_events.tsv", f"onset|duration|trial_type;{onset}|0|go")
    assert notes(fb.open(tmp_path)) == [[(1200.5, 0, "go")]]


def test_the_nearest_table_that_fits_is_inherited(tmp_path):
    for name in ("1_task-go_run-1", "1_task-go_run-2", "2_task-go_run-01", "2_task-rest"):
        write_edf(tmp_path / f"set/sub-{name[0]}/eeg/sub-{name}_eeg.edf")
    for name in (
        "events",
        "set/task-go_events",
        "set/task-go_run-1_events",
        "set/sub-1/sub-1_run-2_events",
        "set/old_events",
    ):
        table(tmp_path / f"{name}.tsv", f"onset|trial_type;1|{name}")
    table(tmp_path / "set/channels.tsv", "name|type|status;Fp1|EEG|Bad;Fp2|veog|n/a;C3|AUDIO|good;X|ECG|bad")
    texts = [[text for *_, text in own] for own in notes(fb.open(tmp_path / "set"))]
    assert texts == [["set/task-go_run-1_events"], ["set/sub-1/sub-1_run-2_events"], ["set/task-go_run-1_events"], []]
    (alone,) = fb.open(tmp_path / "set/sub-2/eeg/sub-2_task-rest_eeg.edf").recordings
    assert (alone.channel_types, alone.bads) == (["eeg", "eog", "misc"], ["Fp1"])
    table(tmp_path / "set/sub-2_task-go_events.tsv", "onset;1")
    with pytest.raises(fb.FormatError, match=r"both .* speak for it"):
        fb.open(tmp_path / "set")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name|status;Fp1|noisy", 'line 2 is "noisy"'),
        ("name|status;E1|bad", "no such channel"),
        ("type;EEG", 'no column "name"'),
    ],
)
def test_a_table_of_channels_that_does_not_fit_is_refused(tmp_path, text, message):
    write_edf(tmp_path / "sub-1_eeg.edf")
    table(tmp_path / "sub-1_channels.tsv", text)
    with pytest.raises(fb.FormatError, match=f"channels.tsv.*{message}"):
        fb.open(tmp_path)


def test_a_cache_notices_that_a_channel_has_been_marked(tmp_path):
    write_edf(tmp_path / "data/sub-1_eeg.edf")
    found = []
    for status in ("good", "bad"):
        table(tmp_path / "data/sub-1_channels.tsv", f"name|status;Fp1|{status}")
        found.append(fb.open(tmp_path / "data").map(fb.signal.Reference()).cache(tmp_path / "cache")[0]["signal"])
    assert not np.array_equal(*found)


@pytest.mark.parametrize(
    ("system", "expected"), [("CTF", [-0.02, 0.08, 0.03]), ("CapTrak", [0.08, 0.02, 0.03]), ("Other", [np.nan] * 3)]
)
def test_electrodes_are_turned_into_the_frame_of_the_head(tmp_path, system, expected):
    write_edf(tmp_path / "sub-1_task-a_eeg.edf")
    table(tmp_path / "sub-1_electrodes.tsv", "name|x|y|z;Fp1|80|20|30;Fp2|n/a|n/a|n/a")
    (tmp_path / "sub-1_coordsystem.json").write_text(
        json.dumps({"EEGCoordinateSystem": system, "EEGCoordinateUnits": "mm"})
    )
    np.testing.assert_allclose(fb.open(tmp_path).recordings[0].positions[:2], [expected, [np.nan] * 3])


def test_formats_mix_and_strays_are_left_out_aloud(tmp_path):
    for subject, format in [("01", "EDF"), ("02", "EEGLAB"), ("03", "BrainVision")]:
        written(tmp_path, subject=subject, format=format)
    for name in (
        "test.edf",
        "sub-01/eeg/sub-01_task-go_eeg copy.edf",
        "old/sub-01_task-go_eeg.edf",
        "sourcedata/a.edf",
    ):
        write_edf(tmp_path / name)
    raw().save(tmp_path / "sourcedata/a_raw.fif")
    with pytest.warns(UserWarning, match="3 files are left out .not named and placed as BIDS asks"):
        assert positions(fb.open(tmp_path), "subject", "task") == [("01", "go"), ("02", "go"), ("03", "go")]


@pytest.mark.parametrize("given", [False, True])
def test_a_column_of_subjects_never_replaces_what_names_say(tmp_path, given):
    for session in ("post", "pre"):
        write_edf(tmp_path / f"data/sub-1_ses-{session}_eeg.edf")
    path = table(tmp_path / ("clinic.tsv" if given else "data/participants.tsv"), "participant_id|session;sub-1|am")
    ds = fb.open(tmp_path / "data", **{"labels": path} if given else {})
    assert positions(ds, "session", "participant_session") == [("post", "am"), ("pre", "am")]


@pytest.mark.parametrize(
    "ids", ["id sub-03 sub-01 sub-02", "code sub-03 sub-01 sub-02", "ID 3 1 2", "Subject 3.0 1.0 2.0"]
)
def test_a_table_of_subjects_is_matched_by_subject(tmp_path, ids):
    for number in (1, 2, 3):
        write_edf(tmp_path / f"data/sub-0{number}/eeg/sub-0{number}_eeg.edf")
    rows = zip(ids.split(), ["diagnosis", "c", "a", "b"], strict=True)
    path = table(tmp_path / "clinic.tsv", ";".join(map("|".join, rows)))
    assert fb.open(tmp_path / "data", labels=path).array("diagnosis").tolist() == ["a", "b", "c"]
    table(path, "subject|diagnosis;103|c;101|a;102|b")
    with pytest.raises(fb.FormatError, match="has subjects such as"):
        fb.open(tmp_path / "data", labels=path)


def started(day, *time):
    return {
        "recording": edfio.Recording(startdate=day and datetime.date(2020, 2, day)),
        "starttime": datetime.time(*time),
    }


def hypnogram(path, text="W", **start):
    edfio.Edf([], annotations=[edfio.EdfAnnotation(1, 2, text)], **start).write(path)


@pytest.mark.parametrize(
    ("day", "time", "onset"), [(28, (23, 59, 58), 1), (29, (0, 0, 1, 500_000), 4.5), (None, (0, 0, 2), 5)]
)
def test_a_hypnogram_is_timed_by_its_own_start(tmp_path, day, time, onset):
    write_edf(tmp_path / "SC4001E0-PSG.edf", annotations=[(9, 0, "own")], **started(28, 23, 59, 58))
    hypnogram(tmp_path / "SC4001EH-Hypnogram.edf", **started(day, *time))
    for source in (tmp_path, f"{tmp_path}/*PSG.edf", tmp_path / "SC4001E0-PSG.edf"):
        assert notes(fb.open(source)) == [[(onset, 2, "W"), (9, 0, "own")]]
    assert positions(fb.open(tmp_path), "subject", "session") == [("SC400", 1)]


def test_a_hypnogram_goes_to_no_other_night(tmp_path):
    for name in ("SN1", "SN10", "SN3"):
        write_edf(tmp_path / f"{name}.edf")
    for name in ("SN1", "SN2"):
        hypnogram(tmp_path / f"{name}_sleepscoring.edf", name)
    hypnogram(tmp_path / "SN3_sleepscoring.edf", **started(1, 8))
    with pytest.warns(UserWarning, match="2 files are left out"):
        assert notes(fb.open(tmp_path)) == [[(1, 2, "SN1")], [], []]


def test_a_csv_bi_gives_seizures(tmp_path):
    for number, rows in enumerate(["TERM,0.0000,2.5000,bckg,1.0000\nTERM,2.5000,6.0000,seiz,1.0000\n", ""]):
        path = write_edf(tmp_path / f"aaaaaaab_s001_t00{number}.edf").with_suffix(".csv_bi")
        path.write_text(
            "# version = csv_v1.0.0\n# duration = 10.00 secs\n#\nchannel,start_time,stop_time,label,confidence\n" + rows
        )
    assert notes(fb.open(tmp_path)) == [[(0, 2.5, "bckg"), (2.5, 3.5, "seiz")], []]
    path.write_text("channel,start_time,stop_time,label\nTERM,5,1,seiz")
    with pytest.raises(fb.FormatError, match=r"csv_bi.*line 2 ends before it starts"):
        notes(fb.open(tmp_path))


def test_chb_mit_gives_seizures_and_patients(tmp_path):
    for name in ("chb01_01", "chb02_16", "chb02_16+", "chb21_01"):
        write_edf(tmp_path / name[:5] / f"{name}.edf")
    summary = "File Name: chb02_16+.edf;File Start Time: 24:10:00;Number of Seizures in File: 2;"
    summary += "Seizure 1 Start Time:  1 seconds;Seizure 1 End Time: 2 seconds;Seizure 2 Start Time: 6 seconds"
    table(tmp_path / "chb02/chb02-summary.txt", summary + ";Seizure 2 End Time: 9 seconds")
    ds = fb.open(tmp_path)
    assert notes(ds) == [[], [(1, 1, "seiz"), (6, 3, "seiz")], [], []]
    assert ds.array("subject").tolist() == ["chb01", "chb02", "chb02", "chb01"]
    table(tmp_path / "chb02/chb02-summary.txt", summary)
    with pytest.raises(fb.FormatError, match=r"summary\.txt.*has 2 seizures, and times 1"):
        fb.open(tmp_path)
