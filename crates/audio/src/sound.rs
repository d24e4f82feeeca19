//! A sound, any stretch of which can be had without the rest.

use std::any::Any;
use std::ops::Range;

use forebay_core::{Array, Context, DType, Deferred, Error, Field, Kind, Result, Schema, Shape, Value, digest, limits};

/// A stretch of each channel.
pub type Planes<'a, 'b> = &'a mut [&'b mut [f32]];
type Read = dyn Fn(Range<u64>, Planes, &mut Context) -> Result<()> + Send + Sync;

const MOST_CHANNELS: usize = 1024;
const MOST_RATE: u32 = 10_000_000;

#[derive(Clone, Copy)]
pub struct Extent {
    pub rate: u32,
    pub channels: usize,
    pub frames: u64,
}

pub struct Sound {
    pub extent: Extent,
    /// Tells its field from other fields of sound.
    pub role: u64,
    read: Box<Read>,
}

/// The name of the field that holds the rate of the field `name`.
pub fn rate_name(name: &str) -> String {
    if name == "audio" { "sample_rate".to_owned() } else { format!("{name}_sample_rate") }
}

/// The position of that field, or else of `sample_rate`.
pub fn rate_field(schema: &Schema, name: &str) -> Option<usize> {
    let position = schema.position(&rate_name(name)).or_else(|_| schema.position("sample_rate")).ok();
    position.filter(|&position| holds_rate(&schema[position]))
}

pub fn holds_rate(field: &Field) -> bool {
    field.shape.is_empty() && field.dtype.is_some_and(DType::is_integer)
}

impl Sound {
    /// `read` gets frames that are in range and not empty.
    pub fn new(
        extent: Extent,
        read: impl Fn(Range<u64>, Planes, &mut Context) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        let Extent { rate, channels, frames } = extent;
        if !(1..=MOST_RATE).contains(&rate) || !(1..=MOST_CHANNELS).contains(&channels) || frames >= 1 << 40 {
            return Err(Error::damaged(format_args!(
                "no sound has {channels} channels of {frames} frames at {rate} Hz"
            )));
        }
        Ok(Self { extent, role: 0, read: Box::new(read) })
    }

    /// Another sound, which `read` makes of this one.
    pub fn then(
        self,
        extent: Extent,
        read: impl Fn(&Self, Range<u64>, Planes, &mut Context) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        let role = self.role;
        Self::new(extent, move |frames, to, cx| read(&self, frames, to, cx)).map(|sound| Self { role, ..sound })
    }

    /// The sound in a field's `value`. That of an array has the rate in `rate`.
    pub fn of(value: Value, (name, rate): (&str, Option<u32>), cx: &mut Context) -> Result<Option<Self>> {
        let array = match value {
            Value::Missing => return Ok(None),
            Value::Deferred(own) if (&*own as &dyn Any).is::<Self>() => {
                return Ok((own as Box<dyn Any>).downcast().ok().map(|sound| *sound));
            }
            value => match value.resolve(cx)? {
                Value::Array(array) if array.dtype().is_float() && matches!(array.shape().len(), 1 | 2) => array,
                other => {
                    return Err(Error::shape(format!("{name:?} is {other:?}. A sound is floats of (channels, time).")));
                }
            },
        };
        let rate = rate.ok_or_else(|| {
            Error::usage(format!("the rate of {name:?} is not known. Keep or add the field {:?}.", rate_name(name)))
        })?;
        Self::of_array(array, rate).map(|sound| Some(Self { role: digest(name), ..sound }))
    }

    fn of_array(array: Array, rate: u32) -> Result<Self> {
        let (frames, channels) =
            array.shape().split_last().map_or((0, 1), |(last, rest)| (*last, rest.iter().product()));
        Self::new(Extent { rate, channels, frames: frames as u64 }, move |range, to, _| {
            let (dtype, size) = (array.dtype(), array.dtype().size());
            for (to, from) in to.iter_mut().zip(array.bytes().chunks(frames * size)) {
                let from = &from[range.start as usize * size..range.end as usize * size];
                match dtype {
                    DType::F32 => bytemuck::cast_slice_mut(to).copy_from_slice(from),
                    _ => to
                        .iter_mut()
                        .zip(from.chunks(size))
                        .for_each(|(to, own)| *to = dtype.read_float(own).unwrap_or(0.0) as f32),
                }
            }
            Ok(())
        })
    }

    /// Reads from frame `start` on. What lies before or after the sound is silence.
    pub fn read(&self, start: i64, to: Planes, cx: &mut Context) -> Result<()> {
        let len = to[0].len() as i64;
        let [first, end] = [-start, self.extent.frames as i64 - start].map(|at| at.clamp(0, len) as usize);
        to.iter_mut().for_each(|plane| {
            plane[..first].fill(0.0);
            plane[end..].fill(0.0);
        });
        let mut within: Vec<_> = to.iter_mut().map(|plane| &mut plane[first..end]).collect();
        if first == end {
            Ok(())
        } else {
            (self.read)((start + first as i64) as u64..(start + end as i64) as u64, &mut within, cx)
        }
    }

    /// `len` frames of one channel after another.
    pub fn to_vec(&self, start: i64, len: usize, cx: &mut Context) -> Result<Vec<f32>> {
        let mut values = limits::zeros(len.saturating_mul(self.extent.channels))?;
        if len > 0 {
            self.read(start, &mut values.chunks_mut(len).collect::<Vec<_>>(), cx)?;
        }
        Ok(values)
    }

    /// Tells a loader of its rate.
    pub fn note_rate(&self, cx: &mut Context) {
        cx.rates.retain(|(role, _)| *role != self.role);
        cx.rates.push((self.role, self.extent.rate));
    }
}

/// Has `work` write the floats of `to`.
pub fn as_floats(to: &mut [u8], work: impl FnOnce(&mut [f32]) -> Result<()>) -> Result<()> {
    if to.is_empty() {
        return Ok(());
    }
    match bytemuck::try_cast_slice_mut(to) {
        Ok(floats) => work(floats),
        Err(_) => {
            let mut aligned = limits::zeros(to.len() / 4)?;
            work(&mut aligned).map(|()| to.copy_from_slice(bytemuck::cast_slice(&aligned)))
        }
    }
}

impl From<Sound> for Value {
    fn from(sound: Sound) -> Self {
        Self::Deferred(Box::new(sound))
    }
}

impl Deferred for Sound {
    fn dtype(&self) -> DType {
        DType::F32
    }

    fn shape(&self) -> Shape {
        Shape::from_slice(&[self.extent.channels, self.extent.frames as usize])
    }

    fn render(&self, to: &mut [u8], cx: &mut Context) -> Result<()> {
        self.note_rate(cx);
        as_floats(to, |to| self.read(0, &mut to.chunks_mut(self.extent.frames as usize).collect::<Vec<_>>(), cx))
    }
}

/// A field of sound.
pub fn field(name: &str, [channels, frames]: [Option<usize>; 2], rate: Option<u32>) -> Field {
    let mut field = Field::varying(name, DType::F32, vec![channels, frames]);
    (field.kind, field.sample_rate) = (Kind::Audio, rate);
    field
}
