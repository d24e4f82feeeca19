//! One row of a signal: what it measures, where, and how it is found by name.

use std::fmt;

use crate::{Error, ErrorKind, Result, listed};

/// What a channel measures, by MNE's name for that.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ChannelKind(&'static str);

const KINDS: &str = "eeg eog ecg emg stim misc resp bio temperature gsr ecog seeg dbs csd mag grad ref_meg hbo hbr \
    fnirs_cw_amplitude fnirs_fd_ac_amplitude fnirs_fd_phase fnirs_od fnirs_td_gated_amplitude \
    fnirs_td_moments_intensity fnirs_td_moments_mean fnirs_td_moments_variance eyegaze pupil chpi exci ias syst dipole gof";

#[allow(missing_docs)]
impl ChannelKind {
    pub const EEG: Self = Self("eeg");
    pub const EOG: Self = Self("eog");
    pub const MISC: Self = Self("misc");
    /// Codes of events, which are no measurements.
    pub const STIM: Self = Self("stim");

    /// The kind that has `name`, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        KINDS.split(' ').find(|own| own.eq_ignore_ascii_case(name.trim())).map(Self)
    }

    /// As [`named`](Self::named), for a name that the user gave.
    pub fn parse(name: &str) -> Result<Self> {
        Self::named(name).ok_or_else(|| {
            Error::usage(format!("{name:?} is no type of channel. The types are {}.", KINDS.replace(' ', ", ")))
        })
    }

    pub fn name(self) -> &'static str {
        self.0
    }

    /// Whether it is an electrode on or in the head, which is measured against a reference.
    pub fn is_electrode(self) -> bool {
        matches!(self.0, "eeg" | "ecog" | "seeg" | "dbs")
    }

    /// Whether a baseline is taken from it, as in MNE.
    pub fn has_baseline(self) -> bool {
        self.rank() < 4 || matches!(self.0, "eog" | "ecg" | "emg" | "bio" | "ref_meg")
    }

    /// Of the kinds in a recording, those with the least rank are what it is a recording of.
    pub(super) fn rank(self) -> u8 {
        match self.0 {
            "eeg" | "csd" => 0,
            "ecog" | "seeg" | "dbs" => 1,
            "mag" | "grad" => 2,
            name if name.starts_with("hb") || name.starts_with("fnirs") => 3,
            "stim" => 5,
            _ => 4,
        }
    }
}

impl fmt::Debug for ChannelKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Metres to the right, to the front and up, from midway between the ears. It keeps bits, so that it can be hashed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Position([u64; 3]);

impl Position {
    /// `None` for NaN and for all zeros, which files have where they do not know.
    pub fn new(metres: [f64; 3]) -> Option<Self> {
        (metres.iter().all(|own| own.is_finite()) && metres != [0.0; 3]).then(|| Self(metres.map(f64::to_bits)))
    }

    /// The three coordinates.
    pub fn metres(self) -> [f64; 3] {
        self.0.map(f64::from_bits)
    }
}

impl fmt::Debug for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.metres().fmt(f)
    }
}

/// One row of a signal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Channel {
    /// Its name.
    pub name: String,
    /// What it measures.
    pub kind: ChannelKind,
    /// Whether it is marked as bad.
    pub is_bad: bool,
    /// Where its sensor is.
    pub position: Option<Position>,
}

impl Channel {
    /// A good channel whose place is not known.
    pub fn new(name: impl Into<String>, kind: ChannelKind) -> Self {
        Self { name: name.into(), kind, is_bad: false, position: None }
    }
}

/// What EDF labels begin with to say the type of a channel.
const TYPES: [&str; 14] =
    ["eeg", "seeg", "ecog", "dbs", "eog", "ecg", "ekg", "emg", "bio", "resp", "temp", "misc", "sao2", "pol"];
/// What labels end in to say that a channel is measured against a common reference.
const REFERENCES: [&str; 4] = ["-ref", "-le", "-avg", "-ar"];

/// A name without its case, its type, and the dots that pad it.
fn plain(name: &str) -> String {
    let name = name.trim().trim_end_matches('.').to_lowercase();
    match name.split_once(' ') {
        Some((kind, rest)) if TYPES.contains(&kind) => rest.trim_start().to_owned(),
        _ => name,
    }
}

/// The electrode in the name of a channel, in lower case: `fp1` for `EEG FP1-REF`.
pub fn electrode(name: &str) -> String {
    let name = plain(name);
    REFERENCES.iter().find_map(|reference| name.strip_suffix(reference)).unwrap_or(&name).to_owned()
}

/// Finds channels by names as people write them.
pub struct Finder<'a> {
    channels: &'a [Channel],
    /// The plain name of each, and its electrode.
    loose: Vec<(String, String)>,
}

impl<'a> Finder<'a> {
    /// For these channels.
    pub fn new(channels: &'a [Channel]) -> Self {
        Self { channels, loose: channels.iter().map(|own| (plain(&own.name), electrode(&own.name))).collect() }
    }

    fn quoted(&self, positions: impl IntoIterator<Item = usize>) -> String {
        listed(positions.into_iter().map(|i| format!("{:?}", self.channels[i].name)), 40)
    }

    /// The position of the channel that `name` fits best, if it fits any. Several are an error.
    pub fn find(&self, name: &str) -> Result<Option<usize>> {
        let wanted = plain(name);
        let fits: [&dyn Fn(usize) -> bool; 4] = [
            &|i| self.channels[i].name == name,
            &|i| self.channels[i].name.eq_ignore_ascii_case(name),
            &|i| self.loose[i].0 == wanted,
            &|i| self.loose[i].1 == wanted,
        ];
        let mut found = fits.iter().map(|fits| (0..self.channels.len()).filter(|&i| fits(i)).collect::<Vec<_>>());
        match found.find(|found| !found.is_empty()) {
            Some(several) if several.len() > 1 => Err(Error::new(
                ErrorKind::Field,
                format!("{name:?} fits the channels {}. Write the whole name.", self.quoted(several)),
            )),
            found => Ok(found.map(|only| only[0])),
        }
    }

    /// As [`find`](Self::find), for a channel that must be there.
    pub fn get(&self, name: &str) -> Result<usize> {
        self.find(name)?.ok_or_else(|| self.lacks(name))
    }

    /// The error for a name that fits no channel.
    pub fn lacks(&self, name: &str) -> Error {
        let message = if self.channels.iter().all(|channel| channel.name.is_empty()) {
            format!(
                "{name:?} cannot be found, since plain arrays have no channel names, and a callable that changes their \
                 number loses them. Apply the step to recordings or their windows."
            )
        } else {
            let by_type = ChannelKind::named(name)
                .map_or(String::new(), |kind| format!(" For a type, use Pick(types={kind:?})."));
            let names = self.quoted(0..self.channels.len());
            format!(
                "there is no channel {name:?}. Choose from {names}, or leave the recording out with take().{by_type}"
            )
        };
        Error::new(ErrorKind::Field, message)
    }
}
