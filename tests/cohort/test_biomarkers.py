"""`cohort.compute` against SciPy, MNE and a plain DFA."""

import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor

import forebay as fb
import mne
import numpy as np
import pytest
from eeg import NAMES, gapped_edf, quietly, raw, read_raw, write_edf
from forebay import cohort
from forebay import signal as S
from helpers import TESTS
from scipy import signal

BANDS = {"low": (0, 4), "alpha": (8, 13), "odd": (13.3, 29.9)}
SPECTRAL = ["power", "log_power", "relative_power", "peak_frequency"]


def spectral(values, sfreq, band, seconds=2):
    frequencies, density = signal.welch(values, sfreq, "hamming", round(seconds * sfreq))
    inside = (frequencies >= band[0] - 1e-9) & (frequencies < band[1] - 1e-9)
    power = density[..., inside].sum(-1) * frequencies[1]
    peak = frequencies[inside][density[..., inside].argmax(-1)]
    return power, np.log10(power), power / (density.sum(-1) * frequencies[1]), peak


def envelope(values, sfreq, band):
    return np.abs(signal.hilbert(mne.filter.filter_data(values, sfreq, band[0] or None, band[1])))


def dfa(values, sfreq, seconds):
    profile = np.cumsum(values - values.mean())
    sizes = np.unique(np.round(np.geomspace(*seconds, round(10 * np.log10(seconds[1] / seconds[0])) + 1) * sfreq))
    heights = []
    for size in sizes.astype(int):
        windows = np.lib.stride_tricks.sliding_window_view(profile, size)[:: size // 2]
        heights.append(signal.detrend(windows).std(1).mean())
    return np.polyfit(np.log(sizes), np.log(heights), 1)[0]


def one(ds, biomarkers, **options):
    return cohort.compute(ds, biomarkers, subject=None, session=None, **options).to_numpy()[0]


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate(["S2_rest", "S2_task", "S1_task", "S1_rest", "S3_rest"]):
        write_edf(tmp_path / f"{name}.edf", seconds=12, seed=seed)
    (tmp_path / "participants.tsv").write_text(
        "subject\tgroup\tage\nS1\tpatient\t30\nS2\tcontrol\tn/a\nS3\tcontrol\t5\n"
    )
    return tmp_path


@pytest.mark.parametrize(("sfreq", "seconds", "channels"), [(100, 2, 3), (125, 1, 11), (256, 3.3, 2)])
def test_spectral_biomarkers_are_scipys(tmp_path, mode, sfreq, seconds, channels):
    path = write_edf(tmp_path / "a.edf", NAMES[:channels], 301, sfreq)
    expected = [spectral(read_raw(path).get_data(), sfreq, band, seconds) for band in BANDS.values()]
    actual = one(fb.open(path, mode=mode), SPECTRAL, bands=BANDS, welch_seconds=seconds)
    np.testing.assert_allclose(actual, np.swapaxes(expected, 0, 1), rtol=1e-9)


@pytest.mark.parametrize("times", [6000, 6007])
def test_the_envelope_and_its_dfa(tmp_path, times):
    raw(3, times, trigger=True).save(tmp_path / "a_raw.fif")
    values = read_raw(tmp_path / "a_raw.fif").get_data("eeg")
    amplitude, exponent = one(tmp_path, ["amplitude", "dfa"], bands=BANDS, dfa_seconds=(1, 10))
    envelopes = np.array([envelope(values, 100, band) for band in BANDS.values()])
    np.testing.assert_allclose(amplitude, envelopes.mean(-1), rtol=1e-9)
    np.testing.assert_allclose(exponent, np.apply_along_axis(dfa, -1, envelopes, 100, (1, 10)), rtol=1e-8)


def test_dfa_of_white_noise_and_of_its_running_sum():
    noise = np.random.default_rng(0).normal(size=200_000)
    values = np.float32([noise, noise.cumsum()]).astype(float)
    ds = fb.from_mne(mne.io.RawArray(values, mne.create_info(2, 100, "eeg")))
    ((exponents,),) = one(ds, "dfa", bands={"all": None})
    np.testing.assert_allclose(exponents, [0.5, 1.5], atol=0.05)
    np.testing.assert_allclose(exponents, [dfa(row, 100, (2, 30)) for row in values], rtol=1e-8)


def test_subjects_sessions_and_their_table_come_from_the_fields(folder):
    c = cohort.compute(fb.open(folder), ["power"])
    assert c.axes == {
        "subject": ["S1", "S2", "S3"],
        "session": ["rest", "task"],
        "biomarker": ["power"],
        "band": ["delta", "theta", "alpha", "beta", "gamma"],
        "channel": NAMES[:3],
    }
    assert c.subjects == {"group": ["patient", "control", "control"], "age": [30, None, 5]}
    alpha = c.select(biomarker="power", band="alpha")
    expected = spectral(read_raw(folder / "S2_task.edf").get_data(), 100, (8, 13))[0]
    np.testing.assert_allclose(alpha.select(subject="S2", session="task").to_numpy(), expected)
    assert np.isnan(alpha.to_numpy()).all(-1).tolist() == [[False, False], [False, False], [False, True]]
    assert alpha.paired("rest", "task").n.tolist() == [2, 2, 2]
    assert cohort.compute(folder, "power", subject=["subject", "session"], session=None).shape == (5, 1, 5, 3)


def test_windows_of_a_recording_and_the_sides_of_a_gap_are_pooled(folder):
    windows = fb.open(folder / "S1_rest.edf").windows(4)
    expected = spectral(windows.array("signal").astype(float), 100, (8, 13))[0].mean(0)
    np.testing.assert_allclose(one(windows, "power", bands={"alpha": (8, 13)})[0, 0], expected, rtol=1e-6)
    sides = np.array(np.hsplit(read_raw(gapped_edf(folder / "gap.edf")).get_data(), 2))
    power, amplitude = one(folder / "gap.edf", ["power", "amplitude"], bands={"low": (0, 13)})[:, 0]
    np.testing.assert_allclose(power, spectral(sides, 100, (0, 13))[0].mean(0))
    np.testing.assert_allclose(amplitude, envelope(sides, 100, (0, 13)).mean((0, 2)))


def spread(values, sfreq, band):
    assert (sfreq, band) == (100, (8, 13))
    return values.std(-1)


def test_a_function_is_a_biomarker_and_the_work_may_be_done_anywhere(folder):
    arguments = fb.open(folder).map(S.Scale(1e6)), ["dfa", spread, "power"]
    options = {"bands": {"alpha": (8, 13)}, "dfa_seconds": (1, 3)}
    c = cohort.compute(*arguments, **options)
    expected = mne.filter.filter_data(read_raw(folder / "S1_task.edf").get_data() * 1e6, 100, 8, 13).std(-1)
    np.testing.assert_allclose(c.select(subject="S1", session="task", biomarker="spread").to_numpy(), [expected])
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        for way in ({"num_workers": 0}, {"num_workers": 5}, {"executor": pool}):
            assert cohort.compute(*arguments, **options, **way).to_numpy().tobytes() == c.to_numpy().tobytes()
        lock = threading.Lock()
        with pytest.raises(ValueError, match="cannot be sent"):
            cohort.compute(folder, {"own": lambda values: lock and values.std(-1)}, executor=pool)


def test_channels_are_matched_by_name_and_bad_or_flat_ones_are_nan():
    first, second = raw(), raw().reorder_channels(["O1", "C4", "C3", "Fp2", "Fp1"])
    second.info["bads"] = ["C3"]
    second.apply_function(lambda row: row * 0 + 1e-5, "O1")
    with pytest.warns(UserWarning) as caught:
        values = cohort.compute(fb.from_mne([first, second], subject=[1, 2]), ["power", "amplitude"]).to_numpy()
    assert "marked as bad" in str(caught[0].message) and "flat or not finite are NaN: 'O1'" in str(caught[1].message)
    np.testing.assert_array_equal(values[1], values[0] * [1, 1, np.nan, 1, np.nan])


def test_a_recording_that_is_too_short_is_nan(folder):
    for biomarker, options in (("dfa", {}), ("peak_frequency", {"welch_seconds": 13})):
        with pytest.warns(UserWarning, match="S1_rest.edf, .* and 2 more: .*it is (too short|shorter)"):
            assert np.isnan(cohort.compute(folder, biomarker, **options).to_numpy()).all()


@pytest.mark.parametrize(
    ("biomarkers", "options", "message"),
    [
        ("powr", {}, "Did you mean 'power'"),
        ([], {}, "one or more biomarkers"),
        ("power", {"subject": "subjekt"}, "Did you mean 'subject'"),
        ("power", {"session": None}, "S1_rest.edf and .*S1_task.edf are both of the subject 'S1'"),
        ("power", {"bands": {"high": (40, 70)}}, r"\.edf: the band from 40 to 70 Hz reaches above"),
        ("amplitude", {"bands": {"high": (40, 70)}}, r"\.edf: a filter that reaches 70 Hz"),
        ("power", {"bands": {"thin": (8.1, 8.2)}}, "Raise welch_seconds"),
        ("power", {"bands": {"turned": (13, 8)}}, "the lower first"),
        ("power", {"welch_seconds": 0}, "welch_seconds=0"),
        ("dfa", {"dfa_seconds": (0, 3)}, "dfa_seconds"),
        (np.std, {}, "for each of the 3 channels"),
    ],
)
def test_mistakes_are_named(folder, biomarkers, options, message):
    with pytest.raises(fb.ForebayError, match=message):
        cohort.compute(folder, biomarkers, **options)


def test_recordings_whose_channels_differ_need_pick(folder):
    write_edf(folder / "S3_task.edf", NAMES[1:4], rates=200)
    with pytest.raises(ValueError, match=r"S3_task.edf and .* differ in the channels 'Fp1', 'C4'.*Pick"):
        cohort.compute(folder, "power")
    assert np.isfinite(cohort.compute(fb.open(folder).map(S.Pick(["C3"])), "power").to_numpy()).all()
    with pytest.raises(ValueError, match="no recordings"):
        cohort.compute(fb.from_arrays(signal=np.zeros((2, 3, 400))), "power")


def first_minute(source, channels):
    return fb.open(source).map(S.Pick(channels), S.Scale(1e6)).windows(60, stop=60)


def test_the_reference_numbers(samples):
    eyes = first_minute(sorted((samples / "signals/eegmmidb").rglob("S003R0[12].edf")), ["O1"])
    power = cohort.compute(eyes, "power", bands={"alpha": (8, 13)}, subject=None).to_numpy()
    np.testing.assert_allclose(power.ravel(), [229.1704, 4073.6614], atol=1e-4)
    minutes = first_minute(samples / "signals/cohort_eegmat", ["O1", "Pz", "Fz"])
    c = cohort.compute(minutes, "log_power", bands={"alpha": (8, 13)}).select(biomarker="log_power", band="alpha")
    result = c.paired("1", "2", correction="fdr")
    expected = [[2.760132, 4.131567, 2.962718], [0.039828, 0.009071, 0.031420], [0.039828, 0.027213, 0.039828]]
    np.testing.assert_allclose([result.statistic, result.p, result.p_adjusted], expected, atol=1e-6)
    assert c.paired("1", "2", test="wilcoxon").p.tolist() == [0.03125] * 3


def test_the_example_prints_the_table(folder):
    script = TESTS.parent / "examples/cohort.py"
    command = [sys.executable, script, folder, "--seconds", "10", "--channels", "C3", "Fp1"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    c = cohort.compute(fb.open(folder).windows(10), "log_power").select(band="alpha", channel="C3")
    assert lines[0].startswith("rest against task")
    assert float(lines[2].split()[1]) == pytest.approx(quietly(c.paired, "rest", "task").statistic[0], rel=1e-5)
