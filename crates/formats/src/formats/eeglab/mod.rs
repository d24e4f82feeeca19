//! EEGLAB: a MAT-file that describes a recording or its epochs, with the samples in it or in an `.fdt` beside it.

mod mat5;
mod mat73;
mod matlab;

use std::sync::Arc;

use forebay_core::signal::{Annotation, Axes, Channel, ChannelKind, Position, Segment, Timeline};
use forebay_core::storage::{Location, Region, StoredFile};
use forebay_core::{DType, Error, Result};
use matlab::{Matrix, Place, Record, SAMPLES, Value};

use crate::parts::recording::{
    Buffers, Calibration, Content, Encoding, Epoch, Interleaved, Layout, Notes, Opener, Parsed, Stored, beside, kinds,
};
use crate::parts::spec::{FormatSpec, Reader};
use crate::parts::stream::Stream;

/// Its first bytes are those of any MAT-file.
pub const SPEC: FormatSpec = FormatSpec::new(("eeglab", &["set"]), |_, _| false, Reader::Recording(parse));

/// The event where data was cut out, or runs were joined.
const BOUNDARY: &str = "boundary";
/// More channels than this are a damaged number.
const MOST_CHANNELS: u64 = 1 << 16;

/// The fields of the dataset: variables of their own since 2021, and those of `EEG` before.
fn fields(file: &Region) -> Result<Record> {
    let mut variables =
        if file.get(512, 4).is_ok_and(|start| *start == *b"\x89HDF") { mat73::read(file) } else { mat5::read(file) }?;
    match (variables.take("EEG"), variables.take("ALLEEG")) {
        (Value::Records(mut own), _) if own.len() == 1 => Ok(own.swap_remove(0)),
        (Value::Nothing, Value::Nothing) => Ok(variables),
        _ => Err(Error::format("it holds several datasets. Save each by itself, with pop_saveset.")),
    }
}

fn channels(places: &[Record], count: u64) -> Result<Vec<Channel>> {
    if places.is_empty() {
        return Ok((0..count).map(|number| Channel::new(format!("EEG {number:03}"), ChannelKind::EEG)).collect());
    } else if places.len() as u64 != count {
        return Err(Error::damaged(format_args!("its \"chanlocs\" describe {} of its {count} channels", places.len())));
    }
    // Its first axis runs to the nose, and its second to the left.
    let point = |place: &Record| Some([-place.number("Y")?, place.number("X")?, place.number("Z")?]);
    let unit = kinds::to_metres(places.iter().filter_map(point));
    let channel = |(number, place): (usize, &Record)| {
        let name = place.text("labels").unwrap_or_else(|| format!("EEG {number:03}"));
        let told = place.text("type").and_then(|kind| ChannelKind::named(&kind).or_else(|| kinds::of_label(&kind)));
        let kind = told
            .filter(|&kind| kind != ChannelKind::EEG)
            .or_else(|| kinds::of_label(&name))
            .unwrap_or(ChannelKind::EEG);
        Channel {
            position: point(place).and_then(|own| Position::new(own.map(|own| own * unit))),
            ..Channel::new(name, kind)
        }
    };
    Ok(places.iter().enumerate().map(channel).collect())
}

/// The files, of which the first has the samples; where those start; and how they are stored.
fn samples(set: StoredFile, data: Value, shape: [u64; 3], opener: &Opener) -> Result<(Vec<Stream>, u64, Encoding)> {
    let count = shape.iter().fold(1, |count: u64, &axis| count.saturating_mul(axis));
    let Matrix { dtype, is_big_endian, shape: stored, place } = match data {
        Value::Matrix(matrix) => *matrix,
        Value::Text(name) if !name.to_lowercase().ends_with(".dat") => {
            // The name inside stays the old one when the files are renamed.
            let places = [beside(set.path(), &name)?, set.path().with_extension("fdt")];
            let path = Location::first(places, Location::is_file)?.ok_or_else(|| {
                Error::format(format!("its samples are in {name:?}, which is missing. Put that beside it."))
            })?;
            let file = StoredFile::open(&path, opener.mode)?;
            if file.size() != count.saturating_mul(4) {
                let (size, path) = (file.size(), path.display());
                return Err(Error::damaged(format_args!(
                    "the {size} bytes of {path} are not the {shape:?} numbers that it describes"
                )));
            }
            return Ok((vec![Stream::plain(file), Stream::plain(set)], 0, Encoding::F32Le));
        }
        _ => {
            return Err(Error::format(
                "it has no real samples, or has them in a .dat. Save it again with pop_saveset.",
            ));
        }
    };
    if !stored.iter().filter(|&&axis| axis != 1).eq(shape.iter().filter(|&&axis| axis != 1)) {
        return Err(Error::damaged(format_args!("its samples have the shape {stored:?}, and it describes {shape:?}")));
    }
    let [little, big] = match dtype {
        DType::F32 => [Encoding::F32Le, Encoding::F32Be],
        DType::F64 => [Encoding::F64Le, Encoding::F64Be],
        DType::I16 => [Encoding::I16Le, Encoding::I16Be],
        DType::U16 => [Encoding::U16Le, Encoding::U16Be],
        DType::I32 => [Encoding::I32Le, Encoding::I32Be],
        _ => return Err(Error::format(format!("its samples are {dtype}, which is not read. Save them as single."))),
    };
    let (stream, start) = match place {
        Place::At(start) => (Stream::plain(set), start),
        Place::Packed(unpack) => (Stream::packed(set, count * dtype.size() as u64, unpack), 0),
    };
    Ok((vec![stream], start, if is_big_endian { big } else { little }))
}

