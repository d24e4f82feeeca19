//! Exponential moving standardisation. One pass notes its state now and then, so that it can resume anywhere.

use std::ops::Range;
use std::sync::Arc;

use forebay_core::signal::{Axes, Rows, Signal};
use forebay_core::{Context, Result};

use super::standardize::Moments;
use crate::memo::Memoized;
use crate::reading::with_rows;
use crate::spans::len;

/// The samples between noted states. Each takes 24 bytes a channel.
const SPACING: u64 = 4096;

/// Sums over the past, in which each sample counts for less than the next.
#[derive(Clone, Copy, Default)]
struct State {
    weights: f64,
    values: f64,
    squares: f64,
}

impl State {
    /// Takes in a value, and returns its distance from the mean.
    #[inline]
    fn advance(&mut self, value: f64, decay: f64) -> f64 {
        self.weights = decay * self.weights + 1.0;
        self.values = decay * self.values + value;
        let distance = value - self.values / self.weights;
        self.squares = decay * self.squares + distance * distance;
        distance
    }

    fn pass(&mut self, values: &[f64], decay: f64) {
        values.iter().for_each(|&value| _ = self.advance(value, decay));
    }
}

pub struct Moving {
    source: Arc<dyn Signal>,
    decay: f64,
    first_block: u64,
    eps: f64,
    /// For each multiple of the spacing, the state of each channel before it.
    states: Memoized<Vec<State>>,
}

impl Moving {
    pub fn new(source: Arc<dyn Signal>, factor: f64, first_block: u64, eps: f64) -> Self {
        let first_block = first_block.min(source.axes().n_times);
        Self { source, decay: 1.0 - factor, first_block, eps, states: Memoized::default() }
    }

    fn note_states(&self, cx: &mut Context) -> Result<Vec<State>> {
        let all = self.axes().all();
        let mut noted = vec![State::default(); all.len()];
        for end in (SPACING..self.axes().n_times).step_by(SPACING as usize) {
            let last = noted.len();
            noted.extend_from_within(last - all.len()..);
            with_rows((&*self.source, &all), end - SPACING..end, cx, |rows, _| {
                let rows = rows.chunks_exact(SPACING as usize);
                noted[last..].iter_mut().zip(rows).for_each(|(state, values)| state.pass(values, self.decay));
                Ok(())
            })?;
        }
        Ok(noted)
    }

    /// Unlike `max`, this keeps NaN.
    fn at_least_eps(&self, deviation: f64) -> f64 {
        if deviation < self.eps { self.eps } else { deviation }
    }
}

impl Signal for Moving {
    fn axes(&self) -> &Axes {
        self.source.axes()
    }

    fn read(&self, channels: &[usize], times: Range<u64>, mut to: Rows, cx: &mut Context) -> Result<()> {
        let (source, noted) = (&*self.source, times.start / SPACING);
        let states = (noted > 0).then(|| self.states.get(|| self.note_states(cx))).transpose()?;
        let states = states.map(|states| &states[noted as usize * self.axes().channels.len()..]);
        let in_block = self.first_block.min(times.end).saturating_sub(times.start) as usize;
        let block = (in_block > 0).then(|| Moments::read(source, channels, 0..self.first_block, cx)).transpose()?;
        let read = noted * SPACING..times.end;
        with_rows((source, channels), read.clone(), cx, |rows, _| {
            for (row, (values, &channel)) in rows.chunks_exact(len(&read)).zip(channels).enumerate() {
                let (before, values) = values.split_at(len(&read) - len(&times));
                if self.axes().is_trigger(channel) {
                    to.at(row, 0).fill(values.iter().copied());
                    continue;
                }
                let mut state = states.map_or_else(State::default, |states| states[channel]);
                state.pass(before, self.decay);
                to.at(row, 0).fill(values.iter().map(|&value| {
                    state.advance(value, self.decay) / self.at_least_eps((state.squares / state.weights).sqrt())
                }));
                if let Some(block) = block.as_ref().map(|block| block[row]) {
                    let deviation = self.at_least_eps(block.deviation());
                    to.at(row, 0).fill(values[..in_block].iter().map(|value| (value - block.mean) / deviation));
                }
            }
            Ok(())
        })
    }

    fn source(&self) -> Option<&dyn Signal> {
        Some(&*self.source)
    }
}
