//! What `.zarray` or `zarr.json` says of an array.

use base64::prelude::{BASE64_STANDARD, Engine};
use forebay_core::storage::Location;
use forebay_core::{DType, Error, Result, limits};
use serde_json::Value as Json;

use super::codecs::Codec;
use crate::parts::tensor::Element;
use crate::parts::tensor::npy::parse_element;
use crate::wire::nesting;

pub struct Metadata {
    pub shape: Vec<usize>,
    /// The shape of what is compressed as one.
    pub chunk: Vec<usize>,
    pub sharding: Option<Sharding>,
    /// `None` for texts of any length.
    pub element: Option<Element>,
    pub is_swapped: bool,
    /// The axes of a chunk, from the slowest to the fastest.
    pub order: Vec<usize>,
    /// In the order of writing.
    pub codecs: Vec<Codec>,
    /// One element, as it would be stored.
    pub fill: Vec<u8>,
    /// What a chunk's name begins with, and what stands between its numbers.
    pub naming: (String, String),
}

pub struct Sharding {
    /// The chunks of a shard along each axis.
    pub chunks: Vec<usize>,
    pub has_checksum: bool,
    pub is_at_start: bool,
}

pub fn unread(what: impl std::fmt::Display) -> Error {
    Error::format(format!(
        "the array has {what}, which is not read. Write it again without, or leave it out with fields=."
    ))
}

fn bad(key: &str) -> Error {
    Error::damaged(format_args!("the array's {key} is not valid"))
}

fn axes(value: &Json, key: &str) -> Result<Vec<usize>> {
    serde_json::from_value(value[key].clone()).ok().filter(|axes: &Vec<usize>| axes.len() <= 32).ok_or_else(|| bad(key))
}

fn json(path: &Location) -> Result<Option<Json>> {
    let Some(file) = path.bytes()? else { return Ok(None) };
    limits::HEADER_BYTES.check(file.size())?;
    let bytes = file.head(u64::MAX)?;
    nesting::check_json(&bytes)?;
    // Python writes these bare among attributes.
    let plain = || {
        String::from_utf8_lossy(&bytes)
            .replace(": NaN", ": \"NaN\"")
            .replace(": Infinity", ": \"Infinity\"")
            .replace(": -Infinity", ": \"-Infinity\"")
    };
    let parsed = serde_json::from_slice(&bytes).or_else(|_| serde_json::from_str(&plain()));
    parsed.map(Some).map_err(|error| Error::damaged(format_args!("this is not valid JSON ({error})")).in_file(path))
}

/// A number of `dtype`, in the machine's byte order.
fn number(dtype: DType, value: &Json) -> Option<Vec<u8>> {
    let mut bytes = vec![0; dtype.size()];
    let whole = value.as_i64().map(i128::from).or(value.as_u64().map(i128::from)).or(value.as_bool().map(i128::from));
    let bits = value.as_str().and_then(|text| i128::from_str_radix(text.strip_prefix("0x")?, 16).ok());
    match value {
        Json::Null => {}
        Json::Array(parts) if matches!(dtype, DType::C64 | DType::C128) && parts.len() == 2 => {
            let half = if dtype == DType::C64 { DType::F32 } else { DType::F64 };
            return Some([number(half, &parts[0])?, number(half, &parts[1])?].concat());
        }
        _ if let Some(bits) = bits.or(whole.filter(|&whole| !dtype.is_float() || whole == 0)) => {
            bytes.copy_from_slice(bits.to_le_bytes().get(..dtype.size())?);
            cfg!(target_endian = "big").then(|| bytes.reverse());
        }
        _ if dtype.is_float() => {
            dtype.write_float(value.as_f64().or_else(|| value.as_str()?.parse().ok())?, &mut bytes)
        }
        _ => return number(dtype, &Json::from(value.as_f64().filter(|own| own.fract() == 0.0)? as i64)),
    }
    Some(bytes)
}

impl Metadata {
    /// `None` unless `folder` is an array. The inner error is for one that cannot be read.
    pub fn read(folder: &Location) -> Result<Option<Result<Self>>> {
        Ok(match json(&folder.join("zarr.json"))? {
            Some(own) => (own["node_type"] == "array").then(|| Self::third(&own)?.checked(&own["fill_value"])),
            None => json(&folder.join(".zarray"))?.map(|own| Self::second(&own)?.checked(&own["fill_value"])),
        })
    }

    fn new(shape: Vec<usize>, chunk: Vec<usize>, naming: (&str, &str)) -> Self {
        let (order, naming) = ((0..shape.len()).collect(), (naming.0.to_owned(), naming.1.to_owned()));
        Self {
            shape,
            chunk,
            sharding: None,
            element: None,
            is_swapped: false,
            order,
            codecs: Vec::new(),
            fill: Vec::new(),
            naming,
        }
    }

