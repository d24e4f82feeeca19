//! Writing a dataset in a standard format.

mod batch;
mod cells;
mod plan;
mod shard;
mod staging;
mod writer;

use std::path::Path;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use forebay_core::fork::lock;
use forebay_core::storage::StorageOptions;
use forebay_core::{Error, ErrorKind, Fingerprint, Result, digest, guarded, parallel};
use forebay_formats::{Format, write};
use plan::Plan;
use shard::{Progress, Shards};
use staging::{Destination, Staging};
pub use writer::{Part, Writer, Written};

use crate::{Dataset, Interrupt};

/// The most shards that one process writes at once.
const MOST_WRITERS: usize = 16;

/// What images are stored as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Encoding {
    /// The files that they came from, if no step has touched them, and else their pixels.
    #[default]
    Keep,
    /// Their pixels.
    Raw,
    /// PNG.
    Png,
    /// Lossless WebP. Masks become PNG.
    WebP,
    /// JPEG of quality 95. Masks become PNG.
    Jpeg,
}

impl FromStr for Encoding {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "keep" => Ok(Self::Keep),
            "raw" => Ok(Self::Raw),
            "png" => Ok(Self::Png),
            "webp" => Ok(Self::WebP),
            "jpeg" | "jpg" => Ok(Self::Jpeg),
            _ => Err(Error::usage(format!(
                "encode={name:?} is unknown. Use \"keep\", \"raw\", \"png\", \"webp\" or \"jpeg\"."
            ))),
        }
    }
}

/// How large each shard is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ShardSize {
    /// This many samples.
    Samples(u64),
    /// About this many bytes before compression, going by a few samples.
    Bytes(u64),
}

/// The options of [`convert`]. Start from the default and set what is needed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ConvertOptions {
    /// The format, unless it is the one of the destination's extension.
    pub format: Option<Format>,
    /// What images are stored as.
    pub encode: Encoding,
    /// The name of one of the format's compressions.
    pub compression: Option<String>,
    /// If given, the destination becomes a folder of shards.
    pub shard_size: Option<ShardSize>,
    /// Whether an earlier output is replaced.
    pub overwrite: bool,
    /// Whether the output is read back and compared before it appears.
    pub verify: bool,
    /// How to reach the store, if the destination is a URL.
    pub storage: StorageOptions,
}

/// Writes `dataset` to `destination`, which appears whole or not at all. After a failure, the same call carries on
/// from the finished shards.
pub fn convert(dataset: &Dataset, destination: impl AsRef<Path>, options: &ConvertOptions) -> Result<()> {
    let conversion = Conversion::start(dataset, destination.as_ref(), options, &|| Ok(()))?;
    conversion.write(&|_| Ok(()))?;
    if options.verify {
        conversion.verify(&|_| Ok(()))?;
    }
    conversion.finish().map(drop)
}

/// The stages of [`convert`], for a caller that shows progress or has shards written elsewhere.
pub struct Conversion {
    dataset: Dataset,
    plan: Plan,
    /// The plan, as JSON.
    text: String,
    staging: Staging,
    destination: Destination,
    overwrite: bool,
    is_folder: bool,
}

