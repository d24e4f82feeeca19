//! What the fuzz targets do with their bytes: write them as files, and use those as a user would. Errors are fine.
//! A panic in Forebay's own code is a finding even where it would be caught, as are an abort, a hang and a huge
//! allocation.

// Nothing here forks or meets a failing disk.
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

mod stored;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use forebay::signal::{Epochs, Events, Step, Windows};
use forebay::vision::{CenterCrop, RandomResizedCrop};
use forebay::{Dataset, Labels, Mode, Options};
pub use stored::{index, state, stores};
use tempfile::TempDir;

/// The samples that are read from each end of a dataset.
const SAMPLES: u64 = 4;

/// This process's folder. A first use also sets the process up.
fn folder() -> &'static Path {
    #[allow(unsafe_code)]
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
        let folder = TempDir::with_prefix("forebay-fuzz-").unwrap();
        // SAFETY: no other thread reads the environment this early.
        unsafe {
            std::env::set_var("FOREBAY_CACHE_DIR", folder.path().join("cache"));
            std::env::set_var("FOREBAY_MAX_BUFFER_BYTES", "20000000");
            std::env::set_var("FOREBAY_MAX_HEADER_BYTES", "20000000");
            std::env::set_var("FOREBAY_MAX_PIXELS", "1000000");
        }
        // A library may panic on a damaged file, which reaches the user as an error.
        let abort = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !panic.location().is_some_and(|place| place.file().contains("/registry/")) {
                abort(panic);
            }
        }));
        folder
    });
    FOLDER.path()
}

fn write(name: &str, bytes: &[u8]) -> PathBuf {
    let path = folder().join(name);
    fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, bytes)).unwrap();
    path
}

fn read_ends(dataset: &Dataset) {
    let len = dataset.len();
    for index in (0..len.min(SAMPLES)).chain(len.saturating_sub(SAMPLES).max(SAMPLES)..len) {
        let _ = dataset.get(index);
    }
}

/// The length of the input chooses among options, so that seeds can be plain files.
fn read(path: &Path, mut options: Options, choice: usize) {
    options.mode = [Mode::Lazy, Mode::Mmap][choice % 2];
    options.scaled = choice % 4 > 1;
    let Ok((dataset, _)) = forebay::open_with(&[path], &options) else { return };
    read_ends(&dataset);
    let side = [3, 20, 40][choice % 3];
    dataset.map(RandomResizedCrop::new((side, side))).iter().for_each(read_ends);
    if dataset.recordings().is_ok() {
        let mut fixed = Windows::of(7.0);
        (fixed.in_samples, fixed.skip_bad) = (true, true);
        let resampled = dataset.map_signal(Step::Resample(50.0)).and_then(|dataset| dataset.windows(&fixed));
        let cut = [
            resampled,
            dataset.windows(&Windows::at(Events::default())),
            dataset.windows(&Windows::around(Events::default(), Epochs::default())),
        ];
        dataset.map_signal(Step::Interpolate).iter().for_each(read_ends);
        cut.iter().flatten().for_each(|(windows, _)| read_ends(windows));
    }
}

/// Reads a file of this name. Its content may show another format.
pub fn read_as(name: &str, bytes: &[u8]) {
    read(&write(name, bytes), Options::default(), bytes.len());
}

/// Crops of several sizes, each of which finds what those before it have noted of the file.
pub fn jpeg(bytes: &[u8]) {
    let Ok(dataset) = forebay::open(write("a.jpg", bytes)) else { return };
    let pixels = |dataset: &Dataset| {
        let sample = dataset.get(0).ok()?;
        sample.first()?.1.as_array().map(|image| (image.shape().to_vec(), image.bytes().to_vec()))
    };
    let whole = pixels(&dataset);
    for size in [(2, 2), (40, 18), (2, 2), (100, 70), (40, 18)] {
        let Ok(cropped) = dataset.map(CenterCrop { size }) else { return };
        let (crop, Some((shape, whole))) = (pixels(&cropped), &whole) else { continue };
        let [height, width, 3] = shape[..] else { return };
        let start = |len: usize, crop: usize| Some((len.checked_sub(crop)? as f64 / 2.0).round_ties_even() as usize);
        if let Some((top, left)) = start(height, size.0).zip(start(width, size.1)) {
            let rows = (top..top + size.0).flat_map(|y| &whole[3 * (y * width + left)..][..3 * size.1]);
            assert!(rows.eq(&crop.expect("the whole can be read").1), "{size:?}");
        }
    }
}

/// Reads `opened`, after writing the files `names`, between whose bytes there is a form feed.
pub fn read_parts(names: &[&str], opened: &str, bytes: &[u8]) {
    let mut parts = bytes.splitn(names.len(), |&byte| byte == 0x0C);
    names.iter().for_each(|name| _ = write(name, parts.next().unwrap_or_default()));
    read(&folder().join(opened), Options::default(), bytes.len());
}

