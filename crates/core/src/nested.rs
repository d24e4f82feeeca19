//! Values that are neither one array nor one string: lists and maps, ragged or of bytes.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

/// A tree of plain values, as MessagePack can hold it.
pub use rmpv::Value as Nested;

use crate::{Array, DType, Error, Result, Value, limits};

/// An object of the caller's language.
pub struct Foreign {
    /// The object.
    pub object: Box<dyn Any + Send + Sync>,
    /// Gives it as plain values, if it consists of such.
    pub to_nested: fn(&dyn Any) -> Option<Nested>,
}

impl From<Nested> for Value {
    fn from(nested: Nested) -> Self {
        Self::Object(Arc::new(nested))
    }
}

/// About the bytes that `nested` holds.
pub(crate) fn size(nested: &Nested) -> usize {
    size_of::<Nested>()
        + match nested {
            Nested::Array(items) => items.iter().map(size).sum(),
            Nested::Map(pairs) => pairs.iter().map(|(key, value)| size(key) + size(value)).sum(),
            other => other.as_slice().map_or(0, <[u8]>::len),
        }
}

/// One number of `dtype`, from its bytes.
pub fn nested_number(dtype: DType, bytes: &[u8]) -> Nested {
    match dtype.read_integer(bytes) {
        Some(flag) if dtype == DType::Bool => (flag != 0).into(),
        Some(number) => i64::try_from(number).map_or_else(|_| (number as u64).into(), Nested::from),
        None => dtype.read_float(bytes).map_or_else(|| bytes.into(), Nested::from),
    }
}

fn plain(object: &(dyn Any + Send + Sync)) -> Option<Cow<'_, Nested>> {
    let foreign = || object.downcast_ref::<Foreign>().and_then(|foreign| (foreign.to_nested)(&*foreign.object));
    object.downcast_ref::<Nested>().map(Cow::Borrowed).or_else(|| foreign().map(Cow::Owned))
}

impl Value {
    /// As an array, if it is a list of whole numbers, such as a tokenizer returns.
    pub fn whole_numbers(&self) -> Result<Option<Array>> {
        let list = if let Self::Object(object) = self { plain(&**object) } else { None };
        let numbers = list.and_then(|list| list.as_array()?.iter().map(Nested::as_i64).collect::<Option<Vec<_>>>());
        numbers.map(|numbers| Array::of(DType::I64, &[numbers.len()], &numbers)).transpose()
    }
}

/// What a [`Value::Object`] holds, as MessagePack.
pub fn pack_object(object: &(dyn Any + Send + Sync)) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match plain(object).map(|nested| rmpv::encode::write_value(&mut bytes, &nested)) {
        Some(Ok(())) => Ok(bytes),
        _ => Err(Error::usage(
            "a callable returned an object that cannot be stored. Return arrays, numbers, strings or bytes, \
             or lists and dicts of plain values.",
        )),
    }
}

/// The value that [`pack_object`] packed.
pub fn unpack_object(bytes: &[u8]) -> Result<Value> {
    let read = |levels: u64| {
        let mut rest = bytes;
        // The library counts two for each level, and three for a string.
        rmpv::decode::read_value_with_max_depth(&mut rest, 2 * levels as usize + 3).map(|nested| (nested, rest.len()))
    };
    let mut levels = limits::NESTING.most();
    loop {
        match read(levels) {
            Ok((nested, 0)) => return Ok(nested.into()),
            Err(rmpv::decode::Error::DepthLimitExceeded) => {
                limits::NESTING.check(levels + 1)?;
                levels = limits::NESTING.most();
            }
            _ => return Err(Error::damaged("a value is not valid MessagePack")),
        }
    }
}
