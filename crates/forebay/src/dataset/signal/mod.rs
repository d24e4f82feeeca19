//! Datasets of recordings, and of their windows.

mod computed;
mod joining;
mod map;
mod passes;
mod sequences;
mod subjects;
mod windows;

use std::path::PathBuf;
use std::sync::Arc;

use forebay_core::signal::{Signal, Window};
use forebay_core::{Context, Error, Result, Schema};

pub(super) use subjects::Owners;

use super::subset::Indices;
use super::{Cell, Dataset, Interrupt};

/// What a dataset's signals are.
#[derive(Clone, Default)]
pub(crate) enum Signals {
    /// It has none.
    #[default]
    None,
    Recordings,
    /// Windows that all have one rate and one set of channels.
    Windows(CutFrom),
}

/// What windows were cut from.
#[derive(Clone)]
pub(crate) struct CutFrom {
    recordings: Arc<Dataset>,
    /// The fields that a window has from its recording.
    inherited: Arc<[String]>,
    /// The recordings that belong to these windows, and gave none.
    emptied: Arc<[u64]>,
}

impl Signals {
    /// Those of a subset, which stands only for the samples that it has.
    pub(super) fn of_subset(&self) -> Self {
        match self {
            Self::Windows(from) => Self::Windows(CutFrom { emptied: Arc::default(), ..from.clone() }),
            other => other.clone(),
        }
    }
}

/// The position of the field that holds signals.
fn signal_field(schema: &Schema) -> Option<usize> {
    schema.iter().position(|field| field.is_signal)
}

fn no_recordings() -> Error {
    Error::usage(
        "this dataset has no recordings. They come from fb.open on EDF, BDF, FIF, BrainVision or EEGLAB files \
         outside archives, and from fb.from_mne, and last as long as their field \"signal\" is kept.",
    )
}

impl Dataset {
    /// Recordings that a source hands up.
    #[doc(hidden)]
    pub fn from_recordings(source: Arc<dyn forebay_core::Source>, classes: Option<Vec<String>>) -> Self {
        let mut dataset = Self::from_source(source);
        (dataset.lineage.signals, dataset.lineage.classes) = (Signals::Recordings, classes.map(Into::into));
        dataset
    }

    /// The recordings: the samples themselves or, for windows, those that their field `recording` numbers.
    pub fn recordings(&self) -> Result<&Self> {
        match &self.lineage.signals {
            Signals::None => Err(no_recordings()),
            Signals::Recordings => Ok(self),
            Signals::Windows(from) => Ok(&from.recordings),
        }
    }

    /// Where sample `index` was cut out, if it is a window.
    #[doc(hidden)]
    pub fn window(&self, index: u64) -> Result<Option<Window>> {
        Ok(self.source.window(self.checked(index.into())?))
    }

    /// For windows, the recordings of which none is left, and their numbers.
    #[doc(hidden)]
    pub fn emptied(&self) -> Option<(Self, &[u64])> {
        let Signals::Windows(from) = &self.lineage.signals else { return None };
        Some((from.recordings.subset(Indices::Listed(from.emptied.to_vec())), &from.emptied))
    }

    /// The signals of the subset that meets `conditions`. An emptied recording stays if it meets those on its fields.
    pub(super) fn signals_where(&self, conditions: &[(String, Vec<Cell>)], interrupt: Interrupt) -> Result<Signals> {
        let Signals::Windows(from) = &self.lineage.signals else { return Ok(self.lineage.signals.clone()) };
        let (mut emptied, schema) = (from.emptied.to_vec(), from.recordings.schema()?);
        for (name, cells) in conditions {
            let own = [name.as_str(), name.trim_start_matches("recording_")]
                .into_iter()
                .find(|own| schema.position(own).is_ok());
            if name == "recording" {
                emptied.retain(|&recording| cells.contains(&Cell::Integer(recording.into())));
            } else if let Some(own) = own.filter(|_| from.inherited.contains(name) && !emptied.is_empty()) {
                let those = from.recordings.subset(Indices::Listed(emptied.clone()));
                let kept = those.meeting(&[(own.to_owned(), cells.clone())], interrupt)?;
                emptied = kept.iter().map(|position| emptied[position as usize]).collect();
            }
        }
        Ok(Signals::Windows(CutFrom { emptied: emptied.into(), ..from.clone() }))
    }

    fn name_of(&self, recording: u64) -> String {
        self.source.origin(recording).map_or(format!("recording {recording}"), |path| path.display().to_string())
    }

    /// The signal of sample `index`, of which nothing is read yet, and its file.
    #[doc(hidden)]
    pub fn signal(&self, index: i128, cx: &mut Context) -> Result<(Arc<dyn Signal>, Option<PathBuf>)> {
        let index = self.checked(index)?;
        let signal = cx.vouched(|cx| self.source.signal(index, cx)).map_err(|error| self.in_recording(error, index))?;
        Ok((signal.ok_or_else(no_recordings)?, self.source.origin(index)))
    }

    /// Names recording `index` in `error`.
    #[doc(hidden)]
    pub fn in_recording(&self, error: Error, index: u64) -> Error {
        match self.source.origin(index) {
            Some(path) => error.in_file(path),
            None => error.at(format_args!("recording {index}")),
        }
    }

    /// Reads the annotations of sample `index`, if it is a recording, since reading its samples does not.
    pub(super) fn check_annotations(&self, index: u64, cx: &mut Context) -> Result<()> {
        let signal = matches!(self.lineage.signals, Signals::Recordings).then(|| self.source.signal(index, cx));
        signal.transpose()?.flatten().map_or(Ok(()), |signal| signal.annotations(cx).map(drop))
    }
}
