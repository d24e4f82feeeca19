//! Baseline JPEG at a half, a quarter or an eighth of its size.

use forebay_core::{Codec, Result};

use super::Header;
use super::plane::Plane;
use super::scan::Coded;
use crate::codec::damaged;
use crate::codec::jpeg::{Request, cut_short};
use crate::codec::stored::Layout;

/// What is kept from one image to the next.
#[derive(Default)]
pub struct Room {
    planes: [Plane; 3],
    coded: Coded,
    words: Vec<u32>,
    line: Vec<u8>,
}

/// The byte nearest to 128 more than `value`. The sum leaves it in the lowest bits, which vectorises where a cast does not.
#[inline(always)]
fn byte(value: f32) -> u32 {
    (value.clamp(-128.0, 127.0) + (1 << 23 | 128) as f32).to_bits() & 0xFF
}

fn to_rgb([y, cb, cr]: [&[f32]; 3], words: &mut Vec<u32>, line: &mut [u8]) {
    words.clear();
    words.extend(y.iter().zip(cb).zip(cr).map(|((y, cb), cr)| {
        byte(y + 1.402 * cr) | byte(y - 0.344_136 * cb - 0.714_136 * cr) << 8 | byte(y + 1.772 * cb) << 16
    }));
    words.iter().enumerate().for_each(|(x, word)| line[3 * x..][..4].copy_from_slice(&word.to_le_bytes()));
}

pub fn rows(request: &Request, header: &Header, room: &mut Room, each: &mut dyn FnMut(&Layout, &[u8])) -> Result<()> {
    let (&Request { rect, size, reduction, .. }, Room { planes, coded, words, line }) = (request, room);
    let (side, blocks, planes) = (8 / reduction, header.unit, &mut planes[..header.components.len()]);
    let unit = (side * blocks.0, side * blocks.1);
    let columns = size.1.div_ceil(8 * blocks.1);
    for (i, (plane, component)) in planes.iter_mut().zip(&header.components).enumerate() {
        plane.start(component, if i == 0 { blocks } else { (1, 1) }, unit, columns);
    }
    let mut scan = coded.load(&request.file[request.scans..], header.interval)?;
    let (layout, across) = (Layout::direct(planes.len(), 8), rect.left..rect.left + rect.width);
    line.resize(rect.width * layout.channels + 32, 0);

    for top in (0..request.rows_to_read()).step_by(unit.0) {
        let down = top.max(rect.top)..(top + unit.0).min(rect.top + rect.height);
        let wanted = if down.is_empty() { 0..0 } else { across.start / unit.1..across.end.div_ceil(unit.1) };
        for column in 0..columns {
            if scan.begin_unit() {
                planes.iter_mut().for_each(Plane::restart);
            }
            planes.iter_mut().for_each(|plane| plane.take_unit(&mut scan.bits, column, wanted.contains(&column)));
            if scan.bits.ran_out() {
                return Err(cut_short(top * reduction, size.0));
            } else if scan.bits.went_astray {
                return Err(damaged(Codec::Jpeg, "its coded pixels are damaged"));
            }
        }
        for y in down {
            let row = |plane: usize| &planes[plane].row(y - top)[across.clone()];
            match layout.channels {
                1 => line.iter_mut().zip(row(0)).for_each(|(to, &value)| *to = byte(value) as u8),
                _ => to_rgb([0, 1, 2].map(row), words, line),
            }
            each(&layout, line);
        }
    }
    Ok(())
}
