//! Passes over the recordings of a dataset, side by side, and what they find to warn of.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use forebay_core::signal::Signal;
use forebay_core::{Context, Error, Result, listed, parallel};
use forebay_signal::{Cutter, Labels, Windows};

use crate::dataset::{Dataset, Interrupt};

pub struct Passes<'a> {
    pub recordings: &'a Dataset,
    pub interrupt: Interrupt<'a>,
    pub warnings: Vec<String>,
}

/// The labels that windows get.
#[derive(Default)]
pub struct Labelling {
    pub labels: Labels,
    /// The name of each label, if the labels are 0, 1 and so on.
    pub classes: Option<Arc<[String]>>,
}

/// Texts that share a label are joined.
fn classes<'a>(labels: impl Iterator<Item = (&'a str, i64)>) -> Option<Arc<[String]>> {
    let mut texts = BTreeMap::<i64, Vec<&str>>::new();
    labels.for_each(|(text, label)| texts.entry(label).or_default().push(text));
    texts.keys().copied().eq(0..texts.len() as i64).then(|| texts.values().map(|texts| texts.join("|")).collect())
}

/// The texts that `wanted` stands for: itself or, if it is none of the `known`, those under it, as `go/left` is under
/// `go`.
fn meant<'a>(wanted: &str, known: &'a BTreeSet<String>) -> Vec<&'a String> {
    let is_under = |text: &&String| text.strip_prefix(wanted).is_some_and(|rest| rest.starts_with('/'));
    known.get(wanted).map_or_else(|| known.iter().filter(is_under).collect(), |text| vec![text])
}

fn quoted<'a>(texts: impl IntoIterator<Item = &'a String>) -> String {
    listed(texts.into_iter().map(|text| format!("{text:?}")), 20)
}

impl Passes<'_> {
    /// Does `work` for each recording, and hears an interrupt after every `step` of them.
    pub fn each<T: Send>(
        &mut self,
        step: usize,
        work: impl Fn(usize, &mut Context) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (recordings, mut results) = (self.recordings, Vec::new());
        for start in (0..recordings.len() as usize).step_by(step) {
            let one = |index| {
                let mut cx = Context::default();
                let result =
                    cx.vouched(|cx| work(index, cx)).map_err(|error| recordings.in_recording(error, index as u64))?;
                Ok((result, cx.warnings))
            };
            for (result, warnings) in parallel::map(start..(recordings.len() as usize).min(start + step), one)? {
                results.push(result);
                let room = 8usize.saturating_sub(self.warnings.len());
                let new = warnings.into_iter().map(String::from).filter(|warning| !self.warnings.contains(warning));
                self.warnings.extend(new.take(room).collect::<Vec<_>>());
            }
            (self.interrupt)()?;
        }
        Ok(results)
    }

    /// Warns that some recordings are as `what` says.
    pub fn warn_of(&mut self, recordings: impl Iterator<Item = usize>, what: &str) {
        let names: Vec<_> = recordings.map(|recording| self.recordings.name_of(recording as u64)).collect();
        if !names.is_empty() {
            let (count, all) = (names.len(), self.recordings.len());
            self.warnings.push(format!("{count} of the {all} recordings {what}: {}.", listed(names, 3)));
        }
    }

    /// `None` for windows without labels.
    pub fn labelling(
        &mut self,
        signals: &[Arc<dyn Signal>],
        (windows, cutter): (&Windows, &Cutter),
    ) -> Result<Option<Labelling>> {
        let given = match &windows.events {
            None if windows.label_from.is_empty() => return Ok(None),
            None => Some(windows.label_from.clone()),
            Some(events) => events.labels.clone(),
        };
        let texts = self.each(4 * parallel::cores(), |recording, cx| cutter.texts(&*signals[recording], cx))?;
        let known: BTreeSet<_> = texts.iter().flatten().cloned().collect();
        let stim = windows.epochs.as_ref().and_then(|epochs| epochs.stim.as_ref());
        let numbered =
            |(text, place): (&String, i64)| (text.clone(), stim.and_then(|_| text.parse().ok()).unwrap_or(place));
        let given = given.unwrap_or_else(|| known.iter().zip(0..).map(numbered).collect());
        // A longer text is the more particular, and so comes later.
        let mut by_length: Vec<_> = given.iter().collect();
        by_length.sort_by_key(|(text, _)| text.len());
        let under = |(text, label): &(String, i64)| {
            meant(text, &known).into_iter().map(|own| (own.clone(), *label)).collect::<Vec<_>>()
        };
        let labels: Labels = by_length.into_iter().flat_map(under).collect();

        let absent = quoted(given.iter().map(|(text, _)| text).filter(|text| meant(text, &known).is_empty()));
        if windows.events.is_some() && !signals.is_empty() {
            if known.is_empty() {
                let message = stim.map_or(
                    "no recording has an annotation that marks an event. Those that begin with \"bad\" or \"edge\" do \
                     not. For the codes of a trigger channel use epochs(stim=...), and for no events windows()."
                        .to_owned(),
                    |stim| {
                        format!(
                            "the channel {stim:?} never steps up, in any recording. Name another, or leave out stim=."
                        )
                    },
                );
                return Err(self.recordings.in_recording(Error::usage(message), 0));
            } else if labels.is_empty() {
                let present = quoted(&known);
                return Err(Error::usage(format!(
                    "no recording has any of the events [{absent}]. Choose from {present}."
                )));
            }
            let lacks = |&recording: &usize| !texts[recording].iter().any(|text| labels.contains_key(text));
            self.warn_of((0..signals.len()).filter(lacks), "have none of the events");
        }
        if !absent.is_empty() && !signals.is_empty() {
            self.warnings.push(format!("No recording has the events {absent}. There are [{}].", quoted(&known)));
        }
        let background = windows.events.is_none().then_some(("background", windows.background));
        let names = background.into_iter().chain(given.iter().map(|(text, label)| (text.as_str(), *label)));
        Ok(Some(Labelling { classes: classes(names), labels }))
    }
}
