//! Safetensors: a length, a JSON header, and little-endian data.

mod write;

use crate::parts::manifest::CellEncoding;
use crate::parts::spec::{FormatSpec, Reader, Writer};
use forebay_core::storage::Region;
use forebay_core::{DType, Error, Result, byte_len, limits};
use serde_json::{Map, Value as Json};

use crate::parts::manifest::{self, Manifest};
use crate::parts::options::Unit;
use crate::parts::tensor::{Element, Layout, Tensor};

pub const SPEC: FormatSpec = FormatSpec {
    writer: Some(Writer {
        encoding_of_arrays: |dtype, _| if write::holds(dtype) { CellEncoding::Native } else { CellEncoding::Raw },
        ..Writer::new(write::create)
    }),
    ..FormatSpec::new(
        ("safetensors", &["safetensors"]),
        recognises,
        Reader::Tensors {
            parse: |file, _| parse(file),
            unit: |file| Some(if is_noted(file) { Unit::Row } else { Unit::File }),
        },
    )
};

const DTYPES: [(&str, DType); 18] = [
    ("BOOL", DType::Bool),
    ("U8", DType::U8),
    ("I8", DType::I8),
    ("U16", DType::U16),
    ("I16", DType::I16),
    ("U32", DType::U32),
    ("I32", DType::I32),
    ("U64", DType::U64),
    ("I64", DType::I64),
    ("F8_E4M3", DType::F8E4M3),
    ("F8_E4M3FNUZ", DType::F8E4M3Uz),
    ("F8_E5M2", DType::F8E5M2),
    ("F8_E5M2FNUZ", DType::F8E5M2Uz),
    ("F16", DType::F16),
    ("BF16", DType::Bf16),
    ("F32", DType::F32),
    ("F64", DType::F64),
    ("C64", DType::C64),
];

fn recognises(head: &[u8], _file: &Region) -> bool {
    matches!(head, [_, _, _, _, 0, 0, 0, 0, b'{', b'"' | b'}' | b' ' | b'\n', ..])
}

fn parse(file: &Region) -> Result<Layout> {
    let mut length = [0; 8];
    file.read_at(0, &mut length)?;
    let length = u64::from_le_bytes(length);
    file.check(8, length).map_err(|_| Error::damaged("the safetensors header is longer than the file"))?;
    limits::HEADER_BYTES.check(length)?;
    let text = file.get(8, length)?;
    crate::wire::nesting::check_json(&text)?;
    let header: Map<String, Json> = serde_json::from_slice(&text)
        .map_err(|error| Error::damaged(format_args!("the safetensors header is not a JSON object ({error})")))?;
    let entries = header.iter().filter(|(name, _)| *name != "__metadata__");
    let tensors = entries.map(|(name, entry)| tensor(name, entry, 8 + length, file.size())).collect::<Result<_>>()?;
    let note = header.get("__metadata__").and_then(|metadata| metadata[manifest::NAME].as_str());
    let manifest = note.map(|note| Manifest::parse(note.as_bytes())).transpose()?;
    Ok(Layout { manifest, ..Layout::new(tensors, Some(8 + length)) })
}

/// Whether Forebay wrote `file` as a shard of rows. Its note comes first, so this holds for a damaged file too.
fn is_noted(file: &Region) -> bool {
    let start = format!("{{\"__metadata__\":{{\"{}\"", manifest::NAME);
    file.get(8, start.len() as u64).is_ok_and(|found| *found == *start.as_bytes())
        || parse(file).is_ok_and(|layout| layout.manifest.is_some())
}

fn tensor(name: &str, entry: &Json, data: u64, file_size: u64) -> Result<Tensor> {
    let bad = |what| Error::damaged(format_args!("the header gives {name:?} no valid {what}"));
    let numbers = |key: &'static str| {
        let numbers = entry[key].as_array().and_then(|list| list.iter().map(|n| Some(n.as_u64()? as usize)).collect());
        numbers.filter(|numbers: &Vec<usize>| numbers.len() <= 32).ok_or_else(|| bad(key))
    };
    let stored = entry["dtype"].as_str().ok_or_else(|| bad("dtype"))?;
    let Some(&(_, dtype)) = DTYPES.iter().find(|(known, _)| *known == stored) else {
        return Tensor::refused(name, &format!("has the type {stored}, which is not read. Leave it out with fields=."));
    };
    let shape = numbers("shape")?;
    let start = match numbers("data_offsets")?[..] {
        [start, end] if end.checked_sub(start) == Some(byte_len(dtype.size(), &shape)?) => start as u64,
        _ => return Err(bad("data_offsets")),
    };
    let mut tensor = Tensor::dense(name, Element::Number(dtype), &shape, data.saturating_add(start))?;
    tensor.swapped = cfg!(target_endian = "big");
    tensor.check_within(file_size)?;
    Ok(tensor)
}
