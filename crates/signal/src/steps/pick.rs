//! Choosing channels, by name or by type, and pairs of them.

use forebay_core::signal::{Channel, ChannelKind, Finder};
use forebay_core::{Error, ErrorKind, Result, listed};

use super::mix::{Mix, copy};

/// The channel that each of `names` finds. If `may_lack`, only one of them need find any.
pub fn positions(names: &[String], channels: &[Channel], may_lack: bool) -> Result<Vec<Option<usize>>> {
    let finder = Finder::new(channels);
    let found = names.iter().map(|name| finder.find(name)).collect::<Result<Vec<_>>>()?;
    let lacking = found.iter().position(Option::is_none);
    if let Some(lacking) = lacking.filter(|_| !may_lack || found.iter().all(Option::is_none)) {
        return Err(finder.lacks(&names[lacking]));
    }
    if let Some(again) = (1..found.len()).find_map(|i| found[i].filter(|_| found[..i].contains(&found[i]))) {
        return Err(Error::usage(format!("two names find the channel {:?}. Name it once.", channels[again].name)));
    }
    Ok(found)
}

/// A channel that is made up of zeros is marked as bad, so that no reference or measure takes it for data.
pub fn by_name(names: &[String], channels: &[Channel], may_lack: bool) -> Result<Mix> {
    let row = |(name, found): (&String, Option<usize>)| match found {
        Some(position) => copy(Channel { name: name.clone(), ..channels[position] }, position),
        None => (Channel { is_bad: true, ..Channel::new(name, ChannelKind::EEG) }, Vec::new()),
    };
    Ok(names.iter().zip(positions(names, channels, may_lack)?).map(row).collect())
}

pub fn by_kind(kinds: &[ChannelKind], channels: &[Channel]) -> Result<Mix> {
    if !channels.iter().any(|channel| kinds.contains(&channel.kind)) {
        let present: std::collections::BTreeSet<_> = channels.iter().map(|channel| channel.kind.name()).collect();
        let advice = format!("Choose from {}, or give the types with SetChannels.", listed(present, 12));
        return Err(Error::new(ErrorKind::Field, format!("there is no channel of the types {kinds:?}. {advice}")));
    }
    let chosen = channels.iter().cloned().zip(0..).filter(|(channel, _)| kinds.contains(&channel.kind));
    Ok(chosen.map(|(channel, position)| copy(channel, position)).collect())
}

/// The channels that are in no pair, and then the difference of each pair.
pub fn bipolar(pairs: &[(String, String)], channels: &[Channel]) -> Result<Mix> {
    let (finder, mut differences, mut is_used) = (Finder::new(channels), Vec::new(), vec![false; channels.len()]);
    for (first, second) in pairs {
        let (name, anode, cathode) = (format!("{first}-{second}"), finder.get(first)?, finder.get(second)?);
        if anode == cathode || channels.iter().any(|channel| channel.name == name) {
            return Err(Error::usage(format!(
                "{name:?} is there already, or is a channel less itself. Leave that pair out."
            )));
        }
        (is_used[anode], is_used[cathode]) = (true, true);
        let is_bad = channels[anode].is_bad || channels[cathode].is_bad;
        differences.push((
            Channel { is_bad, ..Channel::new(name, channels[anode].kind) },
            vec![(anode, 1.0), (cathode, -1.0)],
        ));
    }
    let others = (0..channels.len()).filter(|&own| !is_used[own]).map(|own| copy(channels[own].clone(), own));
    Ok(others.chain(differences).collect())
}
