//! Memory for samples and batches, and the pool that reuses it.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use crate::fork::{PerProcess, lock};
use crate::pages::{Address, HUGE, Pages};
use crate::{Result, limits};

/// Below this size the allocator reuses memory as well as a pool would.
const POOLED: usize = 64 << 10;
/// Fresh memory of this size takes many milliseconds to fault in, so one that is about to come back is worth a wait.
const AWAITED: usize = 32 << 20;

enum Block {
    /// Counted in `u128`s, which aligns it for every element type.
    Heap(Vec<u128>),
    Pages(Pages),
    Lent(Lent),
}

/// Someone else's memory, aligned as a [`Buffer`] is, which goes back to them when it is dropped.
pub type Lent = Box<dyn DerefMut<Target = [u8]> + Send + Sync>;

/// Writable bytes, aligned for any [`DType`](crate::DType). One from a pool goes back there when dropped.
pub struct Buffer {
    block: Block,
    len: usize,
    home: Weak<BufferPool>,
}

impl Buffer {
    /// `len` zeros.
    pub fn zeroed(len: usize) -> Result<Self> {
        let block = if len < HUGE { Block::Heap(small(len)?) } else { Block::Pages(Pages::private(len)?) };
        Ok(Self { block, len, home: Weak::new() })
    }

    /// The buffer that another process has at `address`, if it can be reached.
    pub fn attach(address: Address) -> Option<Self> {
        Pages::attach(address).map(|pages| Self { len: pages.len(), block: Block::Pages(pages), home: Weak::new() })
    }

    /// Where other processes find it, if it is from a pool that is [shared](BufferPool::share).
    pub fn address(&self) -> Option<Address> {
        if let Block::Pages(pages) = &self.block { pages.address() } else { None }
    }

    /// Keeps only the first `len` bytes in use.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// A copy of `bytes`.
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut buffer = Self::zeroed(bytes.len())?;
        buffer.copy_from_slice(bytes);
        Ok(buffer)
    }
}

fn small(len: usize) -> Result<Vec<u128>> {
    bytemuck::try_zeroed_vec(len.div_ceil(16)).map_err(|()| limits::no_memory(len as u64))
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.block {
            Block::Heap(words) => &bytemuck::cast_slice(words)[..self.len],
            Block::Pages(pages) => &pages[..self.len],
            Block::Lent(bytes) => &bytes[..self.len],
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.block {
            Block::Heap(words) => &mut bytemuck::cast_slice_mut(words)[..self.len],
            Block::Pages(pages) => &mut pages[..self.len],
            Block::Lent(bytes) => &mut bytes[..self.len],
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(pool) = self.home.upgrade()
            && let Block::Pages(pages) = std::mem::replace(&mut self.block, Block::Heap(Vec::new()))
            && pages.is_reusable()
        {
            pool.take_back(pages);
        }
    }
}

#[derive(Default)]
struct Stock {
    /// The most recently returned is last, and is reused first, while the processor still caches it.
    idle: Vec<Pages>,
    lent: Vec<Lent>,
}

impl Stock {
    /// Removes the oldest blocks that exceed the bound, for the caller to unmap once it has let go of the lock.
    fn excess(&mut self, most_bytes: usize) -> Vec<Pages> {
        let mut bytes = 0;
        let fits = |pages: &&Pages| {
            bytes += pages.len();
            bytes <= most_bytes
        };
        let kept = self.idle.iter().rev().take_while(fits).count();
        self.idle.drain(..self.idle.len() - kept).collect()
    }
}

/// Reuses large buffers, which saves a page fault for every page of every batch.
#[derive(Default)]
pub struct BufferPool {
    stock: PerProcess<Mutex<Stock>>,
    /// Outside the stock, since a forked child starts a new one.
    most_bytes: AtomicUsize,
    has_lent: AtomicBool,
    is_shared: AtomicBool,
}

impl BufferPool {
    /// `len` bytes that hold whatever their last user left in them.
    pub fn take(self: &Arc<Self>, len: usize) -> Result<Buffer> {
        if self.has_lent.load(Ordering::Relaxed) {
            let lent = &mut lock(self.stock.get()).lent;
            if let Some(fitting) = lent.iter().position(|bytes| bytes.len() == len) {
                return Ok(Buffer { block: Block::Lent(lent.remove(fitting)), len, home: Weak::new() });
            }
        }
        if len < POOLED {
            return Buffer::zeroed(len);
        }
        let reuse = || {
            let idle = &mut lock(self.stock.get()).idle;
            idle.iter().rposition(|pages| (len..=len.saturating_mul(2)).contains(&pages.len())).map(|i| idle.remove(i))
        };
        // A loop lets go of its last batch just after it takes the next, which is also when a new one is begun.
        let after_a_wait = || {
            std::thread::sleep(Duration::from_millis(1));
            reuse()
        };
        let fresh = || if self.is_shared.load(Ordering::Relaxed) { Pages::shared(len) } else { Pages::private(len) };
        let mut pages = reuse().or_else(|| (len >= AWAITED).then(after_a_wait)?).map_or_else(fresh, Ok)?;
        pages.renew();
        Ok(Buffer { block: Block::Pages(pages), len, home: Arc::downgrade(self) })
    }

    /// Has the next buffer of that length be `bytes`, such as memory that a GPU can copy from. It is used once.
    pub fn lend(&self, bytes: Lent) {
        self.has_lent.store(true, Ordering::Relaxed);
        lock(self.stock.get()).lent.push(bytes);
    }

    /// Has large buffers lie in shared memory from now on.
    pub fn share(&self) {
        if !self.is_shared.swap(true, Ordering::Relaxed) {
            self.update(|stock| stock.idle.clear());
        }
    }

    /// Sets how many bytes of idle buffers may be kept.
    pub fn keep(&self, bytes: usize) {
        self.most_bytes.store(bytes, Ordering::Relaxed);
        self.update(|_| {});
    }

    fn take_back(&self, pages: Pages) {
        self.update(|stock| stock.idle.push(pages));
    }

    fn update(&self, change: impl FnOnce(&mut Stock)) {
        let mut stock = lock(self.stock.get());
        change(&mut stock);
        let excess = stock.excess(self.most_bytes.load(Ordering::Relaxed));
        drop(stock);
        drop(excess);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_reused_only_after_its_drop_and_within_the_bound() {
        let pool = Arc::new(BufferPool::default());
        pool.keep(POOLED);
        let (mut first, mut second) = (pool.take(POOLED).unwrap(), pool.take(POOLED).unwrap());
        (first[0], second[0]) = (1, 2);
        assert_eq!(pool.take(POOLED).unwrap()[0], 0);
        drop((first, second));
        let (kept, fresh) = (pool.take(POOLED).unwrap(), pool.take(POOLED).unwrap());
        assert_eq!((kept[0], fresh[0]), (2, 0));
    }

    #[test]
    fn a_shared_buffer_is_found_by_its_address_and_by_no_other() {
        let pool = Arc::new(BufferPool::default());
        pool.share();
        let buffer = pool.take(POOLED).unwrap();
        let [process, descriptor, inode, len] = buffer.address().unwrap();
        Buffer::attach([process, descriptor, inode, len]).unwrap()[5] = 7;
        assert_eq!(buffer[5], 7);
        assert!(Buffer::attach([process, descriptor, inode + 1, len]).is_none());
    }
}
