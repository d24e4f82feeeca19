import datetime
import json
import shutil

import edfio
import forebay as fb
import numpy as np
import pytest
from braindecode.datasets import TUHAbnormal
from eeg import built_edf, channel, positions, quietly, ramp, raw, write_edf
from helpers import everything, numbered, pack

ABNORMAL = [
    ("train/normal", "aaaaazza_s001_t000", 2014, "F", 34),
    ("train/abnormal", "aaaaazzb_s002_t000", 2011, "M", 61),
    ("eval/normal", "aaaaazzc_s001_t000", 2015, "M", 27),
    ("eval/abnormal", "aaaaazzd_s003_t001", 2012, "F", 72),
    ("eval/abnormal", "aaaaazzd_s003_t000", 2012, "F", 72),
]
TUH_FIELDS = ["pathological", "train", "age", "gender", "subject", "session", "segment", "year", "month", "day"]


def names(ds):
    return [recording.path.rsplit("/", 1)[1] for recording in ds.recordings]


def tree(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def abnormal(root):
    for seed, (folder, name, year, sex, age) in enumerate(ABNORMAL):
        patient = edfio.Patient(code=name[:8], sex=sex, additional=[f"Age:{age}"])
        recording = edfio.Recording(startdate=datetime.date(year, 2, 3))
        path = root / "v3.0.1/edf" / folder / "01_tcp_ar" / f"{name}.edf"
        write_edf(path, ["EEG FP1-REF", "EEG C3-REF"], seed=seed, patient=patient, recording=recording)
    return root / "v3.0.1"


def test_tuh_abnormal_is_described_and_ordered_as_by_braindecode_and_nothing_is_written(tmp_path):
    folder = abnormal(tmp_path / "a")
    before = tree(tmp_path)
    ds = fb.open(folder)
    ours = positions(ds, *TUH_FIELDS)
    assert len(ds.windows(2).array("signal")) == 25
    assert tree(tmp_path) == before
    assert list(ds.schema) == ["signal", *TUH_FIELDS]
    assert [name[5:8] for name in names(ds)] == ["zzb", "zzd", "zzd", "zza", "zzc"]
    theirs = quietly(TUHAbnormal, str(shutil.copytree(tmp_path / "a", tmp_path / "b")), on_missing_files="warn")
    assert ours == list(theirs.description[TUH_FIELDS].itertuples(index=False, name=None))


def test_folders_around_the_corpus_say_nothing_and_a_part_of_it_is_described_too(tmp_path):
    folder = abnormal(tmp_path / "train/abnormal")
    assert positions(fb.open(folder), "pathological", "train") == [(1, 1), (1, 0), (1, 0), (0, 1), (0, 0)]
    assert positions(fb.open(folder / "edf/eval/normal"), "pathological", "train", "age") == [(0, 0, 27)]
    assert fb.open(next(folder.rglob("*zzb*")))[0]["pathological"]
    assert list(fb.open(folder, format="edf", classes=False).schema) == ["signal"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("01_tcp_ar/099/00009932/s004_2014_09_30/00009932_s004_t013.edf", (9932, 4, 13, 2014, 9, 30)),
        ("003/aaaaaalr/s001_2003_01_31/02_tcp_le/aaaaaalr_s001_t000.edf", ("aaaaaalr", 1, 0, 2003, 1, 31)),
        ("003/aaaaaalr/s002_2003/02_tcp_le/aaaaaalr_s002_t001.edf", ("aaaaaalr", 2, 1, 2003, 1, 1)),
    ],
)
def test_the_other_tuh_layouts(tmp_path, name, expected):
    built_edf(tmp_path / "edf" / name, [channel("C3", ramp(2))], patient="aaaaaalr X 01-JAN-0000 aaaaaalr")
    ds = fb.open(tmp_path, format="tuh")
    assert positions(ds, *TUH_FIELDS[2:]) == [(-1, "X", *expected)]
    assert "pathological" not in ds.schema


def test_where_and_split_work_on_recordings_and_on_windows(tmp_path):
    ds = fb.open(abnormal(tmp_path))
    windows = ds.windows(2)
    assert names(ds.where(train=False, gender="F")) == ["aaaaazzd_s003_t000.edf", "aaaaazzd_s003_t001.edf"]
    chosen = windows.where(pathological=True, train=False).select("signal", "start")
    assert everything(chosen) == everything(ds[1:3].windows(2).select("signal", "start"))
    for whole in (ds, windows):
        parts = whole.split([0.5, 0.5], by="subject", seed=3)
        first, second = (set(part.array("subject")) for part in parts)
        assert (sum(map(len, parts)), first & second, len(first | second)) == (len(whole), set(), 4)


