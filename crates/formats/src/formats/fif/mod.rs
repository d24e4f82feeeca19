//! FIF, the format of MNE and of Neuromag: raw data or epochs, in one file or split over several.

mod epochs;
mod info;
mod raw;
mod tags;

use crate::parts::spec::{FormatSpec, Reader};
use forebay_core::storage::Location;
use std::sync::Arc;

use forebay_core::signal::{Axes, Timeline};
use forebay_core::storage::StoredFile;
use forebay_core::{Error, Result};
use info::Info;
use tags::Fif;

use crate::parts::recording::{Calibration, Content, Epoch, Layout, Notes, Opener, Parsed, Stored};

pub const SPEC: FormatSpec = FormatSpec {
    may_be_gzipped: true,
    ..FormatSpec::new(
        ("fif", &["fif"]),
        |head, _| tags::recognises(head),
        Reader::Recording(|file, _, opener| parse(file, opener)),
    )
};

const REFERENCE: i32 = 118;
const ROLE: i32 = 115;
const FILE_NUMBER: i32 = 117;
const FILE_NAME: i32 = 118;
const NEXT_FILE: f64 = 2.0;

/// The file that continues `fif`, if one does.
fn next_part(fif: &Fif) -> Result<Option<Location>> {
    let path = fif.stream.file.path();
    for block in fif.blocks(REFERENCE) {
        if block.find(ROLE).map(|tag| fif.number(tag)).transpose()? != Some(NEXT_FILE) {
            continue;
        }
        // It lies beside this one, wherever the two were written.
        if let Some(tag) = block.find(FILE_NAME) {
            return Ok(Some(path.with_file_name(fif.text(tag)?.rsplit(['/', '\\']).next().unwrap_or(""))));
        }
        if let Some(tag) = block.find(FILE_NUMBER) {
            let (name, number) = (path.file_name().unwrap_or_default().to_string_lossy(), fif.number(tag)?);
            let (stem, extension) = name.split_once('.').unwrap_or((&name, "fif"));
            let stem = stem.strip_suffix(&format!("-{}", number - 1.0)).unwrap_or(stem);
            return Ok(Some(path.with_file_name(format!("{stem}-{number}.{extension}"))));
        }
    }
    Ok(None)
}

/// `first` and the files that continue it.
fn parts(first: Fif, info: &Info, opener: &Opener) -> Result<Vec<Fif>> {
    let mut parts = vec![first];
    while let Some(path) = next_part(&parts[parts.len() - 1])? {
        if !path.is_file()? || parts.iter().any(|part| **part.stream.file.path() == *path) {
            return Err(Error::format(format!(
                "the recording is split, and its next part, {}, is missing. Put it there, under the name that it was saved with.",
                path.display()
            )));
        }
        let open = |path: &Location| {
            let fif = Fif::open(StoredFile::open(path, opener.mode)?)?;
            let (own, scales) = (Info::read(&fif)?, |sensor: &info::Sensor| {
                (sensor.channel.name.clone(), sensor.range, sensor.calibration)
            });
            if own.sfreq != info.sfreq || !own.sensors.iter().map(scales).eq(info.sensors.iter().map(scales)) {
                return Err(Error::damaged("its rate or its channels differ from those of the part before it"));
            }
            Ok(fif)
        };
        parts.push(open(&path).map_err(|error| error.in_file(&path))?);
    }
    Ok(parts)
}

fn parse(file: StoredFile, opener: &Opener) -> Result<Parsed> {
    let (first, mut warnings) = (Fif::open(file)?, Vec::new());
    let is_raw = raw::block(&first).is_some();
    if !is_raw && epochs::block(&first).is_none() {
        if first.is_unfinished || first.is_empty() {
            return Err(Error::damaged("the file ends before any samples"));
        }
        return Ok(Parsed::new(Content::Other("neither raw data nor epochs"), warnings));
    }
    let info = Info::read(&first)?;
    let parts = parts(first, &info, opener)?;
    if parts.iter().any(|part| part.is_unfinished) {
        warnings
            .push("the recording is unfinished or was cut. Forebay reads the whole buffers that are there.".to_owned());
    }
    let channels = opener.channels(info.sensors.iter().map(|sensor| sensor.channel.clone()).collect(), &mut warnings);
    let axes = |n_times| Axes { channels: channels.clone(), sfreq: info.sfreq, n_times };
    let calibration =
        |sensor: &info::Sensor| Calibration::times(sensor.calibration * if is_raw { sensor.range } else { 1.0 });
    let calibrations: Arc<[_]> = info.sensors.iter().map(calibration).collect();
    let companions = parts[1..].iter().map(|part| part.stream.file.path().to_path_buf()).collect();
    let files = |parts: Vec<Fif>| parts.into_iter().map(|part| part.stream).collect::<Arc<[_]>>();

    let content = if is_raw {
        let (layout, timeline) = raw::read(&parts, &info)?;
        let axes = axes(layout.spans.total());
        let stored =
            Stored::new(axes, (files(parts), calibrations), Layout::Interleaved(layout), Notes::Known(timeline));
        Content::Recording(stored.into())
    } else {
        if epochs::has_delayed_projectors(&parts[0]) {
            warnings.push(
                "its projectors are not applied: the values are those of mne.read_epochs(proj=False). To apply them, \
                 pass MNE's epochs to fb.from_mne."
                    .to_owned(),
            );
        }
        let read = |(file, fif): (usize, &Fif)| {
            epochs::read((fif, file), channels.len()).map_err(|error| error.in_file(fif.stream.file.path()))
        };
        let tmin = epochs::first_sample(&parts[0])? / info.sfreq;
        let (all, files) = (parts.iter().enumerate().map(read).collect::<Result<Vec<_>>>()?, files(parts));
        let epoch = |(planar, code, event): (crate::parts::recording::Planar, _, _)| {
            let (axes, stored) = (axes(planar.lanes[0].samples), (files.clone(), calibrations.clone()));
            let stored = Stored::new(axes, stored, Layout::Planar(planar), Notes::Known(Timeline::default()));
            Epoch { stored, event, code: Some(code) }
        };
        Content::Epochs(all.into_iter().flatten().map(epoch).collect(), tmin)
    };
    Ok(Parsed { companions, ..Parsed::new(content, warnings) })
}
