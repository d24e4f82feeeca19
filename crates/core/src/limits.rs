//! Bounds on what a file can make Forebay allocate. Each is raised by an environment variable.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Error, ErrorKind, Result};

/// One bound.
pub struct Limit {
    variable: &'static str,
    unit: &'static str,
    default: fn() -> u64,
    /// Zero until first needed.
    value: AtomicU64,
}

/// The pixels in one picture.
pub static PIXELS: Limit = Limit::new("FOREBAY_MAX_PIXELS", "pixels in one picture", || 1 << 28);
/// The bytes of a header or a pickle.
pub static HEADER_BYTES: Limit = Limit::new("FOREBAY_MAX_HEADER_BYTES", "bytes in one header", || 256 << 20);
/// The bytes of one sample, batch or eagerly read file.
pub static BUFFER_BYTES: Limit = Limit::new("FOREBAY_MAX_BUFFER_BYTES", "bytes in one buffer", physical_memory);

impl Limit {
    const fn new(variable: &'static str, unit: &'static str, default: fn() -> u64) -> Self {
        Self { variable, unit, default, value: AtomicU64::new(0) }
    }

    /// Fails if `amount` is over the bound.
    pub fn check(&self, amount: u64) -> Result<()> {
        if amount <= self.value.load(Ordering::Relaxed) {
            return Ok(());
        }
        // Read again before refusing, so that the variable can be set in answer to the error.
        let most = std::env::var(self.variable).ok().and_then(|text| text.parse().ok()).unwrap_or_else(self.default);
        self.value.store(most, Ordering::Relaxed);
        if amount <= most {
            return Ok(());
        }
        let Self { variable, unit, .. } = self;
        let advice = format!("If that is no mistake, raise it with the environment variable {variable}.");
        Err(Error::new(ErrorKind::Limit, format!("{amount} {unit} are over the limit of {most}. {advice}")))
    }
}

/// This process's share of the memory: what the machine has and its cgroup allows, divided among the ranks on it.
pub fn memory_share() -> u64 {
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let bounds = groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => Some((format!("/sys/fs/cgroup{group}"), "memory.max")),
        [_, "memory", group] => Some((format!("/sys/fs/cgroup/memory{group}"), "memory.limit_in_bytes")),
        _ => None,
    });
    let least = |(group, file): (String, &str)| {
        let bound = |group: &Path| std::fs::read_to_string(group.join(file)).ok()?.trim().parse::<u64>().ok();
        Path::new(&group).ancestors().filter_map(bound).min()
    };
    bounds.filter_map(least).fold(physical_memory(), u64::min) / crate::parallel::ranks_on_host() as u64
}

#[allow(unsafe_code)]
fn physical_memory() -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    let (pages, size) = unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    u64::try_from(pages.saturating_mul(size)).ok().filter(|&bytes| bytes > 1).unwrap_or(u64::MAX)
}
