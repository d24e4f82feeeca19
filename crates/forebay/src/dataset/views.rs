//! Several views of one image, from one decoding.

use forebay_core::random::Rng;
use forebay_core::{Context, Error, Field, Result, Schema, Step, Values, kinds};

use super::Dataset;

/// Gives the image and what goes with it once for each name.
#[derive(Debug)]
struct Copies(Vec<String>);

impl Step for Copies {
    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        let mut moving = kinds::default_fields("views()", schema, true)?;
        let rows: Vec<_> = (0..schema.len())
            .filter(|own| schema[*own].is_per_object && !schema[*own].is_inert && !moving.contains(own))
            .collect();
        moving.extend(rows);
        Ok(moving)
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        kinds::mark("views()", fields)?;
        let named = |view: &String, (place, field): (usize, &Field)| {
            let mut copy = field.clone();
            copy.name = if place == 0 { view.clone() } else { format!("{view}_{}", field.name) };
            copy
        };
        *fields = self.0.iter().flat_map(|view| fields.iter().enumerate().map(move |own| named(view, own))).collect();
        Ok(())
    }

    fn apply(&self, fields: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        let width = values.len();
        for copy in width..fields.len() {
            let shared = values[copy % width].share(cx)?;
            values.held.push(shared);
        }
        Ok(())
    }
}

impl Dataset {
    /// Puts a field for each of `names` in the image's place, and `<name>_<field>` in that of its masks and objects. Also
    /// returns the fields of each view, for [`map_on`](Self::map_on).
    pub fn views(&self, names: &[impl AsRef<str>]) -> Result<(Self, Vec<Vec<String>>)> {
        if names.is_empty() {
            return Err(Error::usage("views() needs at least one name, with its steps."));
        }
        let (copies, schema) = (Copies(names.iter().map(|name| name.as_ref().to_owned()).collect()), self.schema()?);
        let mut fields: Vec<_> = copies.targets(schema)?.into_iter().map(|field| schema[field].clone()).collect();
        copies.describe(&mut fields)?;
        let views =
            fields.chunks(fields.len() / names.len()).map(|own| own.iter().map(|field| field.name.clone()).collect());
        Ok((self.map(copies)?, views.collect()))
    }
}
