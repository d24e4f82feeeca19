//! Steps that change each value by itself.

use std::ops::Range;
use std::sync::Arc;

use forebay_core::signal::{Axes, Rows, Signal};
use forebay_core::{Context, Result};

use crate::reading::read_changed;

pub struct Pointwise<F> {
    pub source: Arc<dyn Signal>,
    pub change: F,
}

impl<F: Fn(f64) -> f64 + Send + Sync> Signal for Pointwise<F> {
    fn axes(&self) -> &Axes {
        self.source.axes()
    }

    fn read(&self, channels: &[usize], times: Range<u64>, to: Rows, cx: &mut Context) -> Result<()> {
        read_changed((&*self.source, channels), times, to, cx, |_, values| {
            values.iter_mut().for_each(|value| *value = (self.change)(*value));
        })
    }

    fn source(&self) -> Option<&dyn Signal> {
        Some(&*self.source)
    }
}
