//! NumPy's `.npy`, versions 1 to 3.

use crate::wire::literal::Literal;
use forebay_core::storage::Region;
use forebay_core::{DType, Error, Result, byte_len, limits, show_shape};

use crate::parts::tensor::{BARE, Element, Layout, Tensor, dense_strides};

const MAGIC: &[u8] = b"\x93NUMPY";
const OBJECTS: &str = "is an object array, whose pickle could run code. Save numbers or strings instead.";

pub fn recognises(head: &[u8], _file: &Region) -> bool {
    head.starts_with(MAGIC)
}

pub fn parse(file: &Region) -> Result<Layout> {
    let header_len = header_len(&file.head(12)?)?;
    let tensors = tensors(None, &file.get(0, header_len)?, file.size())?;
    let end = tensors.iter().map(Tensor::end).fold(header_len, u64::max);
    // A record may end in padding.
    if end < file.size() && memchr::memmem::find(&file.get(end, (file.size() - end).min(256))?, MAGIC).is_some() {
        let advice = "Load them in turn with numpy.load on the open file, and save them as one.";
        return Err(Error::format(format!("several arrays were saved into it one after another. {advice}")));
    }
    Ok(Layout::new(tensors, Some(header_len)))
}

/// The header of a file that holds one array. A type that NumPy has no name for is written as its size.
pub fn header(dtype: DType, shape: &[usize]) -> Vec<u8> {
    let order = if cfg!(target_endian = "little") { '<' } else { '>' };
    let descrs = ['b', 'i', 'u', 'f', 'c', 'V'].map(|kind| format!("{order}{kind}{}", dtype.size()));
    let descr = descrs.iter().find(|descr| parse_element(descr).0 == Element::Number(dtype)).unwrap_or(&descrs[5]);
    let text = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {}, }}", show_shape(shape));
    let len = (11 + text.len()).next_multiple_of(64) - 10;
    [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), format!("{text:width$}\n", width = len - 1).as_bytes()].concat()
}

/// The length of the whole header, from its first twelve bytes.
pub fn header_len(head: &[u8]) -> Result<u64> {
    let len = match *head.strip_prefix(MAGIC).unwrap_or_default() {
        [1, _, a, b, ..] => 10 + u64::from(u16::from_le_bytes([a, b])),
        [2 | 3, _, a, b, c, d, ..] => 12 + u64::from(u32::from_le_bytes([a, b, c, d])),
        [major @ 4..=255, minor, ..] => {
            return Err(Error::format(format!("npy version {major}.{minor} is unknown. Save it with numpy.save.")));
        }
        _ => return Err(Error::damaged("the file does not begin with an npy header")),
    };
    limits::HEADER_BYTES.check(len)?;
    Ok(len)
}

/// The array that `header` describes, in a file of `size` bytes; for a structured array, each of its columns.
pub fn tensors(name: Option<&str>, header: &[u8], size: u64) -> Result<Vec<Tensor>> {
    let bad = || Error::damaged("the npy header cannot be parsed");
    let data = header_len(header)?;
    let text = header.get(if header[6] == 1 { 10 } else { 12 }..data as usize).ok_or_else(bad)?;
    let text: String = if header[6] == 3 {
        String::from_utf8_lossy(text).into()
    } else {
        text.iter().map(|&b| char::from(b)).collect()
    };
    crate::wire::nesting::check(text.as_bytes(), b"'\"")?;
    let header = Literal::parse(&text).ok_or_else(bad)?;
    let shape = header.get("shape").and_then(Literal::as_shape).ok_or_else(bad)?;
    let (Some(descr), Some(&Literal::Bool(fortran))) = (header.get("descr"), header.get("fortran_order")) else {
        return Err(bad());
    };

    let mut tensors = Vec::new();
    let item_size = columns(name, descr, &[], 0, &mut tensors).ok_or_else(bad)?;
    // With one column of objects, the whole array is a pickle.
    if tensors.iter().any(|tensor| matches!(&tensor.element, Element::Refused(why) if **why == *OBJECTS)) {
        return Ok(vec![Tensor::refused(name.unwrap_or(BARE), OBJECTS)?]);
    }
    repeat(&mut tensors, item_size, &shape, fortran)?;
    for tensor in &mut tensors {
        tensor.offset += data;
        tensor.check_within(size)?;
    }
    Ok(tensors)
}

