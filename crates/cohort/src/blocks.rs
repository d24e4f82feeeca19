//! Boxes of positions: the unit in which values are read.

use std::sync::Arc;

/// Positions along one axis, in the order in which they are wanted.
#[derive(Clone, Debug)]
pub enum Positions {
    Run { start: usize, len: usize },
    List(Arc<[u32]>),
}

impl Positions {
    pub fn len(&self) -> usize {
        match self {
            Self::Run { len, .. } => *len,
            Self::List(list) => list.len(),
        }
    }

    #[inline]
    pub fn get(&self, i: usize) -> usize {
        match self {
            Self::Run { start, .. } => start + i,
            Self::List(list) => list[i] as usize,
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = usize> {
        (0..self.len()).map(|i| self.get(i))
    }

    /// Those of these that `places` count.
    pub fn at(&self, places: &Self) -> Self {
        match (self, places) {
            (Self::Run { start, .. }, &Self::Run { start: first, len }) => Self::Run { start: start + first, len },
            (Self::List(list), &Self::Run { start, len }) => Self::List(list[start..start + len].into()),
            _ => Self::List(places.iter().map(|place| self.get(place) as u32).collect()),
        }
    }
}

impl From<&[u32]> for Positions {
    fn from(list: &[u32]) -> Self {
        if list.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1])) {
            Self::Run { start: list.first().map_or(0, |&first| first as usize), len: list.len() }
        } else {
            Self::List(list.into())
        }
    }
}

/// An axis and positions along it. A block has one for every axis, and is laid out in their order.
pub type Side = (usize, Positions);

/// The values in `block`.
pub fn size(block: &[Side]) -> usize {
    block.iter().map(|(_, positions)| positions.len()).product()
}

/// The axes in `order`, cut into consecutive blocks of at most `most` values.
pub fn blocks(shape: &[usize], order: &[usize], most: usize) -> impl ExactSizeIterator<Item = Vec<Side>> + use<> {
    let mut room = most.max(1);
    let mut cuts: Vec<_> = order.iter().map(|&axis| (axis, shape[axis], 1)).collect();
    for (_, len, step) in cuts.iter_mut().rev() {
        *step = room.min(*len).max(1);
        room = if *step < *len { 1 } else { room / *step };
    }
    let count = cuts.iter().map(|&(_, len, step)| len.div_ceil(step)).product();
    (0..count).map(move |mut number: usize| {
        let side = |&(axis, len, step): &(usize, usize, usize)| {
            let start = number % len.div_ceil(step) * step;
            number /= len.div_ceil(step);
            (axis, Positions::Run { start, len: step.min(len - start) })
        };
        let mut block: Vec<_> = cuts.iter().rev().map(side).collect();
        block.reverse();
        block
    })
}
