"""Recordings for tests: written by edfio, MNE and pybv, or field by field where they are to be odd."""

import html
import warnings

import edfio
import forebay as fb
import mne
import numpy as np

mne.set_log_level("ERROR")
NAMES = ["Fp1", "Fp2", "C3", "C4", "O1", "O2", "Cz", "Pz", "T3", "T4", "F7"]


def noise(channels, times, seed=0):
    """Microvolts, with a slow drift and an offset, so that a filter's ends show."""
    rng = np.random.default_rng(seed)
    return rng.normal(0, 20, (channels, times)) + rng.normal(0, 1, (channels, times)).cumsum(1) + 100


def raw(channels=5, times=3000, sfreq=100.0, seed=0, trigger=False, annotations=(), first_samp=0):
    data, names, kinds = noise(channels, times, seed) * 1e-6, NAMES[:channels], ["eeg"] * channels
    if trigger:
        codes = np.zeros(times)
        codes[7::131] = np.arange(len(codes[7::131])) % 5 + 1
        data, names, kinds = np.vstack([data, codes]), [*names, "STI 014"], [*kinds, "stim"]
    made = mne.io.RawArray(data, mne.create_info(names, sfreq, kinds), first_samp=first_samp)
    return made.set_annotations(mne.Annotations(*zip(*annotations, strict=True))) if annotations else made


def write_edf(path, names=NAMES[:3], seconds=10, rates=100, seed=0, annotations=None, **options):
    """An EDF or, by its name, a BDF. `rates` is one for all channels or one for each."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file, signal = (edfio.Bdf, edfio.BdfSignal) if path.suffix == ".bdf" else (edfio.Edf, edfio.EdfSignal)
    rates = np.broadcast_to(rates, len(names)).tolist()
    signals = [
        signal(noise(1, round(seconds * rate), seed * 100 + i)[0], rate, label=name, physical_dimension="uV")
        for i, (name, rate) in enumerate(zip(names, rates, strict=True))
    ]
    notes = annotations and [edfio.EdfAnnotation(*note) for note in annotations]
    file(signals, annotations=notes, **options).write(path)
    return path


def channel(label, numbers, unit="uV", physical=(-3276.8, 3276.7), digital=(-32768, 32767)):
    """For `built_edf`. `numbers` has a row for each record."""
    return {"label": label, "unit": unit, "physical": physical, "digital": digital, "numbers": np.asarray(numbers)}


def ramp(records, samples=100):
    return np.arange(records * samples).reshape(records, samples)


def tals(lists):
    """An annotation channel, from the bytes of each record."""
    return channel("EDF Annotations", [np.frombuffer(own.ljust(80, b"\0"), "<i2") for own in lists], "", (-1, 1))


def built_edf(path, channels, tail=b"", **fields):
    def text(value, width):
        return (value if isinstance(value, bytes) else str(value).encode("latin-1")).ljust(width)

    records = len(channels[0]["numbers"])
    head = {
        "version": ("0", 8),
        "patient": ("X X X X", 80),
        "recording": ("Startdate X X X X", 80),
        "date": ("01.01.20", 8),
        "time": ("00.00.00", 8),
        "header_bytes": (256 * (len(channels) + 1), 8),
        "reserved": ("", 44),
        "records": (records, 8),
        "duration": (1, 8),
        "signals": (len(channels), 4),
    }
    header = b"".join(text(fields.get(name, value), width) for name, (value, width) in head.items())
    rows = [
        [c["label"], "", c["unit"], *c["physical"], *c["digital"], "", c.get("samples", c["numbers"].shape[1]), ""]
        for c in channels
    ]
    header += b"".join(
        text(row[i], width) for i, width in enumerate([16, 80, 8, 8, 8, 8, 8, 80, 8, 32]) for row in rows
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header + np.hstack([c["numbers"] for c in channels]).astype("<i2").tobytes() + tail)
    return path


def gapped_edf(path, reserved="EDF+D"):
    """Records at 0, 1, 2, 10, 11 and 12 seconds, with an annotation before the gap and one after."""
    notes = {1: b"+1\x150.5\x14before\x14\0", 11: b"+11\x150.5\x14after\x14\0"}
    lists = [b"+%d\x14\x14\0" % onset + notes.get(onset, b"") for onset in (0, 1, 2, 10, 11, 12)]
    return built_edf(path, [channel("C3", ramp(6)), channel("C4", -ramp(6) % 77), tals(lists)], reserved=reserved)


def read_raw(path, **options):
    return mne.io.read_raw(path, preload=True, **options)


def quietly(call, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return call(*arguments, **options)


def assert_near(actual, expected, share=2e-7):
    """Equal to within `share` of each channel's peak, which by default is the precision of float32."""
    assert (actual.dtype, actual.shape) == (np.float32, expected.shape)
    peak = np.abs(expected).max(-1, keepdims=True, initial=0)
    assert (np.abs(actual - expected) <= share * peak).all(), np.max(np.abs(actual - expected) / (peak + 1e-300))


def assert_as_mne(ds, expected, annotations=True):
    """The one recording of `ds`, whole and in windows, is MNE's."""
    (recording,), data = ds.recordings, expected.get_data()
    assert (recording.channels, recording.n_times) == (expected.ch_names, expected.n_times)
    assert np.isclose(recording.sfreq, expected.info["sfreq"], rtol=1e-12, atol=0)
    assert_near(ds[0]["signal"], data)
    assert_windows_are_slices(ds, max(1, recording.n_times // 7))
    if annotations:
        notes = expected.annotations
        assert [note.description for note in recording.annotations] == list(map(html.unescape, notes.description))
        times = np.reshape([note[:2] for note in recording.annotations], (-1, 2))
        np.testing.assert_allclose(times.T, [notes.onset - expected.first_time, notes.duration], atol=2e-6)


def assert_windows_are_slices(ds, size):
    wholes = [sample["signal"] for sample in ds]
    windows = ds.windows(size, max(1, size - 3), unit="samples", last="overlap")
    for batch in fb.DataLoader(windows, 5, shuffle=True):
        for signal, recording, start in zip(batch["signal"], batch["recording"], batch["start"], strict=True):
            whole = wholes[recording]
            rounding = 1e-12 * np.abs(whole).max(initial=0)
            np.testing.assert_allclose(signal, whole[:, start : start + size], rtol=1.2e-7, atol=rounding)


def positions(windows, *fields):
    return list(zip(*(windows.array(field).tolist() for field in fields or ("start", "stop")), strict=True))
