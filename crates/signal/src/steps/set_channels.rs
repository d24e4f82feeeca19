//! Telling what a file does not: the names, types, bad marks and positions of its channels.

use std::collections::{HashMap, HashSet};

use forebay_core::signal::{Channel, ChannelKind, Finder, Position, electrode};
use forebay_core::{Error, Result, listed};

use super::mix::{Mix, copy};

/// Where electrodes are.
#[derive(Clone, Debug)]
pub enum Montage {
    /// The 10-05 system, of which the 10-20 system is a part, on the Colin 27 head.
    Standard,
    /// Metres to the right, to the front and up, by name.
    Given(Vec<(String, [f64; 3])>),
}

/// What to change. Names are found as [`Pick`](super::Step::Pick) finds them, and a recording may lack some.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SetChannels {
    /// The present name and the new one. The other changes may use either.
    pub rename: Vec<(String, String)>,
    /// The type of some channels.
    pub types: Vec<(String, ChannelKind)>,
    /// Channels that are bad, besides those that are marked so already.
    pub bads: Vec<String>,
    /// The standard one replaces all positions of electrodes, and a given one those that it names.
    pub montage: Option<Montage>,
}

/// The position in the standard montage of each of `names`.
pub fn standard_positions<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<Option<Position>> {
    let row = |line: &str| {
        let mut cells = line.split('\t');
        let name = cells.next()?.to_lowercase();
        let mut metres = || Some(cells.next()?.parse::<f64>().ok()? / 1e3);
        Some((name, Position::new([metres()?, metres()?, metres()?])?))
    };
    let known: HashMap<_, _> = include_str!("colin27.tsv").lines().filter_map(row).collect();
    names.into_iter().map(|name| known.get(&electrode(name)).copied()).collect()
}

impl SetChannels {
    /// The changed channels, and the names that found none.
    fn change(&self, channels: &[Channel]) -> Result<(Vec<Channel>, Vec<&str>)> {
        let (before, mut renamed, mut lacking) = (Finder::new(channels), channels.to_vec(), Vec::new());
        for (old, new) in &self.rename {
            match before.find(old)? {
                Some(position) => renamed[position].name.clone_from(new),
                None => lacking.push(old.as_str()),
            }
        }
        let mut seen = HashSet::new();
        if let Some(twice) = renamed.iter().find(|own| !self.rename.is_empty() && !seen.insert(&own.name)) {
            return Err(Error::usage(format!("two channels would be called {:?}. Rename the other too.", twice.name)));
        }
        let (after, mut changed) = (Finder::new(&renamed), renamed.clone());
        let find = |name: &str| after.find(name)?.map_or_else(|| before.find(name), |found| Ok(Some(found)));
        let types = self.types.iter().map(|(name, kind)| (name, Some(*kind)));
        for (name, kind) in types.chain(self.bads.iter().map(|name| (name, None))) {
            match (find(name)?, kind) {
                (Some(position), Some(kind)) => changed[position].kind = kind,
                (Some(position), None) => changed[position].is_bad = true,
                (None, _) => lacking.push(name),
            }
        }
        let mut placed = 0;
        match &self.montage {
            None => return Ok((changed, lacking)),
            Some(Montage::Standard) => {
                let positions = standard_positions(renamed.iter().map(|channel| channel.name.as_str()));
                for (channel, position) in changed.iter_mut().zip(positions).filter(|(own, _)| own.kind.is_electrode())
                {
                    (channel.position, placed) = (position, placed + usize::from(position.is_some()));
                }
            }
            Some(Montage::Given(positions)) => {
                for (name, metres) in positions {
                    if let Some(position) = find(name)? {
                        (changed[position].position, placed) = (Position::new(*metres), placed + 1);
                    }
                }
            }
        }
        if placed == 0 {
            let names = listed(changed.iter().map(|channel| format!("{:?}", channel.name)), 5);
            return Err(Error::usage(format!(
                "the montage has none of the channels, such as {names}. Give them its names with rename=, or pass their positions."
            )));
        }
        Ok((changed, lacking))
    }

    pub(super) fn mix(&self, channels: &[Channel]) -> Result<Mix> {
        Ok(self.change(channels)?.0.into_iter().zip(0..).map(|(channel, position)| copy(channel, position)).collect())
    }

    /// The names that find none of `channels`.
    pub fn lacking(&self, channels: &[Channel]) -> Result<Vec<&str>> {
        Ok(self.change(channels)?.1)
    }
}
