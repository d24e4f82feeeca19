//! The header: fields of text with fixed widths, first for the file and then for each channel.

use crate::parts::recording::Identity;
use std::fmt::Display;

use forebay_core::storage::Region;
use forebay_core::{Error, Result};

use crate::parts::recording::{Encoding, Lane};

/// The bytes of the fields of the file, and of those of each channel.
const PART: u64 = 256;
const BIOSEMI: &[u8] = b"\xFFBIOSEMI";
const MONTHS: [&str; 12] = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];

/// The fields of one channel.
pub struct Row {
    pub label: String,
    pub unit: String,
    /// The minimum and the maximum.
    pub physical: [f64; 2],
    pub digital: [f64; 2],
    pub lane: Lane,
}

impl Row {
    pub fn holds_annotations(&self) -> bool {
        matches!(&*self.label, "EDF Annotations" | "BDF Annotations")
    }
}

pub struct Header {
    pub identity: Identity,
    pub is_discontinuous: bool,
    pub encoding: Encoding,
    pub rows: Vec<Row>,
    /// Where the records start, the bytes of each, and how many whole ones there are.
    pub start: u64,
    pub pitch: u64,
    pub records: u64,
    /// The seconds in a record.
    pub duration: f64,
}

pub fn recognises(head: &[u8]) -> bool {
    (head.starts_with(b"0       ") || head.starts_with(BIOSEMI))
        && head.get(184..192).and_then(number).is_some_and(|size| size >= 512.0 && size % 256.0 == 0.0)
}

fn latin1(field: &[u8]) -> String {
    let text: String = field.iter().take_while(|&&byte| byte != 0).map(|&byte| char::from(byte)).collect();
    text.trim_ascii().to_owned()
}

fn number(field: &[u8]) -> Option<f64> {
    latin1(field).replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite())
}

fn wrong(name: impl Display, field: &[u8], wanted: impl Display) -> Error {
    Error::damaged(format_args!("the header field \"{name}\" is {:?}, which is not {wanted}", latin1(field)))
}

fn count(name: impl Display, field: &[u8], least: i64) -> Result<i64> {
    let whole = number(field).filter(|&number| number.fract() == 0.0 && (least as f64..1e9).contains(&number));
    whole.map(|number| number as i64).ok_or_else(|| wrong(name, field, format_args!("a whole number from {least} up")))
}

fn date(recording: &str, short: &str) -> Option<[i64; 3]> {
    let long = || {
        let [day, month, year] =
            recording.strip_prefix("Startdate ")?.split(' ').next()?.split('-').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let month = MONTHS.iter().position(|name| name.eq_ignore_ascii_case(month))? as i64 + 1;
        Some([year.parse().ok().filter(|&year| year > 99)?, month, day.parse().ok()?])
    };
    long().or_else(|| match short.split('.').map(|part| part.trim().parse().ok()).collect::<Option<Vec<i64>>>()?[..] {
        [day, month, year] => Some([year + if year < 85 { 2000 } else { 1900 }, month, day]),
        _ => None,
    })
}

/// The seconds since midnight.
fn clock(time: &str) -> Option<f64> {
    let parts = time.split(['.', ':']).map(|part| part.trim().parse::<u8>().ok()).collect::<Option<Vec<_>>>()?;
    (parts.len() == 3).then(|| parts.into_iter().fold(0.0, |seconds, part| 60.0 * seconds + f64::from(part)))
}

