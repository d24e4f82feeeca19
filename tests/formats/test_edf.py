import datetime

import edfio
import forebay as fb
import numpy as np
import pytest
from eeg import (
    assert_as_mne,
    assert_near,
    built_edf,
    channel,
    gapped_edf,
    positions,
    quietly,
    ramp,
    read_raw,
    tals,
    write_edf,
)
from forebay import signal as S
from helpers import cut

NOTES = [(0.5, 1.25, "left"), (3.0, None, "好"), (3.0, 2.0, "right"), (9.5, 4.0, "past the end")]


@pytest.mark.parametrize("name", ["a.edf", "a.bdf"])
@pytest.mark.parametrize("options", [{}, {"annotations": NOTES}, {"data_record_duration": 0.25}])
def test_values_and_annotations_are_those_of_mne(tmp_path, mode, name, options):
    path = write_edf(tmp_path / name, **options)
    assert_as_mne(fb.open(path, mode=mode), read_raw(path))


def test_values_are_mnes_to_the_bit(tmp_path):
    path = write_edf(tmp_path / "a.edf")
    np.testing.assert_array_equal(fb.open(path)[0]["signal"], read_raw(path).get_data().astype(np.float32))


def test_content_decides_and_the_path_is_kept(tmp_path):
    path = write_edf(tmp_path / "a.bdf")
    expected, renamed = read_raw(path), path.rename(tmp_path / "a.rec")
    for source in (renamed, tmp_path):
        assert_as_mne(fb.open(source), expected)
        assert fb.open(source).recordings[0].path == str(renamed)


@pytest.mark.parametrize("rates", [[200, 25, 200], [25, 200, 33], [101, 50, 1]])
def test_a_lazy_window_of_mixed_rates_is_the_slice_of_the_loaded_recording(tmp_path, mode, rates):
    path = write_edf(tmp_path / "a.edf", rates=rates)
    assert_as_mne(fb.open(path, mode=mode), read_raw(path))


@pytest.mark.parametrize("samples", [100, 25, 30])
def test_a_trigger_channel_holds_its_codes(tmp_path, samples):
    codes = channel("Status", ramp(4, samples) % 7 - 1, "mV", (-32768, 32767))
    path = built_edf(tmp_path / "a.edf", [channel("C3", ramp(4)), codes])
    assert_as_mne(fb.open(path), read_raw(path))


def test_a_faster_trigger_channel_does_not_stretch_the_recording(tmp_path):
    codes = channel("Status", ramp(4, 200) % 7, "", (-32768, 32767))
    ds = fb.open(built_edf(tmp_path / "a.edf", [channel("C3", ramp(4)), codes]))
    assert (ds.recordings[0].sfreq, ds[0]["signal"][1].tolist()) == (100, (np.arange(0, 800, 2) % 7).tolist())


def test_onsets_count_from_the_first_record(tmp_path):
    path = write_edf(tmp_path / "a.edf", annotations=NOTES, starttime=datetime.time(1, 2, 3, 250_000))
    assert_as_mne(fb.open(path), read_raw(path))


def test_several_texts_in_one_list_and_texts_about_channels(tmp_path):
    lists = [b"+0\x14\x14\0+0.5\x14a\x14b\x14\0", b"+1\x14\x14\0+1\x14x@@C3\x14\0+1\x14x@@C4\x14\0+1\x14y@@Z\x14\0"]
    path = built_edf(tmp_path / "a.edf", [channel("C3", ramp(2)), channel("C4", ramp(2)), tals(lists)])
    assert_as_mne(fb.open(path), read_raw(path))


def test_a_stamp_without_its_final_zero_does_not_swallow_the_next_onset(tmp_path):
    lists = [b"+0.000\x14\x14", b"+1.000\x14\x14+1.140\x14A1+A2 OFF\x14"]
    path = built_edf(tmp_path / "a.edf", [channel("C3", ramp(2)), tals(lists)], reserved="EDF+D")
    assert fb.open(path).recordings[0].annotations == [(1.14, 0, "A1+A2 OFF")]


