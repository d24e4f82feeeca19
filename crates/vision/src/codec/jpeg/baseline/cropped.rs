//! A rectangle of a baseline JPEG at its full size, with libjpeg's pixels. Blocks outside it are passed over.

use std::ops::Range;

use forebay_core::Result;
use forebay_core::storage::{Notes, Subject};

use super::header::Component;
use super::huffman::Table;
use super::scan::{Coded, Scan};
use super::{Header, kernels, zigzag};
use crate::codec::jpeg::Request;
use crate::codec::stored::Layout;
use crate::geometry::Size;

/// Rows are worked on in whole vectors, which may reach this far beyond them.
const SPARE: usize = 64;

/// An image with fewer rows of units gains too little by its marks.
const MARKED_FROM: usize = 8;

/// The state of the entropy decoder before a row of units. With it, neither the rows above nor the rest of the row
/// before need be read.
#[derive(Clone, Copy, Default)]
struct Mark {
    position: u32,
    levels: [i16; 3],
}

/// For each image that was cropped, the marks of its rows as far as they have been read and found sound.
static MARKS: Notes<Mark> = Notes::new();

/// What is kept from one image to the next.
#[derive(Default)]
pub struct Room {
    planes: [Plane; 3],
    coded: Coded,
    marks: Vec<Mark>,
    /// The wanted blocks of one row of units, in the order of the file. They are zero between uses.
    blocks: Vec<[i16; 64]>,
    sums: Vec<i16>,
    chroma: [Vec<[i16; 2]>; 2],
    line: Vec<u8>,
}

/// One component's pixels for the last two rows of units.
#[derive(Default)]
struct Plane {
    pixels: Vec<u8>,
    stride: usize,
    /// The blocks of a unit.
    blocks: Size,
    steps: Vec<[i16; 64]>,
    tables: [Table; 2],
}

impl Plane {
    fn start(&mut self, component: &Component, (blocks, columns): (Size, usize), places: &[u8; 256]) {
        (self.blocks, self.stride) = (blocks, 8 * blocks.1 * columns + SPARE);
        self.pixels.resize(16 * blocks.0 * self.stride, 0);
        self.tables[0].load(component.dc, false);
        self.tables[1].load(component.ac, true);
        self.steps.resize(1, [0; 64]);
        component.steps.iter().zip(places).for_each(|(&step, &place)| self.steps[0][usize::from(place)] = step as i16);
    }

    fn row(&self, y: usize) -> &[u8] {
        &self.pixels[(y & (16 * self.blocks.0 - 1)) * self.stride..][..self.stride]
    }
}

/// Reads the first `columns` units of a row, and puts the blocks of the `wanted` ones in `blocks`. False if it is damaged.
#[inline(never)]
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,bmi1,bmi2"))]
#[cfg_attr(target_arch = "aarch64", target_feature(enable = "neon"))]
fn read_units(
    (scan, levels): (&mut Scan, &mut [i16; 3]),
    (planes, places): (&[Plane], &[u8; 256]),
    (columns, wanted): (usize, Range<usize>),
    blocks: &mut [[i16; 64]],
) -> bool {
    let mut blocks = blocks.iter_mut();
    for column in 0..columns {
        if scan.begin_unit() {
            *levels = [0; 3];
        }
        // A copy, which stays in registers.
        let mut bits = scan.bits;
        for (plane, level) in planes.iter().zip(&mut *levels) {
            let count = plane.blocks.0 * plane.blocks.1;
            if wanted.contains(&column) {
                for block in blocks.by_ref().take(count) {
                    *level = level.wrapping_add(bits.whole_block(&plane.tables, places, block) as i16);
                    block[0] = *level;
                }
            } else {
                for _ in 0..count {
                    *level = level.wrapping_add(bits.block(&plane.tables, 0, |_, _| {}) as i16);
                }
            }
        }
        if bits.ran_out() || bits.went_astray {
            return false;
        }
        scan.bits = bits;
    }
    true
}