def bids(root):
    for name in ["sub-10_ses-a_task-rest_run-01", "sub-02_ses-a_task-rest_run-01", "sub-02_ses-b_task-move"]:
        path = write_edf(root / name[:6] / name[7:12] / "eeg" / f"{name}_eeg.edf", annotations=[(1, 1, "own")])
        path.with_suffix(".json").write_text("{}")
    write_edf(root / "derivatives/clean/sub-02/sub-02_task-rest_eeg.edf")
    numbered(root / "stimuli", [f"{i}.png" for i in range(9)])
    (root / "dataset_description.json").write_text("{}")
    (root / "participants.tsv").write_text(
        "participant_id\tage\tgroup\nsub-10\t31\tn/a\nsub-02\tn/a\tcontrol\nsub-3\t1\tx\n"
    )
    return root


def test_bids_names_and_participants_become_fields(tmp_path):
    ds = fb.open(bids(tmp_path))
    assert positions(ds, "subject", "session", "task", "run", "group") == [
        ("02", "a", "rest", "01", "control"),
        ("02", "b", "move", None, "control"),
        ("10", "a", "rest", "01", None),
    ]
    np.testing.assert_array_equal(fb.DataLoader(ds.windows(10), 3).peek()["age"], [np.nan, np.nan, 31])
    for part in (tmp_path / "sub-10", next(tmp_path.glob("sub-10/**/*.edf"))):
        assert positions(fb.open(part), "subject", "age") == [("10", 31)]
    assert "age" not in fb.open(tmp_path, labels=False).schema
    assert len(fb.open(tmp_path / "derivatives")) == 1


def test_bids_events_take_the_place_of_a_files_own(tmp_path):
    events = bids(tmp_path) / "sub-02/ses-b/eeg/sub-02_ses-b_task-move_events.tsv"
    events.write_text("onset\tduration\ttrial_type\tvalue\n4.5\tn/a\tn/a\t7\n2\t1.5\tleft hand\t1\n")
    assert [own.annotations for own in fb.open(tmp_path).recordings[:2]] == [
        [(1, 1, "own")],
        [(2, 1.5, "left hand")],
    ]
    events.write_text("onset\tduration\nsoon\t1\n")
    with pytest.raises(fb.FormatError, match=r'events\.tsv: "soon" on line 2'):
        fb.open(tmp_path).event_windows()


def test_a_subject_without_a_row_warns_and_one_with_two_is_refused(tmp_path):
    (bids(tmp_path) / "participants.tsv").write_text("participant_id\tgroup\nsub-02\tcontrol\n")
    with pytest.warns(UserWarning, match="no row for the subject of 1 recordings: sub-10"):
        assert fb.open(tmp_path).array("group").tolist() == ["control", "control", None]
    (tmp_path / "participants.tsv").write_text("participant_id\tgroup\nsub-02\tcontrol\nsub-02\tpatient\n")
    with pytest.raises(fb.FormatError, match=r"participants\.tsv: lines 2 and 3 disagree"):
        fb.open(tmp_path)


def several(folder, names):
    for seed, name in enumerate(names):
        write_edf(folder / name, seed=seed)
    return folder


def test_a_folder_is_in_natural_order_and_a_list_in_its_own(tmp_path):
    several(tmp_path, ["r10.edf", "r2.EDF", "r1.bdf"])
    (tmp_path / "notes.txt").write_text("hello")
    assert names(fb.open(tmp_path)) == ["r1.bdf", "r2.EDF", "r10.edf"]
    raw().save(tmp_path / "a_raw.fif")
    assert names(fb.open([tmp_path / "r10.edf", tmp_path / "a_raw.fif"])) == ["r10.edf", "a_raw.fif"]
    with pytest.raises(fb.FormatError, match=r'(?s)format="edf".*format="fif"'):
        fb.open(tmp_path)
    assert names(fb.open(tmp_path, format="fif")) == ["a_raw.fif"]


def test_class_folders_label_recordings_and_their_windows(tmp_path):
    windows = fb.open(several(tmp_path, ["patient/a.edf", "control/a.edf", "control/b.edf"])).windows(5)
    assert (windows.classes, windows.array("label").tolist()) == (["control", "patient"], [0, 0, 0, 0, 1, 1])