@pytest.mark.parametrize("reserved", ["EDF+D", "EDF+C"])
def test_a_gap_is_reported_and_no_window_crosses_it(tmp_path, mode, reserved):
    ds = fb.open(gapped_edf(tmp_path / "gap.edf", reserved), mode=mode)
    assert ds.recordings[0].segments == [(0, 300, 0), (300, 600, 10)]
    assert ds.recordings[0].annotations == [(1, 0.5, "before"), (4, 0.5, "after")]
    assert positions(ds.windows(2)) == [(0, 200), (300, 500)]
    assert positions(ds.windows(2, last="overlap")) == [(0, 200), (100, 300), (300, 500), (400, 600)]
    assert positions(ds.event_windows()) == [(100, 150), (400, 450)]
    assert positions(ds.event_windows(size=1, start_offset=-1, stop_offset=1.5))[:4] == [
        (0, 100),
        (100, 200),
        (200, 300),
        (300, 400),
    ]
    with pytest.warns(UserWarning, match="a gap cuts them"):
        assert positions(ds.event_windows(["after"], start_offset=-2)) == []


def test_annotations_in_latin_1_are_read_with_a_warning(tmp_path):
    texts = ["yeux fermés", "Augen geöffnet"]
    lists = [b"+0\x14\x14\0", *(f"+{i}\x14\x14\0+{i}\x14{t}\x14\0".encode("latin-1") for i, t in enumerate(texts, 1))]
    path = built_edf(tmp_path / "a.edf", [channel("C3", ramp(3)), tals(lists)])
    with pytest.warns(UserWarning, match="a.edf.*Latin-1"):
        ds = fb.open(path)
    with pytest.warns(UserWarning, match="a.edf.*Latin-1"):
        assert ds.recordings[0].annotations == [(1, 0, texts[0]), (2, 0, texts[1])]
    assert_near(ds[0]["signal"], read_raw(path, encoding="latin1").get_data())


@pytest.mark.parametrize("records", [-1, 3, 9])
def test_an_unfinished_recording_loads_its_whole_records_with_a_warning(tmp_path, mode, records):
    path = built_edf(tmp_path / "a.edf", [channel("C3", ramp(5))], tail=bytes(130), records=records)
    with pytest.warns(UserWarning, match="unfinished.*5 whole records.*130 bytes"):
        ds = fb.open(path, mode=mode)
    assert ds.recordings[0].n_times == 500
    assert_as_mne(ds, read_raw(path))


def test_placeholder_channels_get_names_and_finite_values(tmp_path):
    dummy = channel("-", ramp(4) * 0, "", (0, 0), (0, 0))
    path = built_edf(tmp_path / "a.edf", [channel("C3", ramp(4)), dummy, channel("C4", -ramp(4)), dummy])
    with pytest.warns(UserWarning, match="are equal|same name") as caught:
        ds = fb.open(path)
    assert len(caught) == 2
    assert ds.recordings[0].channels == ["C3", "--0", "C4", "--1"]
    assert_as_mne(ds, read_raw(path))


def test_each_spelling_of_a_voltage_is_scaled_and_an_unknown_unit_warns(tmp_path):
    scales = {"uV": 1e-6, "µV": 1e-6, "µV".encode(): 1e-6, "μV".encode(): 1e-6, b"\x83\xcaV": 1e-6, "uv": 1e-6}
    scales |= {"mV": 1e-3, "nV": 1e-9, "V": 1, "DegC": 1, ".V": 1, "": 1}
    path = built_edf(tmp_path / "a.edf", [channel(f"c{i}", ramp(2), unit) for i, unit in enumerate(scales)])
    with pytest.warns(UserWarning, match='unknown unit.*volts: "c10" in ".V", "c11" in "". '):
        ds = fb.open(path)
    assert_near(ds[0]["signal"], np.outer(list(scales.values()), np.arange(200) / 10))


