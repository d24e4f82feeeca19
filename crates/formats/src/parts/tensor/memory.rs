//! Arrays that the caller already holds, as rows.

use std::sync::Arc;

use forebay_core::storage::Region;
use forebay_core::{Error, Result, Source};

use super::{Element, Place, Tensor};
use crate::parts::table;

/// An array of any strides in someone else's memory.
pub struct MemoryArray {
    /// The field's name.
    pub name: String,
    /// What an element is.
    pub element: Element,
    /// Whether its byte order is not the machine's.
    pub swapped: bool,
    /// Its axes.
    pub shape: Vec<usize>,
    /// Its strides in bytes, unless it is in C order.
    pub strides: Option<Vec<i64>>,
    /// The memory that it lies in.
    pub memory: Region,
    /// Where its first element is.
    pub offset: u64,
}

/// Wraps `arrays` without copying. A sample is a row of each.
pub fn from_arrays(arrays: Vec<MemoryArray>) -> Result<Arc<dyn Source>> {
    if arrays.is_empty() {
        return Err(Error::usage("there are no arrays. Name at least one, as in from_arrays(x=x, y=y)."));
    }
    let tensor = |array: MemoryArray| {
        if array.shape.is_empty() {
            return Err(Error::shape(format!("{:?} has no first axis to take rows from. Leave it out.", array.name)));
        }
        let mut tensor = Tensor::dense(array.name, array.element, &array.shape, array.offset)?;
        tensor.strides = array.strides.map_or(tensor.strides, Into::into);
        tensor.swapped = array.swapped;
        tensor.check_within(array.memory.size())?;
        Ok(Tensor { place: Place::Memory(array.memory), ..tensor }.into_column(None, Arc::default()))
    };
    let columns = arrays.into_iter().map(tensor).collect::<Result<_>>()?;
    Ok(table::open(None, columns, "")?.source)
}
