//! MATLAB's values, as far as a dataset of EEGLAB is made of them.

use forebay_core::{DType, Result, limits};

use crate::parts::stream::Unpack;

/// The names of the variables and fields that are read. All others are passed over.
const WANTED: &str =
    "EEG ALLEEG nbchan pnts trials srate xmin data chanlocs labels type X Y Z event latency duration epoch";
/// The field whose numbers stay in the file.
pub const SAMPLES: &str = "data";

pub fn is_wanted(name: &str) -> bool {
    WANTED.split(' ').any(|own| own == name)
}

/// Where the numbers of a matrix lie, first axis fastest.
pub enum Place {
    At(u64),
    Packed(Box<Unpack>),
}

/// Numbers that are yet to be read.
pub struct Matrix {
    pub dtype: DType,
    pub is_big_endian: bool,
    pub shape: Vec<u64>,
    pub place: Place,
}

#[derive(Default)]
pub enum Value {
    /// Empty, or of a kind that is not read.
    #[default]
    Nothing,
    /// The first of its numbers.
    Number(f64),
    Text(String),
    Matrix(Box<Matrix>),
    /// An array of structures.
    Records(Vec<Record>),
}

#[derive(Default)]
pub struct Record(pub Vec<(String, Value)>);

impl Record {
    fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    pub fn take(&mut self, name: &str) -> Value {
        self.0.iter_mut().find(|(own, _)| own == name).map(|(_, value)| std::mem::take(value)).unwrap_or_default()
    }

    /// Not NaN, which stands for none.
    pub fn number(&self, name: &str) -> Option<f64> {
        if let Some(&Value::Number(number)) = self.get(name) {
            Some(number).filter(|own| own.is_finite())
        } else {
            None
        }
    }

    /// A text, or a number as one.
    pub fn text(&self, name: &str) -> Option<String> {
        if let Some(Value::Text(text)) = self.get(name) {
            Some(text.clone())
        } else {
            self.number(name).map(|own| own.to_string())
        }
    }

    pub fn records(&self, name: &str) -> &[Self] {
        if let Some(Value::Records(records)) = self.get(name) { records } else { &[] }
    }
}

/// Counts what a file makes the reader keep, since a few bytes of it can describe many values.
#[derive(Default)]
pub struct Budget(u64);

impl Budget {
    pub fn spend(&mut self, bytes: u64) -> Result<()> {
        self.0 = self.0.saturating_add(bytes).saturating_add(64);
        limits::HEADER_BYTES.check(self.0)
    }
}

/// The number that `bytes` begin with.
pub fn first_number((dtype, is_big_endian): (DType, bool), bytes: &[u8]) -> Value {
    let mut own = bytes.get(..dtype.size()).unwrap_or_default().to_vec();
    if is_big_endian != cfg!(target_endian = "big") {
        own.reverse();
    }
    (!own.is_empty()).then(|| dtype.read_float(&own)).flatten().map_or(Value::Nothing, Value::Number)
}

/// Text from code units of `dtype`.
pub fn text(number @ (dtype, _): (DType, bool), bytes: &[u8]) -> Value {
    let unit = |bytes| if let Value::Number(unit) = first_number(number, bytes) { unit as u32 } else { 0 };
    let text = match dtype.size() {
        1 => String::from_utf8_lossy(bytes).into_owned(),
        2 => String::from_utf16_lossy(&bytes.chunks(2).map(|own| unit(own) as u16).collect::<Vec<_>>()),
        size => bytes.chunks(size).filter_map(|own| char::from_u32(unit(own))).collect(),
    };
    Value::Text(text.trim_end_matches('\0').to_owned())
}