def test_inverted_ranges_and_decimal_commas(tmp_path):
    path = built_edf(tmp_path / "a.edf", [channel("C3", ramp(2), physical=("200,5", "-200,5"), digital=(0, 4095))])
    assert_as_mne(fb.open(path), read_raw(path))


@pytest.mark.parametrize(
    ("fields", "own", "name"),
    [
        ({"version": "what"}, {}, "version"),
        ({"header_bytes": 768}, {}, "number of bytes in header"),
        ({"signals": 0}, {}, "number of signals"),
        ({"signals": "0  E"}, {}, "number of signals"),
        ({"signals": 9999}, {}, "number of signals"),
        ({"records": "many"}, {}, "number of data records"),
        ({"records": -7}, {}, "number of data records"),
        ({"duration": -1}, {}, "duration of a data record"),
        ({"duration": "nan"}, {}, "duration of a data record"),
        ({}, {"physical": ("low", 1)}, "physical minimum"),
        ({}, {"digital": (0, "inf")}, "digital maximum"),
        ({}, {"samples": 0}, "number of samples"),
        ({}, {"samples": 99_999_999}, "number of samples"),
    ],
)
def test_a_header_that_cannot_be_right_names_the_field(tmp_path, fields, own, name):
    path = built_edf(tmp_path / "bad.edf", [channel("C3", ramp(2)) | own], **fields)
    with pytest.raises(fb.FormatError, match=f'bad.edf: .*"{name}'):
        fb.open(path)


@pytest.mark.parametrize("size", [0, 100, 300])
def test_a_file_cut_within_its_header(tmp_path, size):
    cut(write_edf(tmp_path / "a.edf"), size)
    with pytest.raises(fb.FormatError, match=r"a\.edf: the file (is empty|ends after)"):
        fb.open(tmp_path / "a.edf")


def test_a_copy_in_text_mode_is_refused(tmp_path):
    path = write_edf(tmp_path / "a.edf", seconds=100, annotations=NOTES)
    data = path.read_bytes()
    path.write_bytes(data.replace(b"\n", b"\r\n")[: len(data)])
    with pytest.raises(fb.FormatError, match="time stamp"):
        fb.open(path)


def test_a_hypnogram_annotates_the_recording_that_starts_with_it(tmp_path):
    stages = [(0, 4, "Sleep stage W"), (4, 4, "Sleep stage 1"), (8, 900, "Sleep stage ?")]
    for night in (1, 2):
        start = datetime.time(20 + night)
        write_edf(tmp_path / f"SC400{night}E0-PSG.edf", starttime=start)
        notes = [edfio.EdfAnnotation(*stage) for stage in stages[night - 1 :]]
        edfio.Edf([], annotations=notes, starttime=start).write(tmp_path / f"SC400{night}EC-Hypnogram.edf")
    first, second = fb.open(tmp_path).recordings
    assert first.annotations == [*stages[:2], (8, 2, "Sleep stage ?")]
    assert second.annotations == first.annotations[1:]
    assert fb.open(tmp_path / "SC4001EC-Hypnogram.edf").recordings[0].annotations == stages
    (tmp_path / "SC4002E0-PSG.edf").unlink()
    with pytest.warns(UserWarning, match="left out, such as .*SC4002EC"):
        assert len(fb.open(tmp_path)) == 1


def bytes_read():
    with open("/proc/self/io") as counts:
        return int(counts.readline().split()[1])


def test_opening_reads_headers_and_pick_reads_its_channels(tmp_path):
    path = write_edf(tmp_path / "a.edf", [f"EEG {i}-REF" for i in range(20)], 200, 500, annotations=NOTES)
    quietly(fb.open, path)
    before = bytes_read()
    windows = fb.open(path, mode="lazy").map(S.Pick(["3", "17"])).windows(4)
    opened = bytes_read()
    assert windows.array("signal").shape == (50, 2, 2000)
    assert opened - before < path.stat().st_size / 100
    assert bytes_read() - opened < path.stat().st_size / 8
