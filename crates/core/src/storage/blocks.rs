//! The block cache: what had to be unpacked or parsed to reach a sample, kept for its neighbours.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::cache::{Cache, new_owner};
use crate::fork::PerProcess;
use crate::{Buffer, BufferPool, Context, Result, limits};

/// What an entry takes besides its block.
const OVERHEAD: u64 = 128;

/// Unpacked blocks, bounded in bytes.
pub struct BlockCache {
    cache: PerProcess<Cache<Arc<dyn Any + Send + Sync>>>,
    /// The memory of evicted blocks serves the next.
    buffers: Arc<BufferPool>,
    bytes: u64,
}

/// For reads outside a loader, and for data that fits in it anyway.
static SHARED: PerProcess<BlockCache> = PerProcess::new();

impl BlockCache {
    /// A cache of at most `bytes`, or of one block if that is more.
    pub fn new(bytes: u64) -> Self {
        let buffers = Arc::new(BufferPool::default());
        buffers.keep((bytes / 8).min(64 << 20) as usize);
        Self { cache: PerProcess::new(), buffers, bytes }
    }

    /// The bytes that the process's own cache holds. It is small, since each of PyTorch's workers has one.
    pub fn shared_capacity() -> u64 {
        Self::shared().bytes
    }

    /// Makes the process's own cache hold at least `bytes`, which are the blocks of one sample.
    pub fn admit(bytes: u64) {
        Self::shared().cache().capacity.fetch_max(bytes.saturating_mul(2), Relaxed);
    }

    fn cache(&self) -> &Cache<Arc<dyn Any + Send + Sync>> {
        self.cache.get_or(|| Cache::new(self.bytes))
    }

    /// Memory for a block, with anything in it.
    pub fn buffer(cx: &Context, len: usize) -> Result<Buffer> {
        Self::of(cx).buffers.take(len)
    }

    fn of(cx: &Context) -> &Self {
        cx.blocks.as_deref().unwrap_or_else(|| Self::shared())
    }

    fn shared() -> &'static Self {
        SHARED.get_or(|| Self::new((limits::memory_share() / 16).min(1 << 30)))
    }
}

/// Numbered blocks of one type, which stay in the cache no longer than this lasts.
pub struct Blocks<T> {
    owner: u64,
    used_shared: AtomicBool,
    holds: std::marker::PhantomData<fn() -> T>,
}

impl<T> Default for Blocks<T> {
    fn default() -> Self {
        Self { owner: new_owner(), used_shared: false.into(), holds: std::marker::PhantomData }
    }
}

impl<T: Any + Send + Sync> Blocks<T> {
    /// Block `number`. Unless it is cached, `load` gives it, and its bytes.
    pub fn get(
        &self,
        number: u64,
        cx: &mut Context,
        load: impl FnOnce(&mut Context) -> Result<(T, u64)>,
    ) -> Result<Arc<T>> {
        let own = cx.blocks.clone();
        let blocks = own.as_deref().unwrap_or_else(|| BlockCache::shared());
        let block = blocks.cache().get_or_load((self.owner, number), || {
            self.used_shared.fetch_or(own.is_none(), Relaxed);
            let (block, bytes) = cx.vouched(|cx| cx.timed(crate::Stage::Decode, load))?;
            Ok((Arc::new(block) as _, bytes + OVERHEAD))
        })?;
        Ok(block.downcast().unwrap_or_else(|_| unreachable!("an owner's blocks are of one type")))
    }

    /// As [`get`](Self::get). While another thread loads that block, this one loads those that `next` says follow it,
    /// since samples that are read in order would otherwise have all threads wait for one.
    #[inline]
    pub fn get_in_turn(
        &self,
        number: u64,
        next: impl Fn(u64) -> Option<u64>,
        cx: &mut Context,
        load: impl Fn(u64, &mut Context) -> Result<(T, u64)>,
    ) -> Result<Arc<T>> {
        let is_ready = |number, cx: &Context| BlockCache::of(cx).cache().is_ready((self.owner, number));
        let mut later = number;
        for _ in 0..cx.blocks_ahead {
            let Some(following) = (is_ready(number, cx) == Some(false)).then(|| next(later)).flatten() else { break };
            later = following;
            // A bad block fails when it is needed.
            if is_ready(later, cx).is_none() && self.get(later, cx, |cx| load(later, cx)).is_err() {
                break;
            }
        }
        self.get(number, cx, |cx| load(number, cx))
    }
}

impl<T> Drop for Blocks<T> {
    fn drop(&mut self) {
        if let Some(cache) =
            SHARED.peek().and_then(|blocks| blocks.cache.peek()).filter(|_| *self.used_shared.get_mut())
        {
            cache.forget(|owner| owner == self.owner);
        }
    }
}
