//! A worker process's side: reads the runs that it is sent.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use forebay_core::storage::{self, BlockCache};
use forebay_core::{Address, Buffer, Context, DType, MOST_SHARED, Output, Result, Value, byte_len, guarded, limits};

use super::wire::{self, Message, Pickler, Reader};
use super::{END, FAILED, Place};
use crate::Dataset;
use crate::order::Purpose;

/// A worker's share of the block cache is at least this, which holds a window of an order by blocks.
const LEAST_BLOCKS: u64 = 512 << 20;

/// Where one sample goes.
struct Row<'a> {
    row: usize,
    places: &'a [Place],
    attached: &'a mut HashMap<Address, Option<Buffer>>,
    /// The values that have no place.
    rest: Vec<(usize, Value)>,
}

impl Output for Row<'_> {
    fn wants(&self, _: usize) -> bool {
        true
    }

    fn slot(&mut self, field: usize, dtype: DType, shape: &[usize]) -> Result<Option<&mut [u8]>> {
        let fits = |place: &&Place| place.field == field && place.layout.0 == dtype && place.layout.1[..] == *shape;
        let (Some(place), len) = (self.places.iter().find(fits), byte_len(dtype.size(), shape)?) else {
            return Ok(None);
        };
        let buffer = self.attached.entry(place.address).or_insert_with(|| Buffer::attach(place.address));
        Ok(buffer.as_mut().map(|buffer| &mut buffer[place.offset + self.row * len..][..len]))
    }

    fn put(&mut self, field: usize, value: Value, cx: &mut Context) -> Result<()> {
        if !value.write_to(self, field, cx)? {
            self.rest.push((field, value.resolve(cx)?));
        }
        Ok(())
    }
}

/// Reads from `dataset`, as one of `workers`, for a loader with `seed`. Returns when the loader closes the socket.
pub fn serve(dataset: &Dataset, (seed, workers): (u64, u64), socket: &UnixStream, pickler: &dyn Pickler) {
    let (mut cx, mut attached, compressed) = (Context::default(), HashMap::new(), dataset.lineage.compressed);
    let budget = limits::memory_share() / 4;
    let blocks = (budget / workers).max(budget.min(LEAST_BLOCKS)).max(compressed.widest.saturating_mul(2));
    cx.blocks = (compressed.bytes > 0).then(|| Arc::new(BlockCache::new(blocks)));
    while let Ok(request) = wire::receive(socket) {
        let (mut request, mut reply, mut rows) = (Reader(&request), Message::new(), 0);
        let (draws, position) = (Purpose::Draws.key(seed, request.word()), request.word());
        let places: Vec<_> = (0..request.word())
            .map(|_| Place {
                field: request.word() as usize,
                offset: request.word() as usize,
                address: std::array::from_fn(|_| request.word()),
                layout: request.layout(),
            })
            .collect();
        if attached.len() > MOST_SHARED {
            attached.clear();
        }
        storage::listen();
        let mut failure = None;
        while !request.0.is_empty() && failure.is_none() {
            let (index, start) = (request.word(), reply.len());
            let mut row = Row { row: rows, places: &places, attached: &mut attached, rest: Vec::new() };
            cx.draws = draws.then(position + rows as u64);
            let read = guarded(|| {
                dataset.source.read(index, &mut row, &mut cx)?;
                row.rest.iter().try_for_each(|(field, value)| {
                    reply.words([*field as u64]);
                    reply.value(value, pickler)
                })
            });
            reply.words([END]);
            rows += 1;
            failure = read.inspect_err(|_| reply.truncate(start)).err();
        }
        // No row counts if a file has changed meanwhile. Each is then read anew, and fails or not by itself.
        if let Err(error) = std::mem::take(&mut cx.touched).look() {
            (reply, rows, failure) = (Message::new(), usize::from(rows == 1), (rows == 1).then_some(error));
        }
        if let Some(error) = failure {
            reply.words([FAILED]);
            reply.error(&error, pickler);
        }
        cx.warnings.drain(..).for_each(|warning| reply.bytes(warning.as_bytes()));
        reply.words(std::mem::take(&mut cx.times).map(|time| time.as_nanos() as u64).into_iter().chain([rows as u64]));
        if reply.send(socket).is_err() {
            return;
        }
    }
}
