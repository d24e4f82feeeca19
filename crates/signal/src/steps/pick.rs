//! Choosing channels by name.

use std::ops::Range;
use std::sync::Arc;

use forebay_core::signal::{Axes, Channel, Picks, Rows, Signal};
use forebay_core::{CompressedSize, Context, Error, ErrorKind, Result, listed};

/// What EDF labels begin with to say the type of a channel.
const TYPES: [&str; 14] =
    ["eeg", "seeg", "ecog", "dbs", "eog", "ecg", "ekg", "emg", "bio", "resp", "temp", "misc", "sao2", "pol"];
/// What labels end in to say that a channel is measured against a common reference.
const REFERENCES: [&str; 4] = ["-ref", "-le", "-avg", "-ar"];

/// The channels that some names find.
#[derive(Clone)]
pub struct Choice {
    pub positions: Arc<[usize]>,
    /// Under the names that found them.
    channels: Arc<[Channel]>,
}

/// A name without its case, its type, and the dots that pad it.
fn plain(name: &str) -> String {
    let name = name.trim().trim_end_matches('.').to_lowercase();
    match name.split_once(' ') {
        Some((kind, rest)) if TYPES.contains(&kind) => rest.trim_start().to_owned(),
        _ => name,
    }
}

fn find(name: &str, channels: &[Channel], plain_names: &[String]) -> Result<usize> {
    let wanted = plain(name);
    let is_referenced = |own: &str| own.strip_prefix(&wanted).is_some_and(|rest| REFERENCES.contains(&rest));
    let fits: [&dyn Fn(usize) -> bool; 4] = [
        &|i| channels[i].name == name,
        &|i| channels[i].name.eq_ignore_ascii_case(name),
        &|i| plain_names[i] == wanted,
        &|i| is_referenced(&plain_names[i]),
    ];
    let mut found = fits.iter().map(|fits| (0..channels.len()).filter(|&i| fits(i)).collect::<Vec<_>>());
    let names = |positions: &[usize]| listed(positions.iter().map(|&i| format!("{:?}", channels[i].name)), 40);
    let message = match found.find(|found| !found.is_empty()).as_deref() {
        Some(&[only]) => return Ok(only),
        Some(several) => format!("{name:?} fits the channels {}. Write the whole name.", names(several)),
        None if plain_names.iter().all(String::is_empty) => format!(
            "{name:?} cannot be found, since plain arrays have no channel names, and a callable that changes their \
             number loses them. Apply the step to recordings or their windows."
        ),
        None => format!(
            "there is no channel {name:?}. Choose from {}, or leave the recording out with take().",
            names(&(0..channels.len()).collect::<Vec<_>>())
        ),
    };
    Err(Error::new(ErrorKind::Field, message))
}

impl Choice {
    pub fn of(names: &[String], channels: &[Channel]) -> Result<Self> {
        let plain_names: Vec<_> = channels.iter().map(|channel| plain(&channel.name)).collect();
        let positions = names.iter().map(|name| find(name, channels, &plain_names)).collect::<Result<Arc<[_]>>>()?;
        if let Some(again) = (1..positions.len()).find(|&i| positions[..i].contains(&positions[i])) {
            let name = &channels[positions[again]].name;
            return Err(Error::usage(format!("two names find the channel {name:?}. Name it once.")));
        }
        let renamed = |(name, &position): (&String, &usize)| Channel { name: name.clone(), ..channels[position] };
        Ok(Self { channels: names.iter().zip(&*positions).map(renamed).collect(), positions })
    }
}

pub struct Picked {
    source: Arc<dyn Signal>,
    positions: Arc<[usize]>,
    axes: Axes,
}

impl Picked {
    pub fn new(Choice { positions, channels }: Choice, source: Arc<dyn Signal>) -> Self {
        Self { axes: Axes { channels, ..*source.axes() }, positions, source }
    }

    fn stored(&self, channels: &[usize]) -> Picks {
        channels.iter().map(|&channel| self.positions[channel]).collect()
    }
}

impl Signal for Picked {
    fn axes(&self) -> &Axes {
        &self.axes
    }

    fn read(&self, channels: &[usize], times: Range<u64>, to: Rows, cx: &mut Context) -> Result<()> {
        self.source.read(&self.stored(channels), times, to, cx)
    }

    fn source(&self) -> Option<&dyn Signal> {
        Some(&*self.source)
    }

    fn compressed(&self, channels: &[usize]) -> CompressedSize {
        self.source.compressed(&self.stored(channels))
    }
}
