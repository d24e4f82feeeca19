//! The measurement info: channels, rate and date.

use forebay_core::signal::{Channel, ChannelKind};
use forebay_core::{Error, Result};

use super::tags::{Fif, Tag};

const MEASUREMENT: i32 = 100;
const INFO: i32 = 101;
/// What did not fit into a channel's structure, such as a long name.
const MORE_OF_CHANNEL: i32 = 113;
const BAD_CHANNELS: i32 = 359;

const BLOCK_ID: i32 = 103;
const PARENT_BLOCK_ID: i32 = 110;
const CHANNEL_COUNT: i32 = 200;
const RATE: i32 = 201;
const CHANNEL: i32 = 203;
pub const DATE: i32 = 204;
const CHANNEL_KIND: i32 = 252;
const CHANNEL_RANGE: i32 = 253;
const CHANNEL_CALIBRATION: i32 = 254;
const CHANNEL_NAME: i32 = 258;
const NAME_LIST: i32 = 3507;

pub struct Sensor {
    pub channel: Channel,
    /// Raw data is multiplied by both, and epochs only by the second.
    pub range: f64,
    pub calibration: f64,
}

pub struct Info {
    pub sensors: Vec<Sensor>,
    pub sfreq: f64,
    /// When sample 0 was taken.
    pub date: Option<Date>,
}

/// Seconds and microseconds.
pub type Date = [f64; 2];

/// The date in `numbers`, unless it is the one that stands for none.
pub fn date(numbers: &[f64]) -> Option<Date> {
    Some([*numbers.first()?, numbers.get(1).copied().unwrap_or(0.0)]).filter(|&date| date != [0.0, f64::from(i32::MAX)])
}

fn kind(code: i32) -> ChannelKind {
    match code {
        2 => ChannelKind::Eeg,
        3 => ChannelKind::Trigger,
        _ => ChannelKind::Other,
    }
}

fn sensor(fif: &Fif, tag: Tag) -> Result<Sensor> {
    let bytes = fif.bytes(tag)?;
    let (words, name) = match bytes.get(80..96) {
        Some(name) => (bytes.as_chunks().0, name.split(|&byte| byte == 0).next().unwrap_or(name)),
        None => return Err(Error::damaged("a channel's description is too short")),
    };
    let channel = Channel {
        name: String::from_utf8_lossy(name).into_owned(),
        kind: kind(i32::from_be_bytes(words[2])),
        is_bad: false,
    };
    Ok(Sensor { channel, range: f32::from_be_bytes(words[3]).into(), calibration: f32::from_be_bytes(words[4]).into() })
}

impl Info {
    pub fn read(fif: &Fif) -> Result<Self> {
        let lacks = |what| Error::damaged(format_args!("its measurement info lacks {what}"));
        let block = fif.within(MEASUREMENT, INFO).next().ok_or_else(|| lacks("all its tags"))?;
        let mut sensors = block.all(CHANNEL).map(|tag| sensor(fif, tag)).collect::<Result<Vec<_>>>()?;
        let count = fif.number(block.find(CHANNEL_COUNT).ok_or_else(|| lacks("the number of channels"))?)?;
        if count != sensors.len() as f64 || sensors.is_empty() {
            return Err(Error::damaged(format_args!(
                "its number of channels is {count}, and it describes {}",
                sensors.len()
            )));
        }
        let sfreq = fif.number(block.find(RATE).ok_or_else(|| lacks("the sampling frequency"))?)?;
        if !(sfreq > 0.0 && sfreq.is_finite()) {
            return Err(Error::damaged(format_args!("its sampling frequency is {sfreq}")));
        }
        let bad = fif.names(fif.blocks(BAD_CHANNELS).filter_map(|block| block.find(NAME_LIST)).last())?;
        let mut more = fif.within(INFO, MORE_OF_CHANNEL);
        for Sensor { channel, range, calibration } in &mut sensors {
            channel.is_bad = bad.contains(&channel.name);
            for &tag in more.next().iter().flat_map(|block| &block.tags) {
                match tag.kind {
                    CHANNEL_NAME => channel.name = fif.text(tag)?,
                    CHANNEL_KIND => channel.kind = kind(fif.number(tag)? as i32),
                    CHANNEL_RANGE => *range = fif.number(tag)?,
                    CHANNEL_CALIBRATION => *calibration = fif.number(tag)?,
                    _ => {}
                }
            }
            channel.is_bad |= bad.contains(&channel.name);
            if !(*range * *calibration).is_finite() {
                return Err(Error::damaged(format_args!(
                    "the calibration of the channel {:?} is no number",
                    channel.name
                )));
            }
        }
        let measurement = fif.blocks(MEASUREMENT).next();
        let id = block
            .find(PARENT_BLOCK_ID)
            .or(block.find(BLOCK_ID))
            .or(measurement.and_then(|block| block.find(BLOCK_ID)))
            .or(fif.id());
        let date = match (block.find(DATE), id) {
            (Some(tag), _) => date(&fif.numbers(tag)?),
            (None, Some(id)) => fif.numbers(id)?.get(3..).and_then(date),
            (None, None) => None,
        };
        Ok(Self { sensors, sfreq, date })
    }
}
