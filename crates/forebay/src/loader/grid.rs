//! A batch's arrays while several threads write their rows.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use forebay_core::{Address, Array, Buffer, BufferPool, DType, Result, Shape, byte_len};

use super::processes::Place;
use super::reservation::Reservation;
use super::sync::{AtomicUsize, Mutex, lock};

/// One field's array. The first sample to arrive decides its type and shape.
struct Stack {
    dtype: DType,
    row_shape: Shape,
    row_bytes: usize,
    /// The start of `buffer`, which is not touched otherwise until every claim has ended.
    start: *mut u8,
    buffer: Mutex<Option<Buffer>>,
    address: Option<Address>,
}

// SAFETY: `start` points into the buffer that the stack owns, and is only used for rows that a `Claim` holds alone.
unsafe impl Send for Stack {}
// SAFETY: as above.
unsafe impl Sync for Stack {}

/// Rows by fields. Each row is handed out once.
pub struct Grid {
    rows: usize,
    /// The rows of a full batch. A last, short one takes as much room, so that its buffer serves the next epoch.
    capacity: usize,
    claimed: AtomicUsize,
    ended: AtomicUsize,
    stacks: Box<[OnceLock<Result<Stack>>]>,
    pool: Arc<BufferPool>,
    pub reservation: Reservation,
}

/// The sole right to write some rows.
pub struct Claim<'g> {
    grid: &'g Grid,
    rows: Range<usize>,
}

impl Grid {
    pub fn new(
        (rows, capacity): (usize, usize),
        fields: usize,
        pool: Arc<BufferPool>,
        reservation: Reservation,
    ) -> Self {
        Self {
            rows,
            capacity: capacity.max(rows),
            claimed: 0.into(),
            ended: 0.into(),
            stacks: (0..fields).map(|_| OnceLock::new()).collect(),
            pool,
            reservation,
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The rows that have been handed out.
    pub fn claimed(&self) -> usize {
        self.claimed.load(Ordering::Relaxed)
    }

    pub fn has_unclaimed(&self) -> bool {
        self.claimed() < self.rows
    }

    /// Takes up to `most` of the rows that nobody has had.
    pub fn claim(&self, most: usize) -> Option<Claim<'_>> {
        let end = |start: usize| self.rows.min(start.saturating_add(most.max(1)));
        let next = |start| (start < self.rows).then(|| end(start));
        let start = self.claimed.fetch_update(Ordering::Relaxed, Ordering::Relaxed, next).ok()?;
        Some(Claim { grid: self, rows: start..end(start) })
    }
}

impl Claim<'_> {
    pub fn rows(&self) -> Range<usize> {
        self.rows.clone()
    }

    pub fn reservation(&self) -> &Reservation {
        &self.grid.reservation
    }

    /// The place of `rows` in the array of `field`, unless that array holds another type or shape.
    #[inline]
    pub fn slot(
        &mut self,
        rows: Range<usize>,
        field: usize,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Option<&mut [u8]>> {
        assert!(self.rows.start <= rows.start && rows.end <= self.rows.end);
        let make = || {
            let row_bytes = byte_len(dtype.size(), shape)?;
            let bytes = row_bytes.saturating_mul(self.grid.capacity);
            let mut buffer = self.grid.reservation.grow(bytes, || self.grid.pool.take(bytes))?;
            buffer.truncate(row_bytes * self.grid.rows);
            Ok(Stack {
                dtype,
                row_shape: shape.into(),
                row_bytes,
                start: buffer.as_mut_ptr(),
                address: buffer.address(),
                buffer: Mutex::new(Some(buffer)),
            })
        };
        #[expect(clippy::disallowed_methods, reason = "a forked child begins its batches anew")]
        let stack = self.grid.stacks[field].get_or_init(make).as_ref().map_err(Clone::clone)?;
        if stack.dtype != dtype || !stack.row_shape.iter().eq(shape) {
            return Ok(None);
        }
        // SAFETY: the buffer has `grid.rows` initialised rows, whose memory does not move with it, and it stays in the
        // stack while any claim lives. No other claim has these rows, and `&mut self` rules out a second slice.
        Ok(Some(unsafe {
            std::slice::from_raw_parts_mut(stack.start.add(rows.start * stack.row_bytes), rows.len() * stack.row_bytes)
        }))
    }

    /// Where a worker process finds all the rows in the array of `field`, if it does.
    pub fn place(&mut self, field: usize, layout: (DType, Shape)) -> Result<Option<Place>> {
        let fits = self.slot(self.rows(), field, layout.0, &layout.1)?.is_some();
        let stack = self.grid.stacks[field].get().and_then(|stack| stack.as_ref().ok()).filter(|_| fits);
        Ok(stack.and_then(|stack| {
            Some(Place { field, layout, address: stack.address?, offset: self.rows.start * stack.row_bytes })
        }))
    }

    /// Gives the rows up. The claim that ends last gets each field's array, if it has one.
    pub fn end(self) -> Option<Vec<Option<Array>>> {
        let Self { grid, rows } = self;
        let take = |stack: &OnceLock<Result<Stack>>| {
            let stack = stack.get()?.as_ref().ok()?;
            Array::new(stack.dtype, &[&[grid.rows], &stack.row_shape[..]].concat(), lock(&stack.buffer).take()?).ok()
        };
        (grid.ended.fetch_add(rows.len(), Ordering::AcqRel) + rows.len() == grid.rows)
            .then(|| grid.stacks.iter().map(take).collect())
    }
}
