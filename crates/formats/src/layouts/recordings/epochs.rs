//! Saved epochs of several files as one dataset: one label for each event, and one order of channels.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use forebay_core::signal::Signal;
use forebay_core::{Error, Kind, Result};

use super::entries::Entry;
use crate::layouts::labels::Labelled;
use crate::parts::column::Column;
use crate::parts::recording::{Content, Epoch};

/// The files that have epochs, each with those and the time of their first sample.
fn files(entries: &[Entry]) -> impl Iterator<Item = (&Path, &[Epoch], f64)> + Clone {
    entries.iter().filter_map(|entry| match &entry.parsed.content {
        Content::Epochs(epochs, tmin) if !epochs.is_empty() => Some((&*entry.path, &epochs[..], *tmin)),
        _ => None,
    })
}

/// The fields `label` and `event` for events with these names and codes. The codes are the labels if each stands for
/// one name, and otherwise the places of the sorted names are.
pub fn labelled<'a>(events: &[(&'a str, Option<i64>)], warnings: &mut Vec<String>) -> Labelled {
    let (mut codes, mut names) = (HashMap::new(), HashMap::new());
    let differs = |&&(name, code): &&(&'a str, Option<i64>)| {
        code.is_none() || *codes.entry(name).or_insert(code) != code || *names.entry(code).or_insert(name) != name
    };
    let odd = events.iter().find(differs);
    let classes: Option<Vec<_>> = odd.map(|_| {
        events.iter().map(|(name, _)| *name).collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect()
    });
    if let Some((name, Some(code))) = odd {
        warnings.push(format!(
            "The epochs have different codes for their events, such as {code} for {name:?}. So a label is not a code, \
             but the place of the event's name in .classes."
        ));
    }
    let label = |&(name, code): &(&str, Option<i64>)| {
        classes.as_ref().map_or(code, |classes| Some(classes.partition_point(|own| own.as_str() < name) as i64))
    };
    let names: Vec<_> = events.iter().map(|(name, _)| Some(name)).collect();
    Labelled {
        columns: vec![
            Column::integers("label", events.iter().map(label)),
            Column::strings("event", Kind::Text, &names),
        ],
        classes,
    }
}

/// The fields of the epochs in `entries`, if they have any.
pub fn fields(entries: &[Entry], warnings: &mut Vec<String>) -> Option<Labelled> {
    let events: Vec<_> =
        files(entries).flat_map(|(_, epochs, _)| epochs).map(|own| (own.event.as_str(), own.code)).collect();
    (!events.is_empty()).then(|| labelled(&events, warnings))
}

/// Checks that the epochs start at one time. If they have the same channels in several orders, returns the first.
pub fn channel_order(entries: &[Entry], warnings: &mut Vec<String>) -> Result<Option<Vec<String>>> {
    let mut all = files(entries).map(|(path, epochs, tmin)| (path, epochs[0].stored.axes(), tmin));
    let Some((first, axes, tmin)) = all.next() else { return Ok(None) };
    if let Some((path, _, own)) =
        all.clone().find(|(_, own, start)| (start - tmin).abs() * own.sfreq.min(axes.sfreq) > 0.75)
    {
        let advice = "Crop them to the same times, or open them apart.";
        let message =
            format!("its epochs start at {own:.4} s, and those of {} at {tmin:.4} s. {advice}", first.display());
        return Err(Error::shape(message).in_file(path));
    }
    let has_others = all.clone().any(|(_, own, _)| !own.has_channels_of(axes));
    if let Some((path, ..)) = all.clone().find(|(_, own, _)| !(own.has_rate(axes.sfreq) && own.has_channels_of(axes))) {
        let advice = "Make them alike with Pick and Resample.";
        warnings.push(format!("{}: its rate or its channels differ from the first file's. {advice}", path.display()));
    }
    Ok((!has_others && all.any(|(_, own, _)| !own.names().eq(axes.names())))
        .then(|| axes.names().map(str::to_owned).collect()))
}
