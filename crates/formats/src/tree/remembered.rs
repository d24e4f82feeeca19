//! The plan of a large folder, kept so that the next opening reads no folder and sorts no name.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use forebay_core::storage::{Names, Region, Stamp, disk, has_folder_times, is_local};
use forebay_core::{Fingerprint, Result, optional, parallel};

use super::Plan;
use crate::column::Column;
use crate::kept::{self, IndexCache};
use crate::{Labels, Options};

/// Fewer files are listed about as soon as a plan is checked.
const KEPT_FROM: usize = 50_000;
/// A change this soon after another may leave a folder's times as they were.
const SETTLED: Duration = Duration::from_secs(3);

/// Loose files that hold samples.
pub struct Loose {
    pub plan: Plan,
    pub names: Names,
    pub columns: Vec<Column>,
}

/// The place for one folder's plan.
pub struct ListingCache {
    kept: IndexCache,
    root: PathBuf,
    since: SystemTime,
}

fn to_section(names: &Names) -> Vec<u8> {
    names.iter().flat_map(|name| name.iter().chain(&[0])).copied().collect()
}

fn from_section(section: &Region) -> Names {
    let bytes = section.resident().unwrap_or_default();
    bytes.split_inclusive(|&byte| byte == 0).map(|name| &name[..name.len() - 1]).collect()
}

impl ListingCache {
    /// `None` where a kept plan could not be trusted. It must be made before the folder is read.
    pub fn of(root: &Path, options: &Options) -> Option<Self> {
        (has_folder_times(root) && !matches!(options.labels, Labels::File(_))).then_some(())?;
        let kept = IndexCache::of(("folder", root, options.for_plan()), []).ok()?;
        Some(Self { kept, root: root.to_owned(), since: SystemTime::now() })
    }

    /// A digest of the state of the folders and files `watched`, and when the last of them changed.
    fn look_at(&self, watched: &Names) -> Result<(Vec<u8>, SystemTime)> {
        let stamp =
            |name| Ok(disk::stat(&self.root.join(OsStr::from_bytes(name)))?.map(Stamp::from).unwrap_or_default());
        let (stamps, mut fingerprint) = (parallel::map(watched.iter(), stamp)?, Fingerprint::default());
        let is_local = is_local(&self.root);
        stamps.iter().for_each(|stamp| fingerprint.content(stamp.state(is_local)));
        Ok((fingerprint.digest().to_le_bytes().into(), stamps.iter().map(Stamp::changed).max().unwrap_or(self.since)))
    }

    pub fn recall(&self) -> Option<Loose> {
        let [watched, state, plan, names, columns @ ..] = &self.kept.load()?[..] else { return None };
        (state.resident()? == optional(|| self.look_at(&from_section(watched)))?.0).then_some(())?;
        Some(Loose {
            plan: kept::from_json(plan).ok()?,
            names: from_section(names),
            columns: Column::from_sections(columns).ok()?,
        })
    }

    /// Keeps `loose` for as long as the folders and the label files that `watched` gives stay as they are.
    pub fn keep(&self, loose: &Loose, watched: impl FnOnce() -> Names) {
        if loose.names.len() >= KEPT_FROM
            && let watched = watched()
            && let Some((state, changed)) = optional(|| self.look_at(&watched))
            && changed + SETTLED < self.since
        {
            let sections = [to_section(&watched), state, kept::to_json(&loose.plan), to_section(&loose.names)];
            self.kept.replace(
                &sections.into_iter().chain(loose.columns.iter().flat_map(Column::to_sections)).collect::<Vec<_>>(),
            );
        }
    }
}
