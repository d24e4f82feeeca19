//! The element types of arrays.

use std::fmt;

macro_rules! dtypes {
    ($($variant:ident $name:literal $size:literal,)*) => {
        /// The type of an array's elements, named as in NumPy and `ml_dtypes`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = $name] $variant,)*
        }

        impl DType {
            /// Every type, in the order of their discriminants.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// NumPy's name for the type.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The bytes in one element.
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => $size,)* }
            }
        }
    };
}

dtypes! {
    Bool "bool" 1,
    I8 "int8" 1,
    I16 "int16" 2,
    I32 "int32" 4,
    I64 "int64" 8,
    U8 "uint8" 1,
    U16 "uint16" 2,
    U32 "uint32" 4,
    U64 "uint64" 8,
    F8E4M3 "float8_e4m3fn" 1,
    F8E4M3Uz "float8_e4m3fnuz" 1,
    F8E5M2 "float8_e5m2" 1,
    F8E5M2Uz "float8_e5m2fnuz" 1,
    F16 "float16" 2,
    Bf16 "bfloat16" 2,
    F32 "float32" 4,
    F64 "float64" 8,
    F128 "float128" 16,
    C64 "complex64" 8,
    C128 "complex128" 16,
    C256 "complex256" 32,
}

impl DType {
    /// The type that NumPy calls `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    /// Whether this is a signed or unsigned integer, or `bool`.
    pub fn is_integer(self) -> bool {
        use DType::{Bool, I8, I16, I32, I64, U8, U16, U32, U64};
        matches!(self, Bool | I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64)
    }

    /// Whether this is one of the four float types that steps compute with.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    /// Whether its elements can be [read as floats](Self::read_float).
    pub fn is_real(self) -> bool {
        self.is_integer() || self.is_float()
    }

    /// Reverses the byte order of every element in `bytes`.
    pub fn swap_bytes(self, bytes: &mut [u8]) {
        fn swap<const N: usize>(bytes: &mut [u8]) {
            bytes.as_chunks_mut::<N>().0.iter_mut().for_each(|unit| unit.reverse());
        }
        let parts = if matches!(self, Self::C64 | Self::C128 | Self::C256) { 2 } else { 1 };
        match self.size() / parts {
            2 => swap::<2>(bytes),
            4 => swap::<4>(bytes),
            8 => swap::<8>(bytes),
            16 => swap::<16>(bytes),
            _ => {}
        }
    }

    /// One element as an integer, if the type is one.
    pub fn read_integer(self, bytes: &[u8]) -> Option<i128> {
        Some(match self {
            Self::Bool => i128::from(*bytes.first()? != 0),
            Self::I8 => i8::from_ne_bytes(*bytes.first_chunk()?).into(),
            Self::I16 => i16::from_ne_bytes(*bytes.first_chunk()?).into(),
            Self::I32 => i32::from_ne_bytes(*bytes.first_chunk()?).into(),
            Self::I64 => i64::from_ne_bytes(*bytes.first_chunk()?).into(),
            Self::U8 => (*bytes.first()?).into(),
            Self::U16 => u16::from_ne_bytes(*bytes.first_chunk()?).into(),
            Self::U32 => u32::from_ne_bytes(*bytes.first_chunk()?).into(),
            Self::U64 => u64::from_ne_bytes(*bytes.first_chunk()?).into(),
            _ => return None,
        })
    }

    /// One element as a float, if the type is an integer or [a float](Self::is_float).
    pub fn read_float(self, bytes: &[u8]) -> Option<f64> {
        Some(match self {
            Self::F16 => half::f16::from_ne_bytes(*bytes.first_chunk()?).into(),
            Self::Bf16 => half::bf16::from_ne_bytes(*bytes.first_chunk()?).into(),
            Self::F32 => f32::from_ne_bytes(*bytes.first_chunk()?).into(),
            Self::F64 => f64::from_ne_bytes(*bytes.first_chunk()?),
            _ => self.read_integer(bytes)? as f64,
        })
    }

    /// Rounds `value` into the element `to`. Only [floats](Self::is_float) and `uint8` can be written.
    pub fn write_float(self, value: f64, to: &mut [u8]) {
        match self {
            Self::F16 => to.copy_from_slice(&half::f16::from_f64(value).to_ne_bytes()),
            Self::Bf16 => to.copy_from_slice(&half::bf16::from_f64(value).to_ne_bytes()),
            Self::F32 => to.copy_from_slice(&(value as f32).to_ne_bytes()),
            Self::F64 => to.copy_from_slice(&value.to_ne_bytes()),
            Self::U8 => to[0] = value as u8,
            _ => unreachable!("{self} is not written from floats"),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
