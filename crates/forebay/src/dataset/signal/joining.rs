//! Joining only like with like: in a concatenation, and in a batch.

use std::collections::BTreeMap;
use std::sync::Arc;

use forebay_core::signal::{Axes, Window};
use forebay_core::{Context, DType, Error, Fingerprint, Output, Renumbered, Result, Schema, Slots, Source};
use forebay_signal::check_alike;

use super::{CutFrom, Dataset, Signals, signal_field};
use crate::dataset::{Cell, concat};

impl Dataset {
    fn axes_of(&self, index: u64, cx: &mut Context) -> Result<Option<Axes>> {
        Ok(self.source.signal(index, cx)?.map(|signal| signal.axes().clone()))
    }

    /// Fails if its recordings or saved epochs differ in what their rows or columns stand for. `may_vary` is
    /// asked of the field: `None` if it is not joined, and true if it is padded. Then only another order is refused.
    pub(crate) fn check_batches(&self, may_vary: impl Fn(&str) -> Option<bool>) -> Result<()> {
        // A callable may have made them alike.
        if !matches!(self.lineage.signals, Signals::Recordings) || self.lineage.callables > 0 || self.is_empty() {
            return Ok(());
        }
        let (schema, cx) = (self.schema()?, &mut Context::default());
        let Some(may_vary) = signal_field(schema).and_then(|field| may_vary(&schema[field].name)) else {
            return Ok(());
        };
        let Some(first) = self.axes_of(0, cx)? else { return Ok(()) };
        let name = self.name_of(0);
        for index in 1..self.len() {
            let Some(axes) = self.axes_of(index, cx)? else { continue };
            let is_reordered = || !axes.names().eq(first.names()) && axes.has_channels_of(&first);
            if !may_vary || is_reordered() {
                check_alike(&axes, (&first, &name)).map_err(|error| self.in_recording(error, index))?;
            }
        }
        Ok(())
    }

    /// Fails if saved epochs in `datasets` have one label for two events, or two for one.
    fn check_event_codes(datasets: &[Self]) -> Result<()> {
        let (mut labels, mut events) = (BTreeMap::new(), BTreeMap::new());
        for (number, dataset) in datasets.iter().enumerate() {
            let (schema, mut own) = (dataset.schema()?, Vec::new());
            if schema.position("event").and(schema.position("label")).is_err() || dataset.lineage.callables > 0 {
                return Ok(());
            }
            dataset.scan(&["event", "label"], &|| Ok(()), |values| {
                own.push((Cell::of(values[0])?, Cell::of(values[1])?));
                Ok(())
            })?;
            let differs =
                |known: &BTreeMap<Cell, Cell>, key, value| known.get(key).is_some_and(|earlier| earlier != value);
            if own.iter().any(|(event, label)| differs(&labels, event, label) || differs(&events, label, event)) {
                return Err(Error::shape(format!(
                    "dataset {number} has other codes for its events than an earlier one, so their labels mean different \
                     things. Open all the files in one call, which labels them by the names of the events."
                )));
            }
            events.extend(own.iter().cloned().map(|(event, label)| (label, event)));
            labels.extend(own);
        }
        Ok(())
    }

    /// What the signals of `parts` are once they are joined. Windows must be alike, and those of other recordings are
    /// changed so that `recording` counts on.
    pub(in crate::dataset) fn join_signals(parts: &mut [Self]) -> Result<Signals> {
        let cut_from =
            |part: &Self| if let Signals::Windows(from) = &part.lineage.signals { Some(from.clone()) } else { None };
        if parts.iter().all(|part| matches!(part.lineage.signals, Signals::None)) {
            return Ok(Signals::None);
        }
        let Some(all) = parts.iter().map(cut_from).collect::<Option<Vec<_>>>() else {
            return Self::check_event_codes(parts).map(|()| Signals::Recordings);
        };
        let (mut sets, mut emptied, mut first) = (Vec::<Self>::new(), Vec::new(), None);
        for (number, (part, from)) in parts.iter_mut().zip(&all).enumerate() {
            if !part.is_empty()
                && let Some(axes) = part.axes_of(0, &mut Context::default())?
            {
                let alike = check_alike(&axes, (first.get_or_insert_with(|| axes.clone()), "the first"));
                alike.map_err(|error| error.at(format_args!("dataset {number}")))?;
            }
            let set =
                sets.iter().position(|set| Arc::ptr_eq(&set.source, &from.recordings.source)).unwrap_or(sets.len());
            sets.extend((set == sets.len()).then(|| Self::clone(&from.recordings)));
            let by = sets[..set].iter().map(Self::len).sum();
            emptied.extend(from.emptied.iter().map(|recording| recording + by));
            if by > 0 {
                *part = part.with(Shifted::new(part.source.clone(), by)?);
            }
        }
        // The windows may have been left with the same fields where their recordings were not.
        let bare = |set: &Self| {
            let signals = set.schema()?.iter().filter(|field| field.is_signal);
            set.renamed(signals.map(|field| ("signal", field.name.as_str())))
        };
        let recordings = match &sets[..] {
            [only] => only.clone(),
            _ => concat(&sets).or_else(|_| concat(&sets.iter().map(bare).collect::<Result<Vec<_>>>()?))?,
        };
        emptied.sort_unstable();
        emptied.dedup();
        Ok(Signals::Windows(CutFrom { recordings: recordings.into(), emptied: emptied.into(), ..all[0].clone() }))
    }
}

/// The same windows, whose recordings have higher numbers.
struct Shifted {
    source: Arc<dyn Source>,
    by: u64,
    /// The field `recording`, and the place of each other one.
    field: Option<usize>,
    passing: Vec<Option<usize>>,
}

impl Shifted {
    fn new(source: Arc<dyn Source>, by: u64) -> Result<Self> {
        let schema = source.schema()?;
        let field = schema
            .iter()
            .position(|own| own.name == "recording" && own.dtype == Some(DType::I64) && own.shape.is_empty());
        let passing = (0..schema.len()).map(|own| Some(own).filter(|&own| Some(own) != field)).collect();
        Ok(Self { source, by, field, passing })
    }
}

impl Source for Shifted {
    fn count(&self) -> u64 {
        self.source.count()
    }

    fn schema(&self) -> Result<&Schema> {
        self.source.schema()
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        if let Some((field, window)) = self.field.filter(|&field| out.wants(field)).zip(self.window(index)) {
            out.scalar(field, DType::I64, &window.recording.to_ne_bytes(), cx)?;
        }
        self.source.read(index, &mut Renumbered { out, places: &self.passing }, cx)
    }

    fn read_many(&self, indices: &[u64], field: usize, out: &mut dyn Slots, cx: &mut Context) -> Result<bool> {
        self.passing[field].map_or(Ok(false), |field| self.source.read_many(indices, field, out, cx))
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.step(("shifted", self.by));
        self.source.fingerprint(fingerprint)
    }

    fn below(&self, index: u64) -> Option<(&dyn Source, u64)> {
        Some((&*self.source, index))
    }

    fn window(&self, index: u64) -> Option<Window> {
        self.source.window(index).map(|window| Window { recording: window.recording + self.by, ..window })
    }
}