/// Turns `blocks`, which are of the units `wanted` in the row of units `number`, into pixels.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
#[cfg_attr(target_arch = "aarch64", target_feature(enable = "neon"))]
fn transform(blocks: &mut [[i16; 64]], planes: &mut [Plane], (number, wanted): (usize, Range<usize>)) {
    let mut blocks = blocks.iter_mut();
    for column in wanted {
        for Plane { pixels, stride, blocks: (high, wide), steps, .. } in planes.iter_mut() {
            for y in number % 2 * *high..(number % 2 + 1) * *high {
                for (x, block) in (column * *wide..(column + 1) * *wide).zip(&mut blocks) {
                    let to = &mut pixels[8 * (y * *stride + x)..];
                    for (y, row) in kernels::inverse_dct(std::mem::replace(block, [0; 64]), steps[0]).iter().enumerate()
                    {
                        to[y * *stride..][..8].copy_from_slice(row);
                    }
                }
            }
        }
    }
}

/// Row `y` of a chroma `plane` at the image's size and around zero, from the start of the chroma sample that
/// `across` begins in. A halved axis weighs the nearer sample three times and the next one once.
#[inline]
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
#[cfg_attr(target_arch = "aarch64", target_feature(enable = "neon"))]
fn upsample(
    plane: &Plane,
    (size, unit): (Size, Size),
    (y, across): (usize, &Range<usize>),
    sums: &mut [i16],
    to: &mut [[i16; 2]],
) {
    let near = y / unit.0;
    let far = if unit.0 == 1 { y } else { ((y + 2 * (y % 2)).saturating_sub(1) / 2).min((size.0 - 1) / 2) };
    let (first, count) = (across.start / unit.1, (across.len() / unit.1 + 2).next_multiple_of(32));
    let weighed = |near: u8, far: u8| 3 * i16::from(near) + i16::from(far) - 4 * 128;
    let (near, far) = (plane.row(near), plane.row(far));
    let pairs = near[first..][..count].iter().zip(&far[first..][..count]);
    if unit.1 == 1 {
        let bias = 1 + (y % 2) as i16;
        return to
            .as_flattened_mut()
            .iter_mut()
            .zip(pairs)
            .for_each(|(to, (&a, &b))| *to = (weighed(a, b) + bias) >> 2);
    }
    sums[1..].iter_mut().zip(pairs).for_each(|(sum, (&a, &b))| *sum = weighed(a, b));
    sums[0] = weighed(near[first.saturating_sub(1)], far[first.saturating_sub(1)]);
    let last = size.1.div_ceil(2) - first;
    if last <= count {
        sums[last + 1] = sums[last];
    }
    let biases = if unit.0 == 1 { [4, 8] } else { [8, 7] };
    for (((to, before), own), after) in
        to[..count].iter_mut().zip(&sums[..count]).zip(&sums[1..=count]).zip(&sums[2..count + 2])
    {
        *to = [(3 * own + before + biases[0]) >> 4, (3 * own + after + biases[1]) >> 4];
    }
}

