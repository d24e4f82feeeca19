//! NumPy's `.npy`. Cells of other formats hold such files too, so their parser is a part.

use crate::parts::spec::{FormatSpec, Reader};
use crate::parts::tensor::npy;

pub const SPEC: FormatSpec =
    FormatSpec::new(("npy", &["npy"]), npy::recognises, Reader::tensors(|file, _| npy::parse(file)));