/// The sample of an event, from 0 and through all epochs, and its text.
fn placed(event: &Record) -> Option<(f64, String)> {
    Some((event.number("latency")? - 1.0, event.text("type").unwrap_or_default()))
}

fn timeline(events: &[Record], &Axes { sfreq, n_times, .. }: &Axes) -> Timeline {
    let (mut annotations, mut starts) = (Vec::new(), vec![0, n_times]);
    for (event, (sample, description)) in events.iter().filter_map(|event| Some((event, placed(event)?))) {
        // A boundary lies midway between two samples.
        starts.extend(description.eq_ignore_ascii_case(BOUNDARY).then(|| (sample.ceil() as u64).min(n_times)));
        let duration = event.number("duration").unwrap_or(0.0) / sfreq;
        annotations.push(Annotation { onset: sample / sfreq, duration, description });
    }
    Timeline { segments: Segment::from_starts(starts), ..Timeline::new(annotations, n_times as f64 / sfreq) }
}

/// The name of each epoch: that of the events at its time 0, or else of all in it.
fn epoch_names(events: &[Record], (count, length): (u64, u64), zero: f64) -> Vec<String> {
    let mut found = vec![Vec::new(); count as usize];
    for (event, (sample, text)) in events.iter().filter_map(|event| Some((event, placed(event)?))) {
        let epoch = event.number("epoch").map_or((sample / length as f64).floor(), |number| number - 1.0);
        if let Some(own) = found.get_mut(epoch as usize) {
            own.push(((sample - epoch * length as f64 - zero).abs() < 1.0, text));
        }
    }
    let name = |mut own: Vec<(bool, String)>| {
        let has_locked = own.iter().any(|(is_locked, _)| *is_locked);
        own.retain(|(is_locked, _)| *is_locked == has_locked);
        let texts: Vec<_> = own.into_iter().map(|(_, text)| text).collect();
        if texts.is_empty() { "unknown".to_owned() } else { texts.join("/") }
    };
    found.into_iter().map(name).collect()
}

fn parse(set: StoredFile, bytes: &Region, opener: &Opener) -> Result<Parsed> {
    let (mut fields, mut warnings) = (fields(bytes)?, Vec::new());
    let positive = |name: &str| {
        fields.number(name).filter(|&number| number > 0.0).ok_or_else(|| {
            Error::format(format!(
                "it has no positive {name:?}, so it is no dataset of EEGLAB. Save one with pop_saveset."
            ))
        })
    };
    let (sfreq, trials) = (positive("srate")?, positive("trials").unwrap_or(1.0));
    let shape @ [count, n_times, trials] =
        [positive("nbchan")?, positive("pnts")?, trials].map(|own| (own as u64).max(1));
    if count > MOST_CHANNELS {
        return Err(Error::damaged(format_args!("its \"nbchan\" is {count}")));
    }
    let (files, start, encoding) = samples(set, fields.take(SAMPLES), shape, opener)?;
    let companions = files[..files.len() - 1].iter().map(|own| own.file.path().to_path_buf()).collect();
    let axes =
        Axes { channels: opener.channels(channels(fields.records("chanlocs"), count)?, &mut warnings), sfreq, n_times };
    let (files, calibrations): (Arc<[_]>, Arc<[_]>) =
        (files.into(), vec![Calibration::times(1e-6); count as usize].into());
    let stored = |trial: u64, timeline| {
        let start = start + trial * count * n_times * encoding.size() as u64;
        let all = Buffers { file: 0, start, pitch: 0, count: 1, frames: n_times, encoding: Some(encoding) };
        let layout = Layout::Interleaved(Interleaved::new(vec![all]));
        Stored::new(axes.clone(), (files.clone(), calibrations.clone()), layout, Notes::Known(timeline))
    };
    let events = fields.records("event");
    let content = if trials == 1 {
        Content::Recording(stored(0, timeline(events, &axes)).into())
    } else {
        forebay_core::limits::HEADER_BYTES.check(trials.saturating_mul(size_of::<Epoch>() as u64))?;
        let tmin = fields.number("xmin").unwrap_or(0.0);
        let names = epoch_names(events, (trials, n_times), -tmin * sfreq).into_iter().zip(0..);
        Content::Epochs(
            names
                .map(|(event, trial)| Epoch { stored: stored(trial, Timeline::default()), event, code: None })
                .collect(),
            tmin,
        )
    };
    Ok(Parsed { companions, ..Parsed::new(content, warnings) })
}