#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,bmi1,bmi2"))]
#[cfg_attr(target_arch = "aarch64", target_feature(enable = "neon"))]
fn decode(
    request: &Request,
    header: &Header,
    room: &mut Room,
    each: &mut dyn FnMut(&Layout, &[u8]),
) -> Result<Option<usize>> {
    let (&Request { rect, size, .. }, Room { planes, coded, marks, blocks, sums, chroma, line }) = (request, room);
    let (unit, planes, mut places) = (header.unit, &mut planes[..header.components.len()], [0; 256]);
    let (columns, height) = (size.1.div_ceil(8 * unit.1), 8 * unit.0);
    places.iter_mut().zip(zigzag()).for_each(|(place, frequencies)| *place = kernels::place(frequencies) as u8);
    for (i, (plane, component)) in planes.iter_mut().zip(&header.components).enumerate() {
        plane.start(component, (if i == 0 { unit } else { (1, 1) }, columns), &places);
    }
    // Halved chroma reaches one pixel further.
    let (across, bottom, reach) = (rect.left..rect.left + rect.width, rect.top + rect.height, (unit.0 - 1, unit.1 - 1));
    let wanted =
        across.start.saturating_sub(reach.1) / (8 * unit.1)..(across.end + reach.1).div_ceil(8 * unit.1).min(columns);
    let down = rect.top.saturating_sub(reach.0) / height..(bottom + reach.0).min(size.0).div_ceil(height);
    blocks.clear();
    blocks.resize(wanted.len() * (unit.0 * unit.1 + planes.len() - 1), [0; 64]);
    sums.resize(rect.width + SPARE, 0);
    chroma.iter_mut().for_each(|row| row.resize(rect.width + SPARE, [0; 2]));
    line.resize(3 * rect.width + 2 * SPARE, 0);

    let mut scan = coded.load(&request.file[request.scans..], header.interval)?;
    let gains = size.0 >= MARKED_FROM * height && (down.start > 0 || wanted.end < columns);
    let subject = gains.then(|| {
        let tables = planes.iter().map(|own| own.tables.each_ref().map(|own| &own.made_from));
        Subject::of((scan.coded, tables.collect::<Vec<_>>(), unit, columns, header.interval))
    });
    marks.clear();
    marks.extend_from_slice(subject.and_then(|own| MARKS.get(own)).as_deref().unwrap_or(&[Mark::default()]));
    let (layout, known, mut next) = (Layout::direct(planes.len(), 8), marks.len(), rect.top);
    for number in down.start.min(known - 1)..down.end.max(request.rows_to_read().div_ceil(height)) {
        let wanted = if down.contains(&number) { wanted.clone() } else { 0..0 };
        let (is_new, mut mark) = (number + 1 == marks.len(), marks[number]);
        scan.seek(number * columns, mark.position as usize);
        let units = (if is_new { columns } else { wanted.end }, wanted.clone());
        if !read_units((&mut scan, &mut mark.levels), (planes, &places), units, blocks) {
            return Ok(Some(next));
        }
        if is_new {
            let Ok(position) = scan.bits.position().try_into() else { return Ok(Some(next)) };
            marks.push(Mark { position, ..mark });
        }
        transform(blocks, planes, (number, wanted));
        let ready = if number + 1 >= down.end { bottom } else { bottom.min((number + 1) * height - reach.0) };
        for y in next..ready {
            let [luma, cb, cr] = &*planes else {
                each(&layout, &planes[0].row(y)[across.start..]);
                continue;
            };
            upsample(cb, (size, unit), (y, &across), sums, &mut chroma[0]);
            upsample(cr, (size, unit), (y, &across), sums, &mut chroma[1]);
            let [cb, cr] = [0, 1].map(|own| chroma[own].as_flattened()[across.start % unit.1..].as_chunks().0);
            let luma = luma.row(y)[across.start..][..rect.width.next_multiple_of(16)].as_chunks().0;
            for (((to, &luma), &cb), &cr) in line.as_chunks_mut().0.iter_mut().zip(luma).zip(cb).zip(cr) {
                kernels::to_rgb(luma, cb, cr, to);
            }
            each(&layout, line);
        }
        next = next.max(ready);
    }
    subject.filter(|_| marks.len() > known).inspect(|&own| MARKS.set(own, marks));
    Ok(None)
}

/// Calls `each` with the rows. Returns the row from which another decoder must go on, if the file is damaged or odd,
/// or the processor lacks the instructions.
#[allow(unsafe_code)]
pub fn rows(
    request: &Request,
    header: &Header,
    room: &mut Room,
    each: &mut dyn FnMut(&Layout, &[u8]),
) -> Result<Option<usize>> {
    // libjpeg does not smooth the chroma of the narrowest images.
    if !kernels::are_there() || request.size.1 <= 4 {
        return Ok(Some(request.rect.top));
    }
    // SAFETY: the processor has the features.
    unsafe { decode(request, header, room, each) }
}
