//! Protocol Buffers on the wire. Generated readers copy each string of bytes; this one lends them.

/// The value of one field.
#[derive(Clone, Copy)]
pub enum Wire<'a> {
    Varint(u64),
    Fixed(&'a [u8]),
    Bytes(&'a [u8]),
}

/// Takes a number in base 128 off the front of `bytes`.
#[inline]
pub fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let &byte = bytes.split_off_first()?;
        number |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// The fields of a message, by number. One that is malformed is `None`, and the last.
#[inline]
pub fn fields(mut message: &[u8]) -> impl Iterator<Item = Option<(u64, Wire<'_>)>> {
    #[inline(always)]
    fn next<'a>(message: &mut &'a [u8]) -> Option<(u64, Wire<'a>)> {
        let tag = varint(message)?;
        let value = match tag & 7 {
            0 => Wire::Varint(varint(message)?),
            1 => Wire::Fixed(message.split_off(..8)?),
            5 => Wire::Fixed(message.split_off(..4)?),
            2 => {
                let len = varint(message)? as usize;
                Wire::Bytes(message.split_off(..len)?)
            }
            _ => return None,
        };
        (tag >= 8).then_some((tag >> 3, value))
    }
    std::iter::from_fn(move || {
        let field = (!message.is_empty()).then(|| next(&mut message))?;
        message = if field.is_some() { message } else { &[] };
        Some(field)
    })
}

pub fn put_varint(to: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        to.push(number as u8 | 0x80);
        number >>= 7;
    }
    to.push(number as u8);
}

/// What comes before the `len` bytes of field `number`.
pub fn header(number: u64, len: usize) -> Vec<u8> {
    let mut header = Vec::with_capacity(8);
    put_varint(&mut header, number << 3 | 2);
    put_varint(&mut header, len as u64);
    header
}