def test_a_table_of_files_describes_recordings(tmp_path):
    several(tmp_path / "data", ["a1.edf", "a2.edf", "b1.edf"])
    (tmp_path / "table.csv").write_text("file,subject,label,start\nb1.edf,b,ill,9\na1,a,well,8\na2.edf,a,well,7\n")
    windows = fb.open(tmp_path / "data", labels=tmp_path / "table.csv").windows(10)
    assert positions(windows, "subject", "label", "start", "recording_start") == [
        ("a", 1, 0, 8),
        ("a", 1, 0, 7),
        ("b", 0, 0, 9),
    ]


@pytest.mark.parametrize(
    ("files", "sessions"),
    [
        (["S1_rest.edf", "S1_task.edf", "S10_rest.edf"], ["rest", "task", "rest"]),
        (["S1/x.edf", "S1/y.edf", "S10/x.edf"], None),
    ],
)
@pytest.mark.parametrize("table", ["participants.tsv", "people.json"])
def test_a_table_of_subjects_describes_all_their_recordings(tmp_path, files, sessions, table):
    several(tmp_path, files)
    rows = [{"subject": "S10", "age": 5, "site": "north"}, {"subject": "S1", "age": 6, "site": "south"}]
    lines = ["subject\tage\tsite", *("\t".join(map(str, row.values())) for row in rows)]
    (tmp_path / table).write_text(json.dumps(rows) if table.endswith("json") else "\n".join(lines))
    ds = fb.open(tmp_path, labels=tmp_path / table if table.endswith("json") else None)
    assert positions(ds, "subject", "age") == [("S1", 6), ("S1", 6), ("S10", 5)]
    assert list(ds.schema) == ["signal", "subject", *["session"] * bool(sessions), "age", "site"]
    assert sessions is None or ds.array("session").tolist() == sessions


def test_a_table_of_subjects_labels_a_bids_dataset_and_must_be_complete(tmp_path):
    bids(tmp_path / "data")
    (tmp_path / "table.csv").write_text("subject,label\n10,ill\n2,well\n")
    ds = fb.open(tmp_path / "data", labels=tmp_path / "table.csv")
    assert (ds.classes, positions(ds, "subject", "label")) == (["ill", "well"], [("02", 1), ("02", 1), ("10", 0)])
    (tmp_path / "table.csv").write_text("subject,label\n10,ill\n")
    with pytest.raises(fb.FormatError, match="no row for the subject of 2 recordings"):
        fb.open(tmp_path / "data", labels=tmp_path / "table.csv")


def test_all_bad_files_are_named_and_a_warning_comes_once(tmp_path):
    for number in range(20):
        built_edf(tmp_path / f"{number}.edf", [channel("C3", ramp(2), "?")])
    with pytest.warns(UserWarning, match="0.edf and 19 more files: some channels") as caught:
        fb.open(tmp_path)
    assert len(caught) == 1
    for number in (3, 11):
        (tmp_path / f"{number}.edf").write_bytes(b"nonsense" * 100)
    with pytest.raises(fb.FormatError, match=r"/3\.edf: the header field.*/11\.edf"):
        fb.open(tmp_path)


def test_images_and_archives_with_recordings_among_them_open_as_images_and_bytes(tmp_path):
    path = write_edf(numbered(tmp_path / "images", ["a.png", "b.png"]) / "c.edf")
    with pytest.raises(fb.FormatError, match='format="edf"'):
        fb.open(tmp_path / "images")
    assert list(fb.open(tmp_path / "images", format="folder").schema) == ["image"]
    archive = pack(tmp_path / "a.tar", {"0.edf": path.read_bytes(), "1.edf": path.read_bytes()})
    assert fb.open(archive)[1] == {"edf": path.read_bytes()}


@pytest.mark.parametrize("option", [{"dtype": "float16"}, {"rows": True}, {"root": "x"}, {"color": "gray"}])
def test_options_for_other_formats_are_refused(tmp_path, option):
    with pytest.raises(ValueError, match=f"Leave.* out|{next(iter(option))}="):
        fb.open(write_edf(tmp_path / "a.edf"), **option)


def test_fields_rename_the_signal(tmp_path):
    windows = fb.open(abnormal(tmp_path), fields={"x": "signal", "y": "age"}).map(fb.signal.Scale(2)).windows(4)
    assert list(windows.schema) == ["x", "recording", "start", "stop", "y"]
