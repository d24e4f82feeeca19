//! Steps that choose frames and channels.

use forebay_core::random::Rng;
use forebay_core::{Context, Field, Result, Step, Value, Values};

use super::{change_each, describe, on_sounds, require};
use crate::sound::{Extent, Sound, field};

/// The mean of the channels.
#[derive(Clone, Copy, Debug)]
pub struct Mono;

impl Step for Mono {
    on_sounds!();

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        describe(fields, |name, [_, frames], rate| field(name, [Some(1), frames], rate))
    }

    fn apply(&self, fields: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        change_each((fields, values), cx, |sound| {
            let extent = Extent { channels: 1, ..sound.extent };
            if sound.extent.channels == 1 {
                return Ok(sound.into());
            }
            let mean = sound.then(extent, |sound, frames, to, cx| {
                let (to, count) = (&mut *to[0], sound.extent.channels as f32);
                let all = sound.to_vec(frames.start as i64, to.len(), cx)?;
                to.fill(0.0);
                all.chunks(to.len()).for_each(|own| to.iter_mut().zip(own).for_each(|(sum, value)| *sum += value));
                to.iter_mut().for_each(|sum| *sum /= count);
                Ok(())
            });
            mean.map(Value::from)
        })
    }
}

/// This many seconds from the middle. A shorter sound gets silence on both sides.
#[derive(Clone, Copy, Debug)]
pub struct CenterCrop(pub f64);

/// This many seconds from anywhere. A shorter sound gets silence at its end.
#[derive(Clone, Copy, Debug)]
pub struct RandomCrop(pub f64);

fn frames(seconds: f64, rate: u32) -> u64 {
    (seconds * f64::from(rate)).round() as u64
}

/// `start` is given the frames to spare, which are negative if there are too few.
fn crop(sound: Sound, seconds: f64, start: impl Fn(i64) -> i64) -> Result<Value> {
    let extent = Extent { frames: frames(seconds, sound.extent.rate), ..sound.extent };
    let start = start(sound.extent.frames as i64 - extent.frames as i64);
    sound.then(extent, move |sound, frames, to, cx| sound.read(start + frames.start as i64, to, cx)).map(Value::from)
}

macro_rules! cropping {
    () => {
        on_sounds!();

        fn check(&self) -> Result<()> {
            require(self.0 > 0.0 && self.0 <= 1e5, "a crop takes over 0 and at most 100,000 seconds.")
        }

        fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
            describe(fields, |name, [channels, _], rate| {
                field(name, [channels, rate.map(|rate| frames(self.0, rate) as usize)], rate)
            })
        }
    };
}

impl Step for CenterCrop {
    cropping!();

    fn apply(&self, fields: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        change_each((fields, values), cx, |sound| crop(sound, self.0, |spare| spare / 2))
    }
}

impl Step for RandomCrop {
    cropping!();

    fn is_random(&self) -> bool {
        true
    }

    fn apply(&self, fields: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
        let drawn = rng.bits();
        let start = |spare: i64| forebay_core::random::scale(drawn, spare.max(0) as u64 + 1) as i64;
        change_each((fields, values), cx, |sound| crop(sound, self.0, start))
    }
}
