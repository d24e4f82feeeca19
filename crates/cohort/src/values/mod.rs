//! Values as a tree: stored arrays at the bottom, selections and reductions above. Every node has the same axes.

mod reduced;
mod stored;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use forebay_core::parallel::Team;
use forebay_core::{Array, DType, Error, Result};
pub use reduced::Reduction;
pub use stored::Part;

use crate::blocks::{Positions, Side, blocks, size};

/// Values that are copied at once.
const BLOCK: usize = 1 << 15;

/// Buffers that a thread lends to the nodes, one for each level.
#[derive(Default)]
pub struct Spare(Vec<Vec<f64>>);

impl Spare {
    /// Lends `work` `len` floats that hold anything.
    pub fn with<T>(&mut self, len: usize, work: impl FnOnce(&mut [f64], &mut Self) -> T) -> T {
        let mut floats = self.0.pop().unwrap_or_default();
        floats.resize(floats.len().max(len), 0.0);
        let result = work(&mut floats[..len], self);
        self.0.push(floats);
        result
    }
}

enum Node {
    Stored(stored::Stored),
    Taken { source: Values, axis: usize, positions: Positions },
    Reduced(reduced::Reduced),
}

/// An array of floats that never changes, in which NaN stands for a missing value.
#[derive(Clone)]
pub struct Values {
    shape: Vec<usize>,
    node: Arc<Node>,
}

impl Values {
    /// Values that lie in `parts`: one for each position of the first `outer` axes, in C order, unless it is missing.
    pub fn stored(shape: Vec<usize>, outer: usize, parts: Vec<Option<Part>>) -> Result<Self> {
        if shape.iter().any(|&len| u32::try_from(len).is_err()) {
            return Err(Error::shape("an axis of a cohort has fewer than 2**32 labels. Split it into two axes."));
        }
        Ok(Self { node: Arc::new(Node::Stored(stored::Stored::new(&shape, outer, parts)?)), shape })
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(crate) fn check(&self, axis: usize, positions: &[u32]) -> Result<Positions> {
        match self.shape.get(axis) {
            Some(&len) if positions.iter().all(|&position| (position as usize) < len) => Ok(positions.into()),
            _ => Err(Error::usage(format!("a position lies outside axis {axis}."))),
        }
    }

    fn derive(&self, axis: usize, len: usize, node: Node) -> Self {
        let mut shape = self.shape.clone();
        shape[axis] = len;
        Self { shape, node: Arc::new(node) }
    }

    /// Only these positions along `axis`.
    pub fn take(&self, axis: usize, positions: &[u32]) -> Result<Self> {
        let positions = self.check(axis, positions)?;
        let (source, positions) = match &*self.node {
            Node::Taken { source, axis: same, positions: earlier } if *same == axis => (source, earlier.at(&positions)),
            _ => (self, positions),
        };
        Ok(self.derive(axis, positions.len(), Node::Taken { source: source.clone(), axis, positions }))
    }

    /// One position along `axis` for each of `groups`, whose value is worked out from the group's when it is read.
    pub fn reduce(&self, axis: usize, groups: &[&[u32]], how: Reduction) -> Result<Self> {
        self.check(axis, &[])?;
        let groups = groups.iter().map(|group| self.check(axis, group)).collect::<Result<Vec<_>>>()?;
        Ok(self.derive(axis, groups.len(), Node::Reduced(reduced::Reduced::new(self.clone(), axis, groups, how)?)))
    }

    /// Writes the values of `block`, which is not empty, to `to`.
    pub(crate) fn fill(&self, block: &[Side], to: &mut [f64], spare: &mut Spare) {
        match &*self.node {
            Node::Stored(stored) => stored.fill(block, to),
            Node::Reduced(reduced) => reduced.fill(block, to, spare),
            Node::Taken { source, axis, positions } => {
                let side =
                    |(own, places): &Side| (*own, if own == axis { positions.at(places) } else { places.clone() });
                source.fill(&block.iter().map(side).collect::<Vec<_>>(), to, spare);
            }
        }
    }

    /// The narrower type that holds every value exactly.
    pub fn dtype(&self) -> DType {
        match &*self.node {
            Node::Stored(stored) => stored.dtype(),
            Node::Taken { source, .. } => source.dtype(),
            Node::Reduced(_) => DType::F64,
        }
    }

    fn encode(&self, block: &[Side], dtype: DType, to: &mut [u8], spare: &mut Spare) {
        spare.with(size(block), |values, spare| {
            self.fill(block, values, spare);
            if dtype == DType::F64 {
                to.copy_from_slice(bytemuck::cast_slice(values));
            } else {
                to.as_chunks_mut().0.iter_mut().zip(values).for_each(|(to, value)| *to = (*value as f32).to_ne_bytes());
            }
        });
    }

    /// A copy whose axes are those that `order` lists, which is all of them.
    pub fn to_array(&self, order: &[usize], team: Team) -> Result<Array> {
        let (dtype, shape) = (self.dtype(), order.iter().map(|&axis| self.shape[axis]).collect::<Vec<_>>());
        Array::filled(dtype, &shape, |mut rest| {
            let with_place = |block: Vec<Side>| (rest.split_off_mut(..size(&block) * dtype.size()), block);
            let work = |spare: &mut Spare, (to, block): (Option<&mut [u8]>, Vec<Side>)| {
                self.encode(&block, dtype, to.expect("the blocks tile the array"), spare);
                Ok(())
            };
            team.run(blocks(&self.shape, order, BLOCK).map(with_place), work).map(drop)
        })
    }

    /// Writes the values in C order into the file `path`, from `offset` on.
    pub fn write(&self, path: &Path, mut offset: u64, team: Team) -> Result<()> {
        let failed = |error| Error::unwritable(error, path);
        let (file, dtype) = (File::options().write(true).open(path).map_err(failed)?, self.dtype());
        let with_place = |block: Vec<Side>| {
            let start = offset;
            offset += (size(&block) * dtype.size()) as u64;
            (start, block)
        };
        let work = |(bytes, spare): &mut (Vec<u8>, Spare), (start, block): (u64, Vec<Side>)| {
            bytes.resize(size(&block) * dtype.size(), 0);
            self.encode(&block, dtype, bytes, spare);
            file.write_all_at(bytes, start).map_err(failed)
        };
        let order: Vec<_> = (0..self.shape.len()).collect();
        team.run(blocks(&self.shape, &order, 4 * BLOCK).map(with_place), work)?;
        file.sync_all().map_err(failed)
    }
}
