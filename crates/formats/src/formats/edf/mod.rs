//! EDF and BDF, with their "+" variants: a header of text, and then records with a stretch of each channel.

mod header;
mod tals;

use crate::parts::spec::{FormatSpec, Reader};
use std::sync::Arc;

use forebay_core::signal::{Annotation, Axes, Channel, ChannelKind, Timeline};
use forebay_core::storage::{Region, StoredFile};
use forebay_core::{Result, listed};
use header::{Header, Row};
use tals::Tals;

use crate::parts::recording::{
    Calibration, Content, Encoding, Layout, Notes, Opener, Parsed, Planar, Stored, kinds, units,
};
use crate::parts::stream::Stream;

pub const SPEC: FormatSpec =
    FormatSpec::new(("edf", &["edf", "bdf"]), |head, _| header::recognises(head), Reader::Recording(parse));

/// A file of this size is read in about the time of its header, so its annotations are checked at once.
const SMALL: u64 = 32 << 10;

fn is_trigger(row: &Row) -> bool {
    ["status", "trigger"].iter().any(|name| row.label.eq_ignore_ascii_case(name))
}

fn calibration(row: &Row, encoding: Encoding, samples: u64) -> Calibration {
    let range = |[low, high]: [f64; 2]| if high == low { 1.0 } else { high - low };
    let gain = range(row.physical) / range(row.digital);
    let stated = Calibration { offset: row.physical[0] - row.digital[0] * gain, ..Calibration::times(gain) };
    if !is_trigger(row) {
        return Calibration { unit: units::volts(&row.unit).unwrap_or(1.0), ..stated };
    }
    // BioSemi gives its status channel the range of the electrodes.
    Calibration {
        is_masked: row.lane.samples == samples,
        ..if encoding == Encoding::I24Le { Calibration::times(1.0) } else { stated }
    }
}

fn parse(file: StoredFile, bytes: &Region, opener: &Opener) -> Result<Parsed> {
    let (named_bdf, mut warnings) =
        (file.path().extension().is_some_and(|name| name.eq_ignore_ascii_case("bdf")), Vec::new());
    let mut header = Header::parse(bytes, named_bdf, &mut warnings)?;
    let Header { encoding, start, pitch, records, .. } = header;
    let rows: Vec<_> = header.rows.iter().filter(|row| !row.holds_annotations()).collect();
    let measured = || rows.iter().filter(|row| !is_trigger(row));
    let samples =
        measured().map(|row| row.lane.samples).max().or(rows.iter().map(|row| row.lane.samples).max()).unwrap_or(0);

    let is_placeholder = |row: &&&Row| row.digital[0] == row.digital[1] || row.physical[0] == row.physical[1];
    let placeholders = listed(measured().filter(is_placeholder).map(|row| format!("{:?}", row.label)), 6);
    if !placeholders.is_empty() {
        warnings.push(format!(
            "the minimum and the maximum of {placeholders} are equal, so their values have no true scale."
        ));
    }
    warnings.extend(units::warning(measured().filter(|row| !is_placeholder(row)).map(|row| (&*row.label, &*row.unit))));
    let named = |row: &Row| kinds::of_label(&row.label);
    let has_volts = measured().any(|row| named(row).is_none() && units::volts(&row.unit).is_some());
    let channel = |row: &&Row| {
        // Where no channel names its unit, the EEG does not either.
        let may_be_volts =
            units::volts(&row.unit).is_some() || !(has_volts || (units::is_other(&row.unit) && row.unit != "n/a"));
        let is_eeg = may_be_volts && !is_placeholder(&row) && row.label.chars().any(char::is_alphanumeric);
        let unnamed = if is_eeg { ChannelKind::EEG } else { ChannelKind::MISC };
        Channel::new(&row.label, if is_trigger(row) { ChannelKind::STIM } else { named(row).unwrap_or(unnamed) })
    };
    let channels = opener.channels(rows.iter().map(channel).collect(), &mut warnings);
    let axes = Axes { channels, sfreq: samples as f64 / header.duration, n_times: samples * records };

    let notes = match Tals::of(&header, samples, bytes)? {
        Some(tals) => {
            header.identity.clock = header.identity.clock.map(|clock| clock + tals.delay);
            if bytes.size() <= SMALL {
                warnings.extend(tals.scan(&Region::passing(bytes.head(SMALL)?.into_owned()))?.1);
            }
            Notes::InRecords { may_have_gaps: tals.may_have_gaps, scan: Box::new(move |bytes| tals.scan(bytes)) }
        }
        None => {
            if header.is_discontinuous {
                warnings.push("it is marked as having gaps, but has no annotation channel that says where.".to_owned());
            }
            Notes::Known(Timeline::default())
        }
    };
    let calibrations = rows.iter().map(|row| calibration(row, encoding, samples)).collect();
    let planar = Planar { file: 0, start, pitch, records, lanes: rows.iter().map(|row| row.lane).collect(), encoding };
    let stored = Stored::new(axes, (Arc::new([Stream::plain(file)]), calibrations), Layout::Planar(planar), notes);
    Ok(Parsed { identity: Some(header.identity), ..Parsed::new(Content::Recording(stored.into()), warnings) })
}

/// All annotations of a file, timed by the clock.
pub fn annotations_of(bytes: &Region) -> Result<Vec<Annotation>> {
    let tals = Tals::of(&Header::parse(bytes, false, &mut Vec::new())?, 0, bytes)?;
    tals.map_or(Ok(Vec::new()), |tals| Ok(tals.scan(bytes)?.0.annotations))
}