/// The channels, with their lanes counted in numbers and not yet in bytes.
fn rows(fields: &[u8], count_of_rows: usize) -> Result<Vec<Row>> {
    let mut offset = 0;
    let row = |i: usize| {
        let field = |before: usize, width: usize| &fields[before * count_of_rows + i * width..][..width];
        let label = latin1(field(0, 16));
        let bound = |name: &str, before| {
            number(field(before, 8))
                .ok_or_else(|| wrong(name, field(before, 8), "a number").at(format_args!("channel {label:?}")))
        };
        let physical = [bound("physical minimum", 104)?, bound("physical maximum", 112)?];
        let digital = [bound("digital minimum", 120)?, bound("digital maximum", 128)?];
        let samples = count("number of samples in each data record", field(216, 8), 1);
        let samples = samples.map_err(|error| error.at(format_args!("channel {label:?}")))? as u64;
        let unit = str::from_utf8(field(96, 8))
            .map_or_else(|_| latin1(field(96, 8)), |unit| unit.trim_matches([' ', '\0']).to_owned());
        offset += samples;
        Ok(Row { label, unit, physical, digital, lane: Lane { offset: offset - samples, samples } })
    };
    (0..count_of_rows).map(row).collect()
}

impl Header {
    pub fn parse(file: &Region, named_bdf: bool, warnings: &mut Vec<String>) -> Result<Self> {
        let cut_short = |needed| {
            Error::damaged(format_args!("the file ends after {} of the {needed} bytes of its header", file.size()))
        };
        let head = file.head(PART)?;
        if head.len() < PART as usize {
            return Err(cut_short(PART));
        }
        if !head.starts_with(BIOSEMI) && number(&head[..8]).is_none() {
            return Err(wrong("version", &head[..8], "that of an EDF or a BDF"));
        }
        let channels = count("number of signals", &head[252..], 1)? as u64;
        let start = PART * (channels + 1);
        if count("number of bytes in header", &head[184..192], 0)? as u64 != start {
            return Err(wrong(
                "number of bytes in header",
                &head[184..192],
                format_args!("the {start} that a \"number of signals\" of {channels} takes"),
            ));
        }
        let stated = count("number of data records", &head[236..244], -1)?;
        let duration = number(&head[244..252]).filter(|&seconds| seconds == 0.0 || seconds >= 1e-9);
        let duration = duration
            .ok_or_else(|| wrong("duration of a data record", &head[244..252], "a positive number of seconds"))?;
        if file.size() < start {
            return Err(cut_short(start));
        }
        let mut rows = rows(&file.get(PART, start - PART)?, channels as usize)?;
        let (numbers, size) = (rows.iter().map(|row| row.lane.samples).sum::<u64>(), file.size() - start);
        let is_bdf =
            head.starts_with(BIOSEMI) || (named_bdf && i128::from(stated) * i128::from(numbers) * 2 != size.into());
        let encoding = if is_bdf { Encoding::I24Le } else { Encoding::I16Le };
        rows.iter_mut().for_each(|row| row.lane.offset *= encoding.size() as u64);
        let pitch = numbers * encoding.size() as u64;
        let (records, left) = (size / pitch, size % pitch);
        if records == 0 && stated > 0 {
            return Err(Error::damaged(format_args!(
                "the header fields \"number of data records\" and \"number of samples in each data record\" promise \
                 {stated} records of {pitch} bytes, and only {size} bytes follow"
            )));
        }
        if stated != records as i64 || left > 0 {
            let partial =
                if left > 0 { format!(", and drops the {left} bytes of a partial record") } else { String::new() };
            warnings.push(format!(
                "the recording is unfinished or was cut: its header field \"number of data records\" is {stated}. \
                 Forebay reads the {records} whole records that are there{partial}."
            ));
        }
        if duration == 0.0 && !rows.iter().all(Row::holds_annotations) {
            warnings.push("the header field \"duration of a data record\" is 0. As in MNE, it is taken as 1 s, so the rate is a guess.".to_owned());
        }
        let (patient, date) = (latin1(&head[8..88]), date(&latin1(&head[88..168]), &latin1(&head[168..176])));
        Ok(Self {
            identity: Identity { patient, date, clock: clock(&latin1(&head[176..184])) },
            is_discontinuous: matches!(&head[192..197], b"EDF+D" | b"BDF+D"),
            duration: if duration == 0.0 { 1.0 } else { duration },
            encoding,
            rows,
            start,
            pitch,
            records,
        })
    }
}
