//! A value within a pickle, as one field.

use forebay_core::storage::Region;
use forebay_core::{Blob, Context, DType, Error, Nested, Output, Result, Value, byte_len};

use super::tensor::Element;
use crate::wire::pickle::{Id, Node, Pickle};

/// Hands `out` the node `id` of a pickle that was read from `region`.
pub fn deliver_item(
    (pickle, id): (&Pickle, Id),
    region: &Region,
    (field, name): (usize, &str),
    out: &mut dyn Output,
    cx: &mut Context,
) -> Result<()> {
    let unread =
        || Error::format(format!("{name:?} is no array, number, string or list of such. Leave it out with fields=."));
    match pickle.node(id) {
        Node::None => out.put(field, Value::Missing, cx),
        &Node::Bool(flag) => out.scalar(field, DType::Bool, &[flag.into()], cx),
        &Node::Int(number) => {
            out.scalar(field, DType::I64, &i64::try_from(number).map_err(|_| unread())?.to_ne_bytes(), cx)
        }
        Node::Float(number) => out.scalar(field, DType::F64, &number.to_ne_bytes(), cx),
        Node::Text(text) => out.put(field, Value::Text(text.to_string()), cx),
        Node::Bytes(bytes) => out.blob(field, Blob::within(region, bytes), cx),
        Node::Call { .. } => {
            let (tensor, bytes) = pickle.numpy_in_place(name, id).ok_or_else(unread)?;
            match tensor.element {
                Element::Refused(why) => Err(Error::format(format!("{name:?} {why}"))),
                Element::Void(_) => Err(unread()),
                Element::Number(dtype)
                    if name == "label" && tensor.shape.is_empty() && !tensor.swapped && dtype.is_integer() =>
                {
                    let label =
                        dtype.read_integer(bytes).and_then(|label| i64::try_from(label).ok()).ok_or_else(unread)?;
                    out.scalar(field, DType::I64, &label.to_ne_bytes(), cx)
                }
                Element::Number(dtype) if tensor.is_plain(0) => {
                    let bytes = &bytes[..byte_len(dtype.size(), &tensor.shape)?];
                    Blob::within(region, bytes).deliver_as((dtype, &tensor.shape), field, out, cx)
                }
                _ => tensor.deliver((&Region::passing(bytes.to_vec()), None), field, out, cx),
            }
        }
        _ => out.put(field, nested((pickle, id), 0, &mut (4 * pickle.len), &unread)?.into(), cx),
    }
}

/// Lists and dicts of plain values. Shared nodes are spelt out, as far as the `allowance` goes.
fn nested(
    (pickle, id): (&Pickle, Id),
    depth: u64,
    allowance: &mut usize,
    unread: &dyn Fn() -> Error,
) -> Result<Nested> {
    let size = match pickle.node(id) {
        Node::Text(text) => text.len(),
        Node::Bytes(bytes) => bytes.len(),
        _ => 0,
    };
    forebay_core::limits::NESTING.check(depth)?;
    *allowance = allowance.checked_sub(1 + size / 64).ok_or_else(unread)?;
    let mut inner = |&id: &Id| nested((pickle, id), depth + 1, allowance, unread);
    Ok(match pickle.node(id) {
        Node::None => Nested::Nil,
        &Node::Bool(flag) => flag.into(),
        &Node::Int(number) => i64::try_from(number).map_err(|_| unread())?.into(),
        &Node::Float(number) => number.into(),
        Node::Text(text) => Nested::from(&**text),
        Node::Bytes(bytes) => Nested::from(&**bytes),
        Node::List(items) => Nested::Array(items.iter().map(inner).collect::<Result<_>>()?),
        Node::Dict(items) => Nested::Map(
            items.as_chunks().0.iter().map(|[key, value]| Ok((inner(key)?, inner(value)?))).collect::<Result<_>>()?,
        ),
        _ => return Err(unread()),
    })
}
