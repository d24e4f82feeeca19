//! The measurement info: channels, rate and date.

use forebay_core::signal::{Channel, ChannelKind, Position};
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
const CHANNEL_POSITION: i32 = 255;
const CHANNEL_UNIT: i32 = 256;
const CHANNEL_NAME: i32 = 258;
const CHANNEL_COIL: i32 = 350;
const NAME_LIST: i32 = 3507;

pub struct Sensor {
    pub channel: Channel,
    /// Raw data is multiplied by both, and epochs only by the second.
    pub range: f64,
    pub calibration: f64,
    /// The codes of its kind, its coil and its unit.
    codes: [i32; 3],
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

fn kind([kind, coil, unit]: [i32; 3]) -> ChannelKind {
    let name = match (kind, coil) {
        // Tesla for each metre.
        (1, _) if unit == 201 => "grad",
        (1, _) => "mag",
        (2, 6) => "csd",
        (2, _) => "eeg",
        (3, _) => "stim",
        (102, _) => "bio",
        (202, _) => "eog",
        (301, _) => "ref_meg",
        (302, _) => "emg",
        (402, _) => "ecg",
        (602, _) => "resp",
        (700..=709, _) => "chpi",
        (802, _) => "seeg",
        (803, _) => "dbs",
        (900, _) => "syst",
        (902, _) => "ecog",
        (910, _) => "ias",
        (920, _) => "exci",
        (1000, _) => "dipole",
        (1001, _) => "gof",
        (1100, 300) => "hbo",
        (1100, 301) => "hbr",
        (1100, 302) => "fnirs_cw_amplitude",
        (1100, 303) => "fnirs_od",
        (1100, 304) => "fnirs_fd_ac_amplitude",
        (1100, 305) => "fnirs_fd_phase",
        (1100, 306) => "fnirs_td_gated_amplitude",
        (1100, 307) => "fnirs_td_moments_intensity",
        (1100, 308) => "fnirs_td_moments_mean",
        (1100, 309) => "fnirs_td_moments_variance",
        (1200, _) => "temperature",
        (1300, _) => "gsr",
        (1400, 400) => "eyegaze",
        (1400, 401) => "pupil",
        _ => "misc",
    };
    ChannelKind::named(name).unwrap_or(ChannelKind::MISC)
}

fn sensor(fif: &Fif, tag: Tag) -> Result<Sensor> {
    let bytes = fif.bytes(tag)?;
    let (words, name) = match bytes.get(80..96) {
        Some(name) => (bytes.as_chunks().0, name.split(|&byte| byte == 0).next().unwrap_or(name)),
        None => return Err(Error::damaged("a channel's description is too short")),
    };
    let (codes, float) =
        ([2, 5, 18].map(|at| i32::from_be_bytes(words[at])), |at: usize| f32::from_be_bytes(words[at]).into());
    let position = Position::new([6, 7, 8].map(float));
    let channel = Channel { position, ..Channel::new(String::from_utf8_lossy(name), ChannelKind::MISC) };
    Ok(Sensor { channel, range: float(3), calibration: float(4), codes })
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
        for Sensor { channel, range, calibration, codes } in &mut sensors {
            channel.is_bad = bad.contains(&channel.name);
            for &tag in more.next().iter().flat_map(|block| &block.tags) {
                match tag.kind {
                    CHANNEL_NAME => channel.name = fif.text(tag)?,
                    CHANNEL_KIND => codes[0] = fif.number(tag)? as i32,
                    CHANNEL_COIL => codes[1] = fif.number(tag)? as i32,
                    CHANNEL_UNIT => codes[2] = fif.number(tag)? as i32,
                    CHANNEL_POSITION => {
                        channel.position = fif.numbers(tag)?.first_chunk().copied().and_then(Position::new)
                    }
                    CHANNEL_RANGE => *range = fif.number(tag)?,
                    CHANNEL_CALIBRATION => *calibration = fif.number(tag)?,
                    _ => {}
                }
            }
            channel.kind = kind(*codes);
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