    fn second(own: &Json) -> Result<Self> {
        let mut this = Self::new(
            axes(own, "shape")?,
            axes(own, "chunks")?,
            ("", own["dimension_separator"].as_str().unwrap_or(".")),
        );
        let mut filters = own["filters"].as_array().map_or(&[][..], Vec::as_slice);
        match own["dtype"].as_str().ok_or_else(|| unread("a structured type"))? {
            "|O" => filters
                .split_off_first()
                .filter(|first| first["id"] == "vlen-utf8")
                .map(drop)
                .ok_or_else(|| unread("Python objects"))?,
            name => (this.element, this.is_swapped) = (Some(parse_element(name).0), parse_element(name).1),
        }
        (own["order"] == "F").then(|| this.order.reverse());
        let all = filters.iter().chain([&own["compressor"]]).filter(|codec| !codec.is_null());
        this.codecs =
            all.map(|codec| Codec::parse(codec["id"].as_str().unwrap_or_default(), codec)).collect::<Result<_>>()?;
        Ok(this)
    }

    fn third(own: &Json) -> Result<Self> {
        let named = |value: &Json| value.as_str().or(value["name"].as_str()).unwrap_or_default().to_owned();
        let (keys, grid, kind) = (&own["chunk_key_encoding"], &own["chunk_grid"], &own["data_type"]);
        if named(grid) != "regular" || own["storage_transformers"].as_array().is_some_and(|all| !all.is_empty()) {
            return Err(unread("an irregular grid or a storage transformer"));
        }
        let separator = keys["configuration"]["separator"].as_str();
        let naming = if named(keys) == "v2" { ("", separator.unwrap_or(".")) } else { ("c", separator.unwrap_or("/")) };
        let mut this = Self::new(axes(own, "shape")?, axes(&grid["configuration"], "chunk_shape")?, naming);
        this.element = match (&*named(kind), kind["configuration"]["length_bytes"].as_u64().map(|len| len as usize)) {
            ("string" | "variable_length_utf8", _) => None,
            ("fixed_length_utf32", Some(len)) => Some(Element::Utf32(len / 4 * 4)),
            ("null_terminated_bytes", Some(len)) => Some(Element::Bytes(len)),
            (name, _) => {
                Some(Element::Number(DType::from_name(name).ok_or_else(|| unread(format_args!("the type {name:?}")))?))
            }
        };
        let mut codecs = own["codecs"].as_array().ok_or_else(|| bad("codecs"))?;
        if let [only] = &codecs[..]
            && named(only) == "sharding_indexed"
        {
            let settings = &only["configuration"];
            let shard = std::mem::replace(&mut this.chunk, axes(settings, "chunk_shape")?);
            let fits = shard.len() == this.chunk.len()
                && shard.iter().zip(&this.chunk).all(|(&all, &own)| all > 0 && all.is_multiple_of(own));
            let index: Vec<_> = settings["index_codecs"].as_array().into_iter().flatten().collect();
            let is_plain = |codec: &&Json| {
                ["bytes", "crc32c"].contains(&&*named(codec)) && codec["configuration"]["endian"] != "big"
            };
            (fits && index.iter().all(is_plain)).then_some(()).ok_or_else(|| bad("sharding"))?;
            let chunks = shard.iter().zip(&this.chunk).map(|(all, own)| all / own).collect();
            this.sharding = Some(Sharding {
                chunks,
                has_checksum: index.len() > 1,
                is_at_start: settings["index_location"] == "start",
            });
            codecs = settings["codecs"].as_array().ok_or_else(|| bad("codecs"))?;
        }
        for codec in codecs {
            let settings = &codec["configuration"];
            match &*named(codec) {
                "transpose" => {
                    let order = axes(settings, "order")?.into_iter().map(|axis| this.order.get(axis).copied());
                    this.order = order.collect::<Option<_>>().ok_or_else(|| bad("transposition"))?;
                }
                "bytes" => this.is_swapped = (settings["endian"] == "big") == cfg!(target_endian = "little"),
                "vlen-utf8" => {}
                name => this.codecs.push(Codec::parse(name.trim_start_matches("numcodecs."), settings)?),
            }
        }
        Ok(this)
    }

    fn checked(mut self, fill: &Json) -> Result<Self> {
        let rank = self.shape.len();
        let is_order = self.order.len() == rank && (0..rank).all(|axis| self.order.contains(&axis));
        if self.chunk.len() != rank || self.chunk.contains(&0) || !is_order || !["/", "."].contains(&&*self.naming.1) {
            return Err(bad("chunk grid"));
        }
        let text = fill.as_str().unwrap_or_default();
        self.fill = match self.element {
            Some(Element::Number(dtype)) => {
                let mut bytes = number(dtype, fill).ok_or_else(|| bad("fill value"))?;
                self.is_swapped.then(|| dtype.swap_bytes(&mut bytes));
                bytes
            }
            Some(Element::Utf32(1..)) => text
                .chars()
                .flat_map(|c| if self.is_swapped { (c as u32).swap_bytes() } else { c as u32 }.to_ne_bytes())
                .collect(),
            Some(Element::Bytes(1..)) => BASE64_STANDARD.decode(text).unwrap_or_default(),
            None if rank <= 1 => text.into(),
            None => return Err(unread("texts along several axes")),
            Some(_) => return Err(unread("a type that is neither numbers nor text")),
        };
        if let Some(element) = &self.element {
            limits::resize(&mut self.fill, element.size(), 0)?;
        }
        Ok(self)
    }
}
