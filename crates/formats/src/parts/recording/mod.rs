//! What the formats of recordings share: how samples are laid out and scaled.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod decode;
mod interleaved;
pub mod kinds;
mod planar;
mod source;
mod stored;
pub mod units;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

pub use decode::{Calibration, Encoding, decode};
use forebay_core::fork::lock;
use forebay_core::signal::Channel;
use forebay_core::storage::{Location, Mode};
use forebay_core::{Result, listed};
pub use interleaved::{Buffers, Interleaved};
pub use planar::{Lane, Planar};
pub use source::Recordings;
pub use stored::{Layout, Notes, Sidecar, Stored};

/// What a file holds.
pub enum Content {
    Recording(Box<Stored>),
    /// And the seconds from an event to the first sample of its epoch.
    Epochs(Vec<Epoch>, f64),
    /// Something else of this format, which this names.
    Other(&'static str),
}

/// One saved epoch.
pub struct Epoch {
    pub stored: Stored,
    /// The name of its event.
    pub event: String,
    /// The number that the file has for that name, if it has any.
    pub code: Option<i64>,
}

/// Whose recording it is, and of when.
pub struct Identity {
    pub patient: String,
    /// Year, month and day.
    pub date: Option<[i64; 3]>,
    /// The seconds from midnight to its first sample.
    pub clock: Option<f64>,
}

/// What a file's headers say.
pub struct Parsed {
    pub content: Content,
    /// The files that continue it, or that it names.
    pub companions: Vec<PathBuf>,
    /// What an EDF says of its subject and its date.
    pub identity: Option<Identity>,
    pub warnings: Vec<String>,
}

impl Parsed {
    pub fn new(content: Content, warnings: Vec<String>) -> Self {
        Self { content, companions: Vec::new(), identity: None, warnings }
    }
}

/// What the files of one corpus are opened with.
pub struct Opener {
    pub mode: Mode,
    /// Most recordings have the same channels, which are kept once.
    known: Mutex<HashSet<Arc<[Channel]>>>,
}

impl Opener {
    pub fn new(mode: Mode) -> Self {
        Self { mode, known: Mutex::default() }
    }

    /// `channels`, of which those with the same name are numbered as MNE numbers them.
    pub fn channels(&self, mut channels: Vec<Channel>, warnings: &mut Vec<String>) -> Arc<[Channel]> {
        let mut counts = HashMap::<String, (usize, usize)>::with_capacity(channels.len());
        channels.iter().for_each(|channel| counts.entry(channel.name.clone()).or_default().0 += 1);
        let mut renamed = Vec::new();
        for channel in &mut channels {
            let stem = channel.name.clone();
            while counts[&stem].0 > 1 && counts.contains_key(&channel.name) {
                channel.name = format!("{stem}-{}", counts[&stem].1);
                counts.entry(stem.clone()).and_modify(|(_, next)| *next += 1);
            }
            renamed.extend((channel.name != stem).then(|| format!("{:?}", channel.name)));
        }
        if !renamed.is_empty() {
            warnings.push(format!("channels that have the same name are numbered: {}.", listed(renamed, 6)));
        }
        let mut known = lock(&self.known);
        known.get(&channels[..]).cloned().unwrap_or_else(|| {
            let channels = Arc::<[_]>::from(channels);
            known.insert(channels.clone());
            channels
        })
    }
}

/// The file beside `header` that `name` stands for, wherever the two were written, and in any letter case, as on
/// Windows.
pub fn beside(header: &Location, name: &str) -> Result<Location> {
    let name = name.rsplit(['/', '\\']).next().unwrap_or(name);
    let (exact, folder) = (header.with_file_name(name), header.folder());
    if exact.is_file()? {
        return Ok(exact);
    }
    Ok(folder.list()?.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map_or(exact, |(own, _)| folder.join(own)))
}