impl Conversion {
    /// Refuses what cannot be done, and finds the shards that an earlier run has finished.
    pub fn start(
        dataset: &Dataset,
        destination: &Path,
        options: &ConvertOptions,
        interrupt: Interrupt,
    ) -> Result<Self> {
        let destination = Destination::new(destination, &options.storage)?;
        let mut plan = guarded(|| Plan::new(dataset, &destination.place, options, interrupt))?;
        plan.manifest.origin = Some(guarded(|| dataset.data_id())?.to_string());
        let text = |plan: &Plan| serde_json::json!(plan).to_string();
        // Once it has the folder, no other conversion changes the destination.
        let is_one_folder = write::is_folder(plan.target()?.0);
        let is_folder = plan.shard_samples.is_some() || (destination.awaits_shards()? && !is_one_folder);
        let staging = Staging::take(&destination, &text(&plan), is_folder || is_one_folder)?;
        let is_replaced = options.overwrite || destination.place.is_file()?;
        let mut fingerprint =
            Fingerprint::watching(if is_replaced { destination.at_risk()? } else { Default::default() });
        dataset.tell(&mut fingerprint)?;
        if fingerprint.saw_watched {
            let message = "this is, or holds, the data that is being converted. Choose another destination.";
            return Err(Error::usage(message).in_file(destination.place));
        }
        destination.check_free(options.overwrite)?;
        // The same data gives the same bytes. A conversion that carries on keeps the name that its shards have.
        if staging::noted(&staging.folder, "id")?.is_empty() {
            staging.note("id", &format!("{:016x}", digest((fingerprint.digest(), text(&plan), plan.examples))))?;
        }
        plan.manifest.conversion = (plan.shards() > 1).then(|| staging::noted(&staging.folder, "id")).transpose()?;
        let text = text(&plan);

        let conversion = Self {
            dataset: dataset.clone(),
            plan,
            text,
            staging,
            destination,
            overwrite: options.overwrite,
            is_folder,
        };

        // Where the data may have changed since, a finished shard stays only if it still has the same values.
        let digest = format!("{:032x}", fingerprint.digest());
        if fingerprint.is_opaque || staging::noted(&conversion.staging.folder, "data")? != digest {
            conversion.staging.note("data", "")?;
            let check = |shards: &Shards, shard, progress: Progress| match shards.verify(shard, progress) {
                Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::Unavailable) => Err(error),
                Err(_) => conversion.staging.discard(&conversion.plan.name(shard)?),
                Ok(()) => Ok(()),
            };
            conversion.each(conversion.shards(true)?, &|_| interrupt(), check)?;
            conversion.staging.note("data", &digest)?;
        }
        Ok(conversion)
    }

    fn shards(&self, are_finished: bool) -> Result<Vec<u64>> {
        let (finished, mut shards) = (self.staging.finished()?, Vec::new());
        for shard in 0..self.plan.shards() {
            if finished.contains(&self.plan.name(shard)?) == are_finished {
                shards.push(shard);
            }
        }
        Ok(shards)
    }

    /// The shards that are still to be written, each with its number of samples.
    pub fn pending(&self) -> Result<Vec<(u64, u64)>> {
        let sized = |shard| (shard, self.plan.range(shard).end - self.plan.range(shard).start);
        Ok(self.shards(false)?.into_iter().map(sized).collect())
    }

    /// The plan and the folder that [`write_shard`](Self::write_shard) needs.
    pub fn task(&self) -> (&str, &Path) {
        (&self.text, &self.staging.folder)
    }

    /// Writes one shard of a conversion that another process may have started.
    pub fn write_shard(
        dataset: &Dataset,
        (plan, folder): (&str, &Path),
        (destination, storage): (&Path, &StorageOptions),
        shard: u64,
        interrupt: Interrupt,
    ) -> Result<()> {
        let plan = serde_json::from_str(plan)
            .map_err(|_| Error::usage("the workers have another Forebay. Install the same."))?;
        // Whoever hands out the shards also decides how many are written at once.
        let threads = parallel::cores().min(4);
        let destination = &Destination::new(destination, storage)?;
        Shards { dataset, plan: &plan, destination, folder: &destination.place.at(folder), threads }
            .write(shard, &|_| interrupt())
    }

    /// Writes the pending shards. `progress` is called on this thread, often.
    pub fn write(&self, progress: Progress) -> Result<()> {
        self.each(self.shards(false)?, progress, |shards, shard, progress| shards.write(shard, progress))
    }

    /// Compares every shard with the dataset. One that differs is discarded.
    pub fn verify(&self, progress: Progress) -> Result<()> {
        self.each((0..self.plan.shards()).collect(), progress, |shards, shard, progress| {
            shards.verify(shard, progress).or_else(|error| match error.kind() {
                ErrorKind::Interrupted | ErrorKind::Unavailable => Err(error),
                _ => self.staging.discard(&self.plan.name(shard)?).and(Err(error)),
            })
        })
    }

    /// Moves the output to its destination. Returns the format's name, the number of shards, and their bytes.
    pub fn finish(mut self) -> Result<(&'static str, u64, u64)> {
        if let Some(shard) = self.shards(false)?.first() {
            let message = format!("shard {shard} was not written. Do all workers see this folder?");
            return Err(Error::new(ErrorKind::Io, message).in_file(&self.staging.folder));
        }
        let names = (0..self.plan.shards()).map(|shard| self.plan.name(shard).map(|name| (name.clone(), name)));
        let (names, place) = (names.collect::<Result<Vec<_>>>()?, &self.destination.place);
        let size = |(name, _): &(String, _)| {
            self.staging.files(name)?.iter().map(|file| Ok(file.present()?.size)).sum::<Result<u64>>()
        };
        let bytes = parallel::remotely(!place.is_on_disk(), || parallel::map(&names, size))?.into_iter().sum::<u64>();
        self.staging.publish(&names, (place, self.is_folder), self.overwrite)?;
        Ok((self.plan.target()?.0.name(), self.plan.shards(), bytes))
    }

    /// Does `work` on each of `shards`, several at once, until one fails.
    fn each(
        &self,
        shards: Vec<u64>,
        progress: Progress,
        work: impl Fn(&Shards, u64, Progress) -> Result<()> + Sync,
    ) -> Result<()> {
        let writers = shards.len().min(parallel::cores()).min(MOST_WRITERS);
        let threads = parallel::cores() / writers.max(1);
        let all = Shards {
            dataset: &self.dataset,
            plan: &self.plan,
            destination: &self.destination,
            folder: &self.staging.folder,
            threads,
        };
        let (queue, done, is_stopped) = (Mutex::new(shards.into_iter()), AtomicI64::new(0), AtomicBool::new(false));
        let count = |samples| {
            done.fetch_add(samples, Relaxed);
            if is_stopped.load(Relaxed) { Err(Error::new(ErrorKind::Interrupted, "stopped.")) } else { Ok(()) }
        };
        let drain =
            || std::iter::from_fn(|| lock(&queue).next()).try_for_each(|shard| guarded(|| work(&all, shard, &count)));
        std::thread::scope(|scope| {
            let (sender, results) = mpsc::channel();
            let mut outcome = Ok(());
            for sender in std::iter::repeat_n(sender, writers) {
                let spawned = std::thread::Builder::new().spawn_scoped(scope, move || sender.send(drain()));
                outcome =
                    outcome.and(spawned.map(drop).map_err(|error| Error::unwritable(error, &self.destination.place)));
            }
            loop {
                let result = results.recv_timeout(Duration::from_millis(50));
                if outcome.is_ok() {
                    outcome = progress(done.swap(0, Relaxed)).and(result.clone().unwrap_or(Ok(())));
                }
                is_stopped.store(outcome.is_err(), Relaxed);
                if let Err(mpsc::RecvTimeoutError::Disconnected) = result {
                    return outcome;
                }
            }
        })
    }
}
