//! Datasets of recordings, and of their windows.

mod computed;
mod map;
mod windows;

use std::path::PathBuf;
use std::sync::Arc;

use forebay_core::signal::Signal;
use forebay_core::{Context, Error, Result, Schema};

use super::Dataset;

/// What a dataset's signals are.
#[derive(Clone, Default)]
pub(crate) enum Signals {
    /// It has none.
    #[default]
    None,
    Recordings,
    /// Windows that all have one rate and one set of channels, and their recordings unless they are of several sets.
    Windows(Option<Arc<Dataset>>),
}

/// The position of the field that holds signals.
fn signal_field(schema: &Schema) -> Option<usize> {
    schema.iter().position(|field| field.is_signal)
}

fn no_recordings() -> Error {
    Error::usage(
        "this dataset has no recordings. They come from fb.open on EDF, BDF, FIF or BrainVision files outside \
         archives, and from fb.from_mne, and last as long as their field \"signal\" is kept.",
    )
}

impl Dataset {
    /// Recordings that a source hands up.
    #[doc(hidden)]
    pub fn from_recordings(source: Arc<dyn forebay_core::Source>) -> Self {
        let mut dataset = Self::from_source(source);
        dataset.lineage.signals = Signals::Recordings;
        dataset
    }

    /// The recordings: the samples themselves or, for windows, those that their field `recording` numbers.
    pub fn recordings(&self) -> Result<&Self> {
        match &self.lineage.signals {
            Signals::None => Err(no_recordings()),
            Signals::Recordings => Ok(self),
            Signals::Windows(Some(recordings)) => Ok(recordings),
            Signals::Windows(None) => Err(Error::usage(
                "these windows were joined from several sets of recordings, each numbered from 0. Join the recordings, \
                 and then cut them.",
            )),
        }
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

    /// What the signals of `datasets` are once they are joined. Windows must be alike.
    pub(super) fn joined_signals(datasets: &[Self]) -> Result<Signals> {
        let (mut joined, mut first) = (datasets[0].lineage.signals.clone(), None);
        for (number, dataset) in datasets.iter().enumerate() {
            joined =
                match (joined, &dataset.lineage.signals) {
                    (Signals::Windows(earlier), Signals::Windows(own)) => {
                        if !dataset.is_empty() && signal_field(dataset.schema()?).is_some() {
                            let axes = dataset.signal(0, &mut Context::default())?.0.axes().clone();
                            let alike = forebay_signal::check_alike(
                                &axes,
                                (first.get_or_insert_with(|| axes.clone()), "the first"),
                            );
                            alike.map_err(|error| error.at(format_args!("dataset {number}")))?;
                        }
                        Signals::Windows(earlier.filter(|earlier| {
                            own.as_ref().is_some_and(|own| Arc::ptr_eq(&own.source, &earlier.source))
                        }))
                    }
                    (Signals::None, Signals::None) => Signals::None,
                    _ => Signals::Recordings,
                };
        }
        Ok(joined)
    }

    /// Reads the annotations of sample `index`, if it is a recording, since reading its samples does not.
    pub(super) fn check_annotations(&self, index: u64, cx: &mut Context) -> Result<()> {
        let signal = matches!(self.lineage.signals, Signals::Recordings).then(|| self.source.signal(index, cx));
        signal.transpose()?.flatten().map_or(Ok(()), |signal| signal.annotations(cx).map(drop))
    }
}
