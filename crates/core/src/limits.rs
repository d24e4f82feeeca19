//! Bounds on what a file can make Forebay allocate. Each is raised by an environment variable.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::process::{Resource, getrlimit};

use crate::{Error, ErrorKind, Result};

/// One bound.
pub struct Limit {
    variable: &'static str,
    unit: &'static str,
    default: fn() -> u64,
    /// What the variable can raise it to.
    ceiling: u64,
    /// Zero until first needed.
    value: AtomicU64,
}

/// The pixels in one image.
pub static PIXELS: Limit = Limit::new("FOREBAY_MAX_PIXELS", "pixels in one image", || 1 << 28);
/// The bytes of a header or a pickle.
pub static HEADER_BYTES: Limit = Limit::new("FOREBAY_MAX_HEADER_BYTES", "bytes in one header", || 256 << 20);
/// The bytes of one sample, batch or eagerly read file.
pub static BUFFER_BYTES: Limit = Limit::new("FOREBAY_MAX_BUFFER_BYTES", "bytes in one buffer", usable_memory);
/// The levels of lists, dicts or groups within one another. Stacks hold as many as the ceiling, in Python too.
pub static NESTING: Limit = Limit { ceiling: 800, ..Limit::new("FOREBAY_MAX_NESTING", "levels of nesting", || 256) };
/// See [`check_unpacking`]. Deflate passes the default only on bytes that are all alike.
static RATIO: Limit = Limit::new("FOREBAY_MAX_RATIO", "unpacked bytes for each stored byte", || 1000);

/// Less than this does no harm, however well it was compressed. Masks and silence are.
const HARMLESS: u64 = 256 << 20;

impl Limit {
    const fn new(variable: &'static str, unit: &'static str, default: fn() -> u64) -> Self {
        Self { variable, unit, default, ceiling: u64::MAX, value: AtomicU64::new(0) }
    }

    /// Fails if `amount` is over the bound.
    #[inline]
    pub fn check(&self, amount: u64) -> Result<()> {
        if amount <= self.value.load(Ordering::Relaxed) { Ok(()) } else { self.check_anew(amount) }
    }

    /// The bound, as it was last read.
    pub fn most(&self) -> u64 {
        let _ = self.check(1);
        self.value.load(Ordering::Relaxed)
    }

    /// Reads the variable again before refusing, so that it can be set in answer to the error.
    #[cold]
    fn check_anew(&self, amount: u64) -> Result<()> {
        let Self { variable, unit, ceiling, .. } = *self;
        let most = std::env::var(variable).ok().and_then(|text| text.parse().ok()).unwrap_or_else(self.default);
        let most = most.min(ceiling);
        self.value.store(most, Ordering::Relaxed);
        if amount <= most {
            return Ok(());
        }
        let bound = if ceiling < u64::MAX { format!(", to at most {ceiling}") } else { String::new() };
        let advice = format!("If that is no mistake, raise it with the environment variable {variable}{bound}.");
        Err(Error::new(ErrorKind::Limit, format!("{amount} {unit} are over the limit of {most}. {advice}")))
    }
}

/// Fails if `packed` bytes are to become so many `unpacked` ones that they are likely meant to fill the memory.
#[inline]
pub fn check_unpacking(packed: u64, unpacked: u64) -> Result<()> {
    if unpacked > HARMLESS { RATIO.check(unpacked / packed.max(1)) } else { Ok(()) }
}

/// The error for memory that the system refuses.
pub fn no_memory(bytes: u64) -> Error {
    let advice = "Use a smaller batch or mode=\"lazy\", or allow the process more.";
    Error::new(ErrorKind::Limit, format!("{bytes} bytes of memory are not to be had. {advice}"))
}

/// As `vec![0; len]`, for a length that a file decides: too much is an error, and not the end of the process.
pub fn zeros<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    let bytes = (len as u64).saturating_mul(size_of::<T>() as u64);
    BUFFER_BYTES.check(bytes)?;
    bytemuck::try_zeroed_vec(len).map_err(|()| no_memory(bytes))
}

/// Likewise, makes room for `len` items in all.
#[inline]
pub fn make_room<T>(items: &mut Vec<T>, len: usize) -> Result<()> {
    if len <= items.capacity() {
        return Ok(());
    }
    let bytes = (len as u64).saturating_mul(size_of::<T>() as u64);
    BUFFER_BYTES.check(bytes)?;
    items.try_reserve(len - items.len()).map_err(|_| no_memory(bytes))
}

/// Likewise, as `resize`.
#[inline]
pub fn resize<T: Clone>(items: &mut Vec<T>, len: usize, value: T) -> Result<()> {
    make_room(items, len).map(|()| items.resize(len, value))
}

/// Likewise, as `push`.
#[inline]
pub fn push<T>(items: &mut Vec<T>, item: T) -> Result<()> {
    make_room(items, items.len() + 1).map(|()| items.push(item))
}

/// Likewise, as `collect`.
pub fn collect<T>(items: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let (mut items, mut all) = (items.into_iter(), Vec::new());
    make_room(&mut all, items.size_hint().0)?;
    items.try_for_each(|item| push(&mut all, item?)).map(|()| all)
}

/// Fails unless `bytes` can be had just now. It goes before work that allocates them where failing would abort.
#[inline]
pub fn check_room(bytes: u64) -> Result<()> {
    if bytes < 16 << 20 {
        return Ok(());
    }
    BUFFER_BYTES.check(bytes)?;
    memmap2::MmapMut::map_anon(bytes as usize).map(drop).map_err(|_| no_memory(bytes))
}

/// What the machine has, and the process's cgroup and resource limits allow.
fn usable_memory() -> u64 {
    let bounds = [Resource::As, Resource::Data].into_iter().filter_map(|resource| getrlimit(resource).current);
    bounds.fold(host_memory(), u64::min)
}

/// This process's share of the memory: what it may use, and no more than its part of what the ranks on this host may.
pub fn memory_share() -> u64 {
    usable_memory().min(host_memory() / crate::parallel::ranks_on_host() as u64)
}

/// What the machine has and the cgroup allows, which the page cache counts against too.
pub fn host_memory() -> u64 {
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
    bounds.filter_map(least).fold(physical_memory(), u64::min)
}

#[allow(unsafe_code)]
fn physical_memory() -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    let (pages, size) = unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    u64::try_from(pages.saturating_mul(size)).ok().filter(|&bytes| bytes > 1).unwrap_or(u64::MAX)
}