/// Makes the `columns` of one item of `size` bytes those of an array of such items. Returns the size of that.
fn repeat(columns: &mut [Tensor], size: usize, shape: &[usize], fortran: bool) -> Result<usize> {
    byte_len(size.max(1), shape)?;
    for column in columns {
        column.shape.insert_from_slice(0, shape);
        column.strides.insert_from_slice(0, &dense_strides(size, shape, fortran));
        byte_len(column.element.size().max(1), &column.shape)?;
    }
    byte_len(size, shape)
}

/// Adds the columns of one item of type `descr` and `shape`, which starts at `offset`. Returns its size.
fn columns(
    name: Option<&str>,
    descr: &Literal,
    shape: &[usize],
    offset: usize,
    out: &mut Vec<Tensor>,
) -> Option<usize> {
    match descr {
        Literal::Text(descr) => {
            let (element, swapped) = parse_element(descr);
            let size = match element {
                // A type that is not read still takes its place, as "<M8[D]" does 8 bytes.
                Element::Refused(_) => {
                    descr.split(|c: char| !c.is_ascii_digit()).find_map(|n| n.parse().ok()).unwrap_or(0)
                }
                _ => element.size(),
            };
            out.push(Tensor { swapped, ..Tensor::dense(name.unwrap_or(BARE), element, shape, offset as u64).ok()? });
            byte_len(size, shape).ok()
        }
        Literal::List(parts) => {
            let first = out.len();
            let size = parts.iter().try_fold(0usize, |size, part| {
                let Literal::List(part) = part else { return None };
                let [own, descr, rest @ ..] = &part[..] else { return None };
                // A name comes after its title, if it has one.
                let own = if let Literal::List(pair) = own { pair.last()? } else { own };
                let Literal::Text(own) = own else { return None };
                let shape = rest.first().map_or(Some(Vec::new()), Literal::as_shape)?;
                let name = name.map_or(own.clone(), |name| format!("{name}/{own}"));
                // A column without a name is padding.
                let out = if own.is_empty() { &mut Vec::new() } else { &mut *out };
                size.checked_add(columns(Some(&name), descr, &shape, offset.checked_add(size)?, out)?)
            })?;
            repeat(&mut out[first..], size, shape, false).ok()
        }
        _ => None,
    }
}

/// What a NumPy type string such as `<f4` means, and whether its byte order is not the machine's.
pub fn parse_element(descr: &str) -> (Element, bool) {
    let foreign = if cfg!(target_endian = "little") { '>' } else { '<' };
    let code = descr.trim_start_matches(['<', '>', '|', '=']);
    let (kind, count) = code.split_at_checked(1).unwrap_or_default();
    let count = count.parse::<u32>().unwrap_or(0) as usize;
    let number = |name| DType::from_name(&format!("{name}{}", count * 8)).map(Element::Number);
    let element = match kind {
        "b" | "?" if count <= 1 => Some(Element::Number(DType::Bool)),
        "i" => number("int"),
        "u" => number("uint"),
        "f" => number("float"),
        "c" => number("complex"),
        "U" => Some(Element::Utf32(count * 4)),
        "S" => Some(Element::Bytes(count)),
        "V" => Some(Element::Void(count)),
        "O" => Some(Element::Refused(OBJECTS.into())),
        _ => None,
    };
    let what = if matches!(kind, "M" | "m") { "dates or times" } else { "values" };
    let advice = "Save them as numbers, or leave them out with fields=.";
    let unknown = || Element::Refused(format!("holds {what} of the type {descr}, which is not read. {advice}").into());
    let element = element.unwrap_or_else(unknown);
    let swapped = descr.starts_with(foreign) && element.size() > 1;
    (element, swapped)
}
