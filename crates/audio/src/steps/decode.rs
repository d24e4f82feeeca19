//! The steps that opening adds for a field of encoded sounds.

use forebay_core::random::Rng;
use forebay_core::{Bytes, Color, Context, DType, Error, Field, Result, Schema, Step, Value, Values, digest};

use crate::codec;
use crate::sound::{self, Extent, rate_name};

fn encoded(value: Value) -> Result<Option<Bytes>> {
    match value {
        Value::Bytes(bytes) => Ok(Some(bytes)),
        Value::Missing => Ok(None),
        other => Err(Error::format(format!("{other:?} is no file of sound."))),
    }
}

/// Puts the rate beside a field of encoded sounds, or in the place of a stored one.
#[derive(Debug)]
pub struct ReadRate;

impl Step for ReadRate {
    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        schema.position("audio").map(|field| vec![field])
    }

    fn companion(&self, schema: &Schema, field: usize) -> Option<usize> {
        schema.position(&rate_name(&schema[field].name)).ok()
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        fields.truncate(1);
        fields.push(Field::array(rate_name(&fields[0].name), DType::I64, &[]));
        Ok(())
    }

    fn apply(&self, _: &[Field], values: &mut Values, _: &mut Rng, _: &mut Context) -> Result<()> {
        let rate = if let Value::Bytes(bytes) = &values[0] { codec::rate(bytes)? } else { 0 };
        values.held.truncate(1);
        values.held.push(Value::scalar(DType::I64, &i64::from(rate).to_ne_bytes())?);
        Ok(())
    }
}

/// Turns files into sounds.
#[derive(Debug)]
pub struct Decode {
    channels: Option<usize>,
    rate: Option<u32>,
}

impl Decode {
    /// The field gets the channels and the rate that all `examples` have.
    pub fn new(examples: impl Iterator<Item = Bytes>) -> Self {
        let all: Vec<Extent> = examples.filter_map(|bytes| Some(codec::open(bytes).ok()?.extent)).collect();
        let shared =
            |of: fn(&Extent) -> usize| all.first().map(of).filter(|&first| all.iter().all(|own| of(own) == first));
        Self { channels: shared(|own| own.channels), rate: shared(|own| own.rate as usize).map(|rate| rate as u32) }
    }
}

impl Step for Decode {
    fn decodes_to(&self) -> Option<Color> {
        Some(Color::Keep)
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        ReadRate.targets(schema)
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        fields[0] = sound::field(&fields[0].name, [self.channels, None], self.rate);
        Ok(())
    }

    fn apply(&self, fields: &[Field], values: &mut Values, _: &mut Rng, _: &mut Context) -> Result<()> {
        let Some(bytes) = encoded(std::mem::take(&mut values[0]))? else { return Ok(()) };
        let mut sound = codec::open(bytes)?;
        sound.role = digest(&*fields[0].name);
        values[0] = sound.into();
        Ok(())
    }
}