/// One of the files that describe a recording, beside a small EDF. The first byte says which.
pub fn sidecars(bytes: &[u8]) {
    const NAMES: [(&str, &str); 6] = [
        ("sub-1_eeg.edf", "sub-1_events.tsv"),
        ("sub-1_eeg.edf", "sub-1_channels.tsv"),
        ("sub-1_eeg.edf", "sub-1_electrodes.tsv"),
        ("sub-1_eeg.edf", "sub-1_coordsystem.json"),
        ("a.edf", "a.csv_bi"),
        ("chb01_01.edf", "chb01-summary.txt"),
    ];
    let Some((&first, bytes)) = bytes.split_first() else { return };
    let (choice, (recording, sidecar)) = (usize::from(first) % NAMES.len(), NAMES[usize::from(first) % NAMES.len()]);
    let put = |name: &str, bytes: &[u8]| write(&format!("sidecars{choice}/{name}"), bytes);
    put("sub-1_electrodes.tsv", b"name\tx\ty\tz\nC3\t1\t2\t3\n");
    put("sub-1_coordsystem.json", br#"{"EEGCoordinateSystem": "CTF"}"#);
    put(sidecar, bytes);
    let head = format!("{:168}01.01.2000.00.00{:52}{:8}{:8}{:4}", "0", "512", "9", "1", "1");
    let channel = format!("{:96}{:8}{:8}{:8}{:8}{:88}{:40}", "C3", "uV", "-1", "1", "-1", "1", "10");
    read(&put(recording, &[head.as_bytes(), channel.as_bytes(), &[1; 180]].concat()), Options::default(), 0);
}

/// One of the files that annotate a small image. The first byte says which.
pub fn annotations(bytes: &[u8]) {
    const NAMES: [(&str, &str); 4] =
        [("coco.json", "coco.json"), ("labels/a.txt", ""), ("data.yaml", "data.yaml"), ("Annotations/a.xml", "")];
    let Some((&first, bytes)) = bytes.split_first() else { return };
    let choice = usize::from(first) % NAMES.len();
    let put = |name: &str, bytes: &[u8]| write(&format!("annotations{choice}/{name}"), bytes);
    put("images/a.png", &[&b"P5 6 4 255\n"[..], &[7; 24]].concat());
    put(NAMES[choice].0, bytes);
    read(&folder().join(format!("annotations{choice}/{}", NAMES[choice].1)), Options::default(), bytes.len());
}

/// The one commit or checkpoint of a Delta table whose data is `a.parquet`.
pub fn delta(bytes: &[u8]) {
    let log = if bytes.starts_with(b"PAR1") { "checkpoint.parquet" } else { "json" };
    let table = folder().join(log);
    if !table.exists() {
        fs::create_dir(&table).unwrap();
        forebay::convert(&stored::COUNTING, table.join("a.parquet"), &Default::default()).unwrap();
    }
    write(&format!("{log}/_delta_log/{:020}.{log}", 0), bytes);
    read(&table, Options::default(), 0);
}

/// A label file for the samples `1.npy`, `2.npy` and `10.npy`.
pub fn labels(bytes: &[u8]) {
    static SAMPLES: LazyLock<PathBuf> = LazyLock::new(|| {
        let header = format!("{:117}\n", "{'descr': '|u1', 'fortran_order': False, 'shape': (1,), }");
        let file = [&b"\x93NUMPY\x01\x00\x76\x00"[..], header.as_bytes(), &[7]].concat();
        ["1", "2", "10"].map(|name| write(&format!("samples/{name}.npy"), &file))[0].with_file_name("")
    });
    let is_json = bytes.trim_ascii_start().first().is_some_and(|first| b"[{".contains(first));
    let mut options = Options::default();
    let path = write(if is_json { "tables/labels.json" } else { "tables/labels.csv" }, bytes);
    read(&path, options.clone(), 0);
    options.labels = Labels::File(path);
    options.label_separator = bytes.len().is_multiple_of(3).then(|| " ".to_owned());
    read(&SAMPLES, options, 0);
}

/// The file as it is, and with its checksums put right, since a fuzzer would never get past them.
pub fn tfrecord(bytes: &[u8]) {
    fn seal(part: &mut [u8]) {
        let (data, sum) = part.split_at_mut(part.len() - 4);
        sum.copy_from_slice(&crc_fast::crc32_iscsi(data).rotate_right(15).wrapping_add(0xA282_EAD8).to_le_bytes());
    }
    read_as("a.tfrecord", bytes);
    let mut sealed = bytes.to_vec();
    let mut rest = &mut sealed[..];
    while let Some(header) = rest.split_off_mut(..12) {
        seal(header);
        let len = u64::from_le_bytes(*header.first_chunk().unwrap()).saturating_add(4);
        rest.split_off_mut(..len as usize).into_iter().for_each(seal);
    }
    read_as("a.tfrecord", &sealed);
}
