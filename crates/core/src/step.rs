//! Native steps.

use std::fmt::Debug;

use crate::random::Rng;
use crate::{Color, Context, Field, Result, Schema, Value};

/// A native transformation of some fields of a sample.
pub trait Step: Debug + Send + Sync {
    /// Whether it draws random numbers. Only such steps are counted when each is given its stream.
    fn is_random(&self) -> bool {
        false
    }

    /// Whether it moves pixels, so that coordinates in a picture no longer hold.
    fn moves_pixels(&self) -> bool {
        false
    }

    /// If all that it does is to decode pictures: what to.
    fn decodes_to(&self) -> Option<Color> {
        None
    }

    /// Refuses arguments that make no sense, whatever the fields are.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// The fields to work on when the user names none.
    fn targets(&self, schema: &Schema) -> Result<Vec<usize>>;

    /// Changes the descriptions of the fields that it works on into those of its results, or refuses them.
    fn describe(&self, fields: &mut [Field]) -> Result<()>;

    /// Transforms one sample's values, which share the draws from `rng`. `fields` describes the results.
    fn apply(&self, fields: &[Field], values: &mut [Value], rng: &mut Rng, cx: &mut Context) -> Result<()>;
}
