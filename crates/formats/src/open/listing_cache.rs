//! The plan of a large folder, kept so that the next opening reads no folder and sorts no name.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, SystemTime};

use forebay_core::storage::{Location, Names, Region, Stamp};
use forebay_core::{Fingerprint, Result, optional, parallel};

use crate::layouts::{Plan, Request};
use crate::parts::column::Column;
use crate::parts::index_cache::{self, IndexCache};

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
    root: Location,
    since: SystemTime,
}

pub fn to_section(names: &Names) -> Vec<u8> {
    names.iter().flat_map(|name| name.iter().chain(&[0])).copied().collect()
}

pub fn from_section(section: &Region) -> Names {
    let bytes = section.resident().unwrap_or_default();
    bytes.split_inclusive(|&byte| byte == 0).map(|name| &name[..name.len() - 1]).collect()
}

/// A digest of the state of the folders and files `watched` within `root`, and when the last of them changed.
pub fn look_at(root: &Location, watched: &Names) -> Result<(Vec<u8>, SystemTime)> {
    let stamp = |name| Ok(root.join(OsStr::from_bytes(name)).stamp()?.unwrap_or_default());
    let (stamps, mut fingerprint, is_local) =
        (parallel::map(watched.iter(), stamp)?, Fingerprint::default(), root.is_local());
    stamps.iter().for_each(|stamp| fingerprint.content(stamp.state(is_local)));
    Ok((
        fingerprint.digest().to_le_bytes().into(),
        stamps.iter().map(Stamp::changed).max().unwrap_or(SystemTime::UNIX_EPOCH),
    ))
}

impl ListingCache {
    /// `None` where a kept plan could not be trusted. It must be made before the folder is read.
    pub fn of(root: &Location, request: &Request) -> Option<Self> {
        (root.has_folder_times() && !request.labels.is_given()).then_some(())?;
        let kept = IndexCache::of(("folder", &**root, request.for_plan()), []).ok()?;
        Some(Self { kept, root: root.clone(), since: SystemTime::now() })
    }

    pub fn recall(&self) -> Option<Loose> {
        let [watched, state, plan, names, columns @ ..] = &self.kept.load()?[..] else { return None };
        (state.resident()? == optional(|| look_at(&self.root, &from_section(watched)))?.0).then_some(())?;
        Some(Loose {
            plan: index_cache::from_json(plan).ok()?,
            names: from_section(names),
            columns: Column::from_sections(columns).ok()?,
        })
    }

    /// Keeps `loose` for as long as the folders and the label files that `watched` gives stay as they are.
    pub fn keep(&self, loose: &Loose, watched: impl FnOnce() -> Names) {
        if loose.names.len() >= KEPT_FROM
            && let watched = watched()
            && let Some((state, changed)) = optional(|| look_at(&self.root, &watched))
            && changed + SETTLED < self.since
        {
            let sections = [to_section(&watched), state, index_cache::to_json(&loose.plan), to_section(&loose.names)];
            self.kept.replace(
                &sections.into_iter().chain(loose.columns.iter().flat_map(Column::to_sections)).collect::<Vec<_>>(),
            );
        }
    }
}
