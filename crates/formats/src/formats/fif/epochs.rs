//! Saved epochs: one matrix of (epochs, channels, times), and an event for each epoch.

use std::collections::HashMap;

use forebay_core::{Error, Result};

use super::tags::{Block, Fif};
use crate::parts::recording::Planar;

/// The second is what MNE wrote before version 0.11.
const BLOCKS: [i32; 2] = [373, 122];
const PROJECTOR: i32 = 314;
const EVENTS: i32 = 361;

const EVENT_NAMES: i32 = 206;
const FIRST_SAMPLE: i32 = 208;
const LAST_SAMPLE: i32 = 209;
const DATA: i32 = 302;
const IS_ACTIVE: i32 = 3560;
const EVENT_LIST: i32 = 3561;
/// The three axes and their number, after the numbers of the matrix.
const AXES_BYTES: u64 = 16;

pub fn block(fif: &Fif) -> Option<&Block> {
    BLOCKS.iter().find_map(|&kind| fif.blocks(kind).next())
}

/// Whether it has projectors that have not been applied to its values.
pub fn has_delayed_projectors(fif: &Fif) -> bool {
    fif.blocks(PROJECTOR)
        .any(|block| block.find(IS_ACTIVE).is_none_or(|tag| fif.number(tag).is_ok_and(|flag| flag == 0.0)))
}

/// The samples from an event to the start of its epoch.
pub fn first_sample(fif: &Fif) -> Result<f64> {
    block(fif).and_then(|block| block.find(FIRST_SAMPLE)).map_or(Ok(0.0), |tag| fif.number(tag))
}

/// The epochs in part `file`, each with the code and the name of its event.
pub fn read((fif, file): (&Fif, usize), channels: usize) -> Result<Vec<(Planar, i64, String)>> {
    let find = |kind, what| {
        let tag = block(fif).and_then(|block| block.find(kind));
        tag.ok_or_else(|| Error::damaged(format_args!("its epochs lack their {what}")))
    };
    let samples =
        fif.number(find(LAST_SAMPLE, "last sample")?)? - fif.number(find(FIRST_SAMPLE, "first sample")?)? + 1.0;
    let (data, events) = (find(DATA, "values")?, fif.blocks(EVENTS).next());
    let list = events.and_then(|block| block.find(EVENT_LIST)).map_or(Ok(Vec::new()), |tag| fif.numbers(tag))?;
    let names = events.and_then(|block| block.find(EVENT_NAMES)).map_or(Ok(String::new()), |tag| fif.text(tag))?;
    let pairs = names.split(';').filter_map(|pair| pair.rsplit_once(':'));
    let names: HashMap<i64, &str> = pairs.filter_map(|(name, code)| Some((code.parse().ok()?, name))).rev().collect();

    let (encoding, count) = (data.encoding()?, list.len() / 3);
    let pitch = (channels as u64 * encoding.size() as u64).saturating_mul(samples as u64);
    if samples as u32 == 0 || pitch > 1 << 31 || pitch * count as u64 + AXES_BYTES != data.size {
        return Err(Error::damaged(format_args!(
            "its {} bytes of values are not {count} epochs of {channels} channels and {samples} samples",
            data.size
        )));
    }
    let lanes = Planar::even_lanes(channels, samples as u64, encoding);
    let epoch = |(event, number): (&[f64], u64)| {
        let planar =
            Planar { file, start: data.offset + number * pitch, pitch, records: 1, lanes: lanes.clone(), encoding };
        let code = event[2] as i64;
        (planar, code, names.get(&code).map_or_else(|| code.to_string(), |&name| name.to_owned()))
    };
    Ok(list.chunks_exact(3).zip(0..).map(epoch).collect())
}
