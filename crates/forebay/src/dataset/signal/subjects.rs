//! Whose each sample is, so that a split can keep a subject on one side.

use std::sync::Arc;

use forebay_core::words::Word;
use forebay_core::{Collector, Context, Renumbered, Result, Schema, Source, Value};

use super::{Dataset, Signals};
use crate::dataset::Cell;

/// The field that names the subject.
fn subject_field(schema: &Schema) -> Option<usize> {
    let names = |own: &forebay_core::Field| Word::Subject.names(&own.name) && own.shape.is_empty();
    schema.position("subject").ok().or_else(|| schema.iter().position(names))
}

fn cell((source, index): (&dyn Source, u64), field: usize, cx: &mut Context) -> Result<Cell> {
    let places: Vec<_> = (0..source.schema()?.len()).map(|own| (own == field).then_some(0)).collect();
    let mut value = Collector(vec![Value::Missing]);
    cx.vouched(|cx| source.read(index, &mut Renumbered { out: &mut value, places: &places }, cx))?;
    Cell::of(&value.0[0])
}

fn downwards(source: &dyn Source, index: u64) -> impl Iterator<Item = (&dyn Source, u64)> {
    std::iter::successors(Some((source, index)), |(source, index)| source.below(*index))
}

/// The subject of a sample, also if that field has been left out since.
fn subject(source: &dyn Source, index: u64, cx: &mut Context) -> Result<Cell> {
    for (source, index) in downwards(source, index) {
        if let Some(field) = subject_field(source.schema()?) {
            return cell((source, index), field, cx);
        }
    }
    Ok(Cell::Missing)
}

/// For a window that was converted, which only its fields show, the number of its recording.
fn stored_recording(source: &dyn Source, index: u64) -> Result<Option<Cell>> {
    let (stored, index) = downwards(source, index).last().unwrap_or((source, index));
    let schema = stored.schema()?;
    let [Some(field), Some(_), Some(_)] =
        ["recording", "start", "stop"].map(|name| schema.names().position(|own| own == name))
    else {
        return Ok(None);
    };
    cell((stored, index), field, &mut Context::default()).map(Some)
}

/// Gives each sample's subject or, where that is not known, what stands for its recording.
pub struct Owners {
    source: Arc<dyn Source>,
    recordings: Option<Arc<Dataset>>,
    /// The recording of the last window, and its owner.
    last: Option<(u64, Cell)>,
    cx: Context,
}

impl Owners {
    pub fn of(&mut self, index: u64) -> Result<Cell> {
        let recording = self.source.window(index).map(|window| window.recording);
        if let Some((_, owner)) = self.last.as_ref().filter(|(last, _)| Some(*last) == recording) {
            return Ok(owner.clone());
        }
        let (source, own) = match self.recordings.as_ref().zip(recording) {
            Some((recordings, recording)) => (&*recordings.source, recording),
            None => (&*self.source, index),
        };
        let mut owner = subject(&*self.source, index, &mut self.cx)?;
        if owner == Cell::Missing {
            owner = subject(source, own, &mut self.cx)?;
        }
        if owner == Cell::Missing {
            let number = if recording.is_none() { stored_recording(source, own)? } else { None };
            // Bytes, which no subject's name or number equals.
            owner = Cell::Bytes(match (number, source.origin(own)) {
                (Some(number), _) => format!("{number:?}").into(),
                (None, Some(path)) => path.into_os_string().into_encoded_bytes(),
                (None, None) => own.to_be_bytes().into(),
            });
        }
        self.last = recording.map(|recording| (recording, owner.clone()));
        Ok(owner)
    }
}

impl Dataset {
    /// `None` unless the samples are recordings or windows.
    pub(in crate::dataset) fn owners(&self) -> Result<Option<Owners>> {
        let recordings = match &self.lineage.signals {
            Signals::Recordings => None,
            Signals::Windows(from) => Some(from.recordings.clone()),
            Signals::None if !self.is_empty() && stored_recording(&*self.source, 0)?.is_some() => None,
            Signals::None => return Ok(None),
        };
        Ok(Some(Owners { source: self.source.clone(), recordings, last: None, cx: Context::default() }))
    }
}
