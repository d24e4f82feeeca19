//! The names that a pickle may use.

use forebay_core::DType;

/// A name on the allow-list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Global {
    /// Makes a dict.
    Dict,
    /// Makes a list of its one argument's items.
    List,
    /// Makes bytes, from Latin-1 text if it has an argument.
    Bytes,
    /// Makes a tensor from a storage, an offset, a shape and strides.
    Tensor,
    /// As [`Self::Tensor`], with the type as the seventh argument.
    TensorOfType,
    /// Wraps the tensor that is its first argument.
    Parameter,
    /// Calls its first argument with its third, for a subclass of `Tensor`.
    Subclass,
    /// A storage class, or a `torch.dtype`.
    TorchType(DType),
    NumpyArray,
    NumpyBuffer,
    NumpyScalar,
    NumpyType,
    /// Only ever an argument, or a value that is passed over.
    Inert,
}

const STORAGES: [(&str, DType); 13] = [
    ("Bool", DType::Bool),
    ("Byte", DType::U8),
    ("Untyped", DType::U8),
    ("Char", DType::I8),
    ("Short", DType::I16),
    ("Int", DType::I32),
    ("Long", DType::I64),
    ("Half", DType::F16),
    ("BFloat16", DType::Bf16),
    ("Float", DType::F32),
    ("Double", DType::F64),
    ("ComplexFloat", DType::C64),
    ("ComplexDouble", DType::C128),
];

impl Global {
    /// What `module.name` stands for, if it is allowed.
    pub fn find(module: &str, name: &str) -> Option<Self> {
        Some(match (module, name) {
            ("collections", "OrderedDict") => Self::Dict,
            ("torch", "Size") | ("builtins" | "__builtin__", "set" | "frozenset") => Self::List,
            ("_codecs", "encode") | ("builtins" | "__builtin__", "bytes" | "bytearray") => Self::Bytes,
            ("torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2") => Self::Tensor,
            ("torch._utils", "_rebuild_tensor_v3") => Self::TensorOfType,
            ("torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state") => Self::Parameter,
            ("torch._tensor", "_rebuild_from_type_v2") => Self::Subclass,
            ("torch", "Tensor" | "device") | ("numpy", "ndarray") => Self::Inert,
            ("torch" | "torch.storage" | "torch.cuda", _) => Self::TorchType(match name.strip_suffix("Storage") {
                Some(kind) => STORAGES.iter().find(|(known, _)| *known == kind)?.1,
                None => DType::from_name(name)?,
            }),
            ("numpy", "dtype") => Self::NumpyType,
            ("numpy.core.multiarray" | "numpy._core.multiarray", "_reconstruct") => Self::NumpyArray,
            ("numpy.core.multiarray" | "numpy._core.multiarray", "scalar") => Self::NumpyScalar,
            ("numpy.core.numeric" | "numpy._core.numeric", "_frombuffer") => Self::NumpyBuffer,
            _ => return None,
        })
    }
}
