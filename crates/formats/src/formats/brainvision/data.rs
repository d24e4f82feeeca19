//! The data file: numbers with no header, as bytes or as text.

use forebay_core::signal::{Axes, InMemory, Timeline};
use forebay_core::storage::StoredFile;
use forebay_core::{Array, DType, Error, Result};

use super::COMMON;
use super::settings::Settings;
use crate::parts::recording::{Buffers, Calibration, Encoding, Interleaved, Layout, Planar};

const BINARY: &str = "Binary Infos";
const ASCII: &str = "ASCII Infos";

fn count(text: &str) -> Option<u64> {
    text.parse().ok()
}

fn encoding(settings: &Settings) -> Result<Encoding> {
    let is_big_endian = settings.get(BINARY, "UseBigEndianOrder").is_some_and(|flag| flag.eq_ignore_ascii_case("yes"));
    settings.required((BINARY, "BinaryFormat"), "INT_16, UINT_16, INT_32 or IEEE_FLOAT_32", |name| {
        match (name, is_big_endian) {
            ("INT_16", false) => Some(Encoding::I16Le),
            ("INT_16", true) => Some(Encoding::I16Be),
            ("UINT_16", false) => Some(Encoding::U16Le),
            ("UINT_16", true) => Some(Encoding::U16Be),
            ("INT_32", false) => Some(Encoding::I32Le),
            ("INT_32", true) => Some(Encoding::I32Be),
            // The flag is for integers only.
            ("IEEE_FLOAT_32", _) => Some(Encoding::F32Le),
            _ => None,
        }
    })
}

/// Where the numbers in `file` lie. Sets the length of `axes`.
pub fn layout(
    (settings, file): (&Settings, &StoredFile),
    (axes, calibrations): (&mut Axes, &[Calibration]),
    warnings: &mut Vec<String>,
) -> Result<Layout> {
    let choice = |key, [no, yes]: [&str; 2]| {
        settings.required((COMMON, key), &format!("{no} or {yes}"), |value| {
            (value == yes || value == no).then_some(value == yes)
        })
    };
    let is_vectorized = choice("DataOrientation", ["MULTIPLEXED", "VECTORIZED"])?;
    if choice("DataFormat", ["BINARY", "ASCII"])? {
        return parse_text((settings, file), is_vectorized, (axes, calibrations));
    }
    settings.parsed((BINARY, "SegmentHeaderSize"), "only 0", |size| count(size).filter(|&size| size == 0))?;
    let bytes = |key| Ok::<_, Error>(settings.parsed((BINARY, key), "a number of bytes", count)?.unwrap_or(0));
    let (encoding, start, channels) = (encoding(settings)?, bytes("DataOffset")?, axes.channels.len());
    let (size, frame) =
        (file.size().saturating_sub(start).saturating_sub(bytes("TrailerSize")?), (channels * encoding.size()) as u64);
    axes.n_times = size / frame;
    // Some exports count the points of all channels together.
    let stated = settings.parsed((COMMON, "DataPoints"), "a whole number", count)?;
    let stated =
        stated.filter(|&points| points != 0 && points != axes.n_times && points != size / encoding.size() as u64);
    if stated.is_some() || !size.is_multiple_of(frame) || size == 0 {
        let promise = stated
            .map_or(format!("\"NumberOfChannels\" is {channels}"), |points| format!("\"DataPoints\" is {points}"));
        let found = format!(
            "the header field {promise}, and {} has {} whole frames and {} bytes",
            file.path().display(),
            size / frame,
            size % frame
        );
        if is_vectorized {
            return Err(Error::damaged(format_args!("{found}, so where its channels start is not known")));
        }
        warnings.push(format!("the recording is unfinished or was cut: {found}. Forebay reads those frames."));
    }
    Ok(if is_vectorized {
        let lanes = Planar::even_lanes(channels, axes.n_times, encoding);
        Layout::Planar(Planar { file: 0, start, pitch: size, records: 1, lanes, encoding })
    } else {
        let all = Buffers { file: 0, start, pitch: 0, count: 1, frames: axes.n_times, encoding: Some(encoding) };
        Layout::Interleaved(Interleaved::new(vec![all]))
    })
}

/// Text has no random access, so it is parsed at once.
fn parse_text(
    (settings, file): (&Settings, &StoredFile),
    is_vectorized: bool,
    (axes, calibrations): (&mut Axes, &[Calibration]),
) -> Result<Layout> {
    let skipped = |key| Ok::<_, Error>(settings.parsed((ASCII, key), "a whole number", count)?.unwrap_or(0) as usize);
    let (lines, columns) = (skipped("SkipLines")?, skipped("SkipColumns")?);
    let has_decimal_comma = settings.get(ASCII, "DecimalSymbol") == Some(",");
    let text = super::settings::text(&file.for_scanning()?.head(u64::MAX)?);
    let (mut numbers, mut width) = (Vec::new(), (!is_vectorized).then_some(calibrations.len()));
    for (text, line) in text.lines().zip(1..).skip(lines).filter(|(text, _)| !text.trim().is_empty()) {
        let (text, earlier) = (text.replace(',', if has_decimal_comma { "." } else { " " }), numbers.len());
        let wrong = |what: String| Error::damaged(format_args!("line {line} has {what}")).in_file(file.path());
        for word in text.split_whitespace().skip(columns) {
            numbers.push(word.parse::<f64>().map_err(|_| wrong(format!("{word:?}, which is no number")))?);
        }
        let (found, wanted) = (numbers.len() - earlier, *width.get_or_insert(numbers.len() - earlier));
        if found != wanted {
            return Err(wrong(format!("{found} numbers where {wanted} belong")));
        }
    }
    let (channels, times) = (calibrations.len(), numbers.len() / calibrations.len());
    if is_vectorized && width.is_some_and(|width| width * channels != numbers.len()) {
        return Err(Error::damaged(format_args!("it does not have a line for each of the {channels} channels"))
            .in_file(file.path()));
    }
    axes.n_times = times as u64;
    let values = Array::filled(DType::F64, &axes.shape(), |to| {
        for (i, to) in to.as_chunks_mut().0.iter_mut().enumerate() {
            let Calibration { gain, unit, .. } = calibrations[i / times];
            *to =
                (numbers[if is_vectorized { i } else { i % times * channels + i / times }] * gain * unit).to_ne_bytes();
        }
        Ok(())
    })?;
    Ok(Layout::Parsed(Box::new(InMemory { values, axes: axes.clone(), timeline: Timeline::default() })))
}
