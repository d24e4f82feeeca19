//! Where the time went, and what to change.

use std::time::Duration;

use forebay_core::{Stage, StageTimes, parallel};

/// Below this share of the time, waiting is not worth acting on.
const NEGLIGIBLE: f64 = 0.05;

/// A loader's work so far.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    /// The batches delivered.
    pub batches: u64,
    /// The samples in them.
    pub samples: u64,
    /// The time that the caller waited for batches.
    pub waited: Duration,
    /// The time that the caller spent between the batches of an epoch.
    pub away: Duration,
    /// The threads.
    pub threads: usize,
    pub(super) stages: StageTimes,
}

impl Stats {
    /// The time in each stage, added up over the threads.
    pub fn stages(&self) -> impl Iterator<Item = (Stage, Duration)> {
        Stage::ALL.into_iter().zip(self.stages)
    }

    /// The share of its time that the caller waited.
    pub fn waiting_share(&self) -> f64 {
        self.waited.as_secs_f64() / (self.waited + self.away).as_secs_f64().max(f64::MIN_POSITIVE)
    }

    /// The stage that the caller waits on most, if it waits.
    pub fn bottleneck(&self) -> Option<Stage> {
        self.stages()
            .max_by_key(|&(_, time)| time)
            .filter(|_| self.waiting_share() >= NEGLIGIBLE)
            .map(|(stage, _)| stage)
    }

    /// What to change, in words.
    pub fn advice(&self) -> String {
        let threads = match parallel::cores() {
            cores if self.threads < cores => format!("Raise num_workers to {cores}"),
            _ => "Every core is in use: use more cores".to_owned(),
        };
        let remedy = match self.bottleneck() {
            None if self.batches == 0 => return "No batch has been delivered yet.".to_owned(),
            None => return "The loader keeps up: there is nothing to change.".to_owned(),
            Some(Stage::Decode) => format!("decoding. {threads}, put cache() after the steps that are not random, or convert the data to the size and form that training needs."),
            Some(Stage::Steps) => format!("native steps. {threads}, or crop and resize before the other steps."),
            Some(Stage::Callable) => format!("Python callables. {threads}, replace them with native steps, or put cache() after those that are not random."),
            Some(Stage::Collate) => "padding and stacking. Store samples of one shape, or ask for lists.".to_owned(),
            Some(_) => "reading. On slow storage raise num_workers, or open the data with mode=\"eager\" if it fits in memory; \
                        select() only the fields in use."
                .to_owned(),
        };
        format!("The loop waited {:.0}% of its time, mostly on {remedy}", self.waiting_share() * 100.0)
    }
}
