//! Consecutive windows as one sample.

use std::sync::Arc;

use forebay_core::signal::{Signal, Window};
use forebay_core::storage::{Ahead, Wanted};
use forebay_core::{Block, Context, Error, Field, Fingerprint, Output, Result, Schema, Source, Spans, Value, limits};

use super::{Dataset, Signals};

impl Dataset {
    /// Stacks `length` consecutive windows of one recording, never across one that was left out. The first windows of
    /// the sequences lie `stride` apart. The fields of the recording are there once.
    pub fn sequences(&self, length: u64, stride: u64) -> Result<Self> {
        let Signals::Windows(from) = &self.lineage.signals else {
            return Err(Error::usage("sequences are of windows. Call windows(), event_windows() or epochs() first."));
        };
        if length == 0 || stride == 0 {
            return Err(Error::usage("a sequence takes a length and a stride of at least 1."));
        }
        let mut fields = self.schema()?.to_vec();
        let is_own = |name: &String| name == "label" || !(name == "recording" || from.inherited.contains(name));
        let is_stacked: Vec<_> = fields.iter().map(|field| is_own(&field.name)).collect();
        for (field, _) in fields.iter_mut().zip(&is_stacked).filter(|(_, is_stacked)| **is_stacked) {
            let advice = "Leave it out with select(), or give the windows one size.";
            let (dtype, shape) = (field.dtype.zip(field.fixed_shape().or(self.is_empty().then(Vec::new))))
                .ok_or_else(|| Error::usage(format!("{field} cannot be stacked into sequences. {advice}")))?;
            *field = Field::array(&field.name, dtype, &[&[length as usize], &shape[..]].concat());
        }

        let (mut chains, mut before) = (Vec::<(u64, u64)>::new(), None::<Window>);
        for index in 0..self.len() {
            let window = self.source.window(index);
            let follows = |(before, own): (&Window, &Window)| {
                (own.recording, own.ordinal) == (before.recording, before.ordinal + 1)
                    && own.times.start >= before.times.start
            };
            match chains.last_mut() {
                Some((_, count)) if before.as_ref().zip(window.as_ref()).is_some_and(follows) => *count += 1,
                _ => limits::push(&mut chains, (index, 1))?,
            }
            before = window;
        }
        let longest = chains.iter().map(|&(_, count)| count).max();
        if let Some(longest) = longest.filter(|&longest| longest < length) {
            return Err(Error::usage(format!(
                "at most {longest} windows follow one another, too few for sequences of {length}. Choose shorter ones, \
                 and make them before a split or a choice that takes windows from between others."
            )));
        }
        chains.retain(|&(_, count)| count >= length);
        let spans = Spans::of(chains.iter().map(|(_, count)| (count - length) / stride + 1));
        let firsts = chains.into_iter().map(|(first, _)| first).collect();
        let (windows, schema) = (self.source.clone(), Schema::new(fields)?);
        Ok(self.with(Sequences { windows, spans, firsts, length, stride, is_stacked, schema }))
    }
}

struct Sequences {
    windows: Arc<dyn Source>,
    /// The sequences in each chain of consecutive windows, and its first window.
    spans: Spans,
    firsts: Vec<u64>,
    length: u64,
    stride: u64,
    is_stacked: Vec<bool>,
    schema: Schema,
}

/// Keeps the values to be stacked, still unread. The others go on, if they are the first window's.
struct Gathering<'a> {
    out: &'a mut dyn Output,
    is_stacked: &'a [bool],
    is_first: bool,
    held: &'a mut [Vec<Value>],
}

impl Output for Gathering<'_> {
    fn wants(&self, field: usize) -> bool {
        (self.is_first || self.is_stacked[field]) && self.out.wants(field)
    }

    fn put(&mut self, field: usize, value: Value, cx: &mut Context) -> Result<()> {
        match self.wants(field) {
            true if self.is_stacked[field] => self.held[field].push(value),
            true => self.out.put(field, value, cx)?,
            false => {}
        }
        Ok(())
    }
}

impl Sequences {
    fn first(&self, index: u64) -> u64 {
        let (chain, within) = self.spans.locate(index);
        self.firsts[chain] + within * self.stride
    }

    fn stack(&self, (field, values): (usize, Vec<Value>), out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let described = &self.schema[field];
        let Some((dtype, shape)) = described.dtype.zip(described.fixed_shape()) else { return Ok(()) };
        let unlike =
            |value: &Value| Error::shape(format!("a window has {value:?}, which does not fit into {described}."));
        if values.iter().all(|value| matches!(value, Value::Missing)) {
            return Ok(());
        }
        out.fill(field, (dtype, &shape), cx, |to, cx| {
            let each = (to.len() / values.len()).max(1);
            to.chunks_mut(each).zip(&values).try_for_each(|(to, value)| match value {
                _ if values.len() as u64 != self.length => Err(unlike(&Value::Missing)),
                Value::Deferred(own) if (own.dtype(), &*own.shape()) == (dtype, &shape[1..]) => own.render(to, cx),
                Value::Array(own) if (own.dtype(), own.shape()) == (dtype, &shape[1..]) => {
                    to.copy_from_slice(own.bytes());
                    Ok(())
                }
                other => Err(unlike(other)),
            })
        })
    }
}

impl Source for Sequences {
    fn count(&self) -> u64 {
        self.spans.total()
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let (first, draws) = (self.first(index), cx.draws);
        let mut held: Vec<_> = self.is_stacked.iter().map(|_| Vec::new()).collect();
        let read = (0..self.length).try_for_each(|number| {
            cx.draws = draws.then(number);
            let mut out = Gathering { out, is_stacked: &self.is_stacked, is_first: number == 0, held: &mut held };
            self.windows.read(first + number, &mut out, cx)
        });
        cx.draws = draws;
        read.and_then(|()| held.into_iter().enumerate().try_for_each(|values| self.stack(values, out, cx)))
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.step(("sequences", self.length, self.stride));
        self.windows.fingerprint(fingerprint)
    }

    fn below(&self, index: u64) -> Option<(&dyn Source, u64)> {
        Some((&*self.windows, self.first(index)))
    }

    fn byte_ranges<'a>(&'a self, index: u64, wanted: Wanted, ahead: &mut Ahead<'a>) {
        (0..self.length).for_each(|number| self.windows.byte_ranges(self.first(index) + number, wanted, ahead));
    }

    fn block(&self, index: u64) -> Result<Block> {
        Ok(Block { run: 1, ..self.windows.block(self.first(index))? })
    }

    fn signal(&self, _: u64, _: &mut Context) -> Result<Option<Arc<dyn Signal>>> {
        Ok(None)
    }

    fn window(&self, index: u64) -> Option<Window> {
        let [first, last] = [0, self.length - 1].map(|number| self.windows.window(self.first(index) + number));
        first.zip(last).map(|(first, last)| Window { times: first.times.start..last.times.end, ..first })
    }
}
