//! Steps: on the fields of a sample, and on those of a batch.

use std::fmt::Debug;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::random::Rng;
use crate::signal::Signal;
use crate::{Array, Color, Context, Field, Kind, Result, Schema, Slots, Source, Value};

/// The values that a step takes of one sample, and then those that it gives.
pub struct Values<'a> {
    /// The values.
    pub held: SmallVec<[Value; 2]>,
    /// What the sample is read from.
    pub source: &'a dyn Source,
    /// Its index there.
    pub index: u64,
}

impl Deref for Values<'_> {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.held
    }
}

impl DerefMut for Values<'_> {
    fn deref_mut(&mut self) -> &mut [Value] {
        &mut self.held
    }
}

/// Takes some fields of a sample, and gives fields in their place. Other fields pass it by.
pub trait Step: Debug + Send + Sync {
    /// Whether it draws random numbers. Only such steps are counted when each is given its stream.
    fn is_random(&self) -> bool {
        false
    }

    /// Whether it moves pixels, so that coordinates in an image no longer hold.
    fn moves_pixels(&self) -> bool {
        false
    }

    /// Whether its other results depend on `field`, which is not its first. If not, that is read only where it is wanted.
    fn needs(&self, field: &Field) -> bool {
        !(self.moves_pixels() && field.kind == Kind::Mask)
    }

    /// Whether it takes an image that [can be had so](Field::encoded) as its stored bytes.
    fn takes_encoded(&self) -> bool {
        false
    }

    /// If all that it does is to decode images: what to.
    fn decodes_to(&self) -> Option<Color> {
        None
    }

    /// Refuses arguments that make no sense, whatever the fields are.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// The fields to take when the user names none.
    fn targets(&self, schema: &Schema) -> Result<Vec<usize>>;

    /// A field that it takes along with `field`, whoever has named that.
    fn companion(&self, _schema: &Schema, _field: usize) -> Option<usize> {
        None
    }

    /// Changes the descriptions of the fields that it takes into those that it gives, or refuses them. If there are
    /// as many, each has the place of the one before. Otherwise all stand where the first stood, or come last.
    fn describe(&self, fields: &mut Vec<Field>) -> Result<()>;

    /// Changes one sample's values in the same way. They share the draws from `rng`. `fields` describes the results.
    fn apply(&self, fields: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()>;

    /// As [`Source::read_many`], for a step that makes its one field of nothing but a sample's index.
    fn apply_many(&self, _indices: &[u64], _out: &mut dyn Slots) -> Result<bool> {
        Ok(false)
    }

    /// What it makes of a whole recording, if a part of that can be had without working out the rest.
    fn over_signal(&self, _signal: &Arc<dyn Signal>, _cx: &mut Context) -> Result<Option<Arc<dyn Signal>>> {
        Ok(None)
    }
}

/// Changes stacked fields of one rank's whole batch, so that it can mix samples.
pub trait BatchStep: Debug + Send + Sync {
    /// The fields to take.
    fn targets(&self, schema: &Schema) -> Result<Vec<usize>>;

    /// Replaces the array of each of those `fields`, whose first axis is that of the samples.
    fn apply(&self, fields: &[&Field], arrays: &mut [Array], rng: &mut Rng) -> Result<()>;
}
