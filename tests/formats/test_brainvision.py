import forebay as fb
import numpy as np
import pybv
import pytest
from eeg import NAMES, assert_as_mne, assert_near, noise, positions, read_raw
from helpers import cut

EVENTS = [{"onset": 100, "duration": 20, "description": 1}, {"onset": 500, "description": r"a\1 b", "type": "Comment"}]


def written(folder, fmt="binary_float32", channels=9, **options):
    data, names = noise(channels, 1003) * 1e-6, NAMES[:channels]
    pybv.write_brainvision(data=data, sfreq=250, ch_names=names, fname_base="a", folder_out=folder, fmt=fmt, **options)
    return folder / "a.vhdr"


def edit(path, *changes):
    text = path.read_text(encoding="utf-8")
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    path.write_text(text, encoding="utf-8")


def stored(header, dtype="<f4"):
    return np.fromfile(header.with_suffix(".eeg"), dtype).reshape(-1, 9)


@pytest.mark.parametrize("fmt", ["binary_float32", "binary_int16"])
def test_values_and_markers_are_those_of_mne(tmp_path, mode, fmt):
    header = written(tmp_path, fmt, events=EVENTS, meas_date="20200102030405000000")
    for source in (header, tmp_path, tmp_path / "*", sorted(tmp_path.iterdir())):
        assert_as_mne(fb.open(source, mode=mode), read_raw(header))


def test_vectorized_data(tmp_path, mode):
    header = written(tmp_path)
    stored(header).T.tofile(tmp_path / "a.eeg")
    edit(header, ("=MULTIPLEXED", "=VECTORIZED\nDataPoints=1003"))
    assert_as_mne(fb.open(header, mode=mode), read_raw(header))
    cut(tmp_path / "a.eeg", 9 * 4 * 1000)
    with pytest.raises(fb.FormatError, match='"DataPoints" is 1003'):
        fb.open(header)


@pytest.mark.parametrize(
    ("dtype", "setting"),
    [("<i4", "INT_32"), ("<u2", "UINT_16"), (">i2", "INT_16\nUseBigEndianOrder=YES"), ("<i2", "INT_16\nDataOffset=18")],
)
def test_other_binary_formats(tmp_path, dtype, setting):
    header = written(tmp_path, "binary_int16")
    expected, numbers = read_raw(header).get_data(), stored(header, "<i2")
    assert numbers.min() < 0 or dtype != ">i2" or numbers.max() > 255
    (tmp_path / "a.eeg").write_bytes(bytes(18 * ("Offset" in setting)) + np.abs(numbers).astype(dtype).tobytes())
    edit(header, ("=INT_16", f"={setting}"))
    assert_near(fb.open(header)[0]["signal"], np.abs(expected))


@pytest.mark.parametrize("vectorized", [False, True])
def test_data_as_text(tmp_path, vectorized):
    header = written(tmp_path)
    expected, numbers = read_raw(header), stored(header).astype(float)
    lines = ["x " + " ".join(map(str, row)).replace(".", ",") for row in (numbers.T if vectorized else numbers)]
    (tmp_path / "a.eeg").write_text("\r\n".join(["a title", *lines]))
    settings = "[ASCII Infos]\nDecimalSymbol=,\nSkipLines=1\nSkipColumns=1\n[Binary Infos]"
    edit(header, ("=BINARY", "=ASCII"), ("[Binary Infos]", settings), *[("=MULTIPLEXED", "=VECTORIZED")] * vectorized)
    assert_as_mne(fb.open(header), expected)
    (tmp_path / "a.eeg").write_text("\n".join(["a title", *lines, "x 1 2"]))
    with pytest.raises(fb.FormatError, match=r"a\.eeg: line \d+ has 2 numbers"):
        fb.open(header)


def test_units(tmp_path):
    header = written(tmp_path)
    edit(header, ("Fp1,,0.1,µV", "Fp1,,0.1,nV"), ("Fp2,,0.1,µV", "Fp2,,,"), ("C3,,0.1,µV", "C3,,2,uS"))
    edit(header, ("C4,,0.1,µV", "C4,,0.1,furlongs"))
    with pytest.warns(UserWarning, match='unknown unit.*: "C4" in "furlongs"\\.'):
        assert_as_mne(fb.open(header), read_raw(header))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_a_header_that_an_editor_saved(tmp_path, encoding):
    header = written(tmp_path)
    expected = read_raw(header)
    text = header.read_text(encoding="utf-8").replace("\n", " \r\n").replace("Common Infos", "Common infos")
    header.write_bytes(text.replace("File=a.eeg", "File = C:\\data\\$b.EEG").encode(encoding))
    assert_as_mne(fb.open(header), expected)


def test_a_new_segment_is_a_gap(tmp_path):
    header = written(tmp_path, meas_date="20200102030405000000")
    with (tmp_path / "a.vmrk").open("a") as markers:
        markers.write("Mk2=New Segment,,301,1,0\n")
    ds = fb.open(header)
    assert ds.recordings[0].segments == [(0, 300, 0), (300, 1003, None)]
    assert positions(ds.windows(1)) == [(0, 250), (300, 550), (550, 800)]


def test_an_unfinished_recording_loads_with_a_warning(tmp_path):
    header = written(tmp_path)
    cut(tmp_path / "a.eeg", 9 * 4 * 500 + 6)
    with pytest.warns(UserWarning, match="unfinished"):
        assert_as_mne(fb.open(header), read_raw(header))


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("NumberOfChannels=9", "NumberOfChannels=8", "NumberOfChannels"),
        ("NumberOfChannels=9", "NumberOfChannels=99999999999", "Ch10"),
        ("SamplingInterval=4000.0", "SamplingInterval=0", "SamplingInterval"),
        ("SamplingInterval=4000.0", "", "SamplingInterval"),
        ("IEEE_FLOAT_32", "FLOAT_128", "BinaryFormat"),
        ("=MULTIPLEXED", "=SIDEWAYS", "DataOrientation"),
        ("DataFile=a.eeg", "DataFile=b.eeg", "DataFile"),
        ("C3,,0.1", "C3,,0,1", "Ch3"),
        ("DataFormat=BINARY", "DataFormat=BINARY\nDataType=FREQUENCYDOMAIN", "DataType"),
    ],
)
def test_a_header_that_cannot_be_right_names_the_field(tmp_path, old, new, name):
    edit(written(tmp_path), (old, new))
    with pytest.raises(fb.FormatError, match=f'a.vhdr: .*"{name}"'):
        fb.open(tmp_path)


def test_the_other_files_point_to_the_header_and_missing_markers_warn(tmp_path):
    header = written(tmp_path, events=EVENTS)
    with pytest.raises(fb.FormatError, match=r"Open its header, .*a\.vhdr"):
        fb.open(tmp_path / "a.eeg")
    (tmp_path / "a.vmrk").unlink()
    with pytest.warns(UserWarning, match="a.vmrk is missing"):
        assert fb.open(header).recordings[0].annotations == []
