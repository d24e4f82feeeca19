//! Flips.

use forebay_core::random::Rng;
use forebay_core::{Context, Field, Result, Schema, Step, Values};

use super::{check_probability, move_each};
use crate::geometry::Move;
use crate::targets;

macro_rules! flip {
    ($name:ident, $horizontal:literal, $doc:literal) => {
        #[doc = $doc]
        #[derive(Clone, Debug)]
        pub struct $name {
            /// The probability of a flip.
            pub p: f64,
        }

        impl Default for $name {
            fn default() -> Self {
                Self { p: 0.5 }
            }
        }

        impl Step for $name {
            fn moves_pixels(&self) -> bool {
                true
            }

            fn is_random(&self) -> bool {
                true
            }

            fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
                targets::default_fields(stringify!($name), schema, true)
            }

            fn check(&self) -> Result<()> {
                check_probability(stringify!($name), self.p)
            }

            fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
                targets::mark(stringify!($name), fields)
            }

            fn apply(&self, fields: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
                let flip = |_: &Field, _| Ok([Move::Flip { horizontal: $horizontal }]);
                if rng.unit() < self.p { move_each((fields, values), cx, flip) } else { Ok(()) }
            }
        }
    };
}

flip!(RandomHorizontalFlip, true, "Swaps left and right, at random.");
flip!(RandomVerticalFlip, false, "Swaps top and bottom, at random.");
