//! The header of a JPEG of the usual kind: one Huffman-coded scan of grey, or of YCbCr with chroma halved or whole.

use smallvec::SmallVec;

use super::huffman::Codes;
use crate::codec::jpeg::markers::{self, SOS};
use crate::geometry::Size;

/// How one of Y, Cb and Cr is coded.
pub struct Component<'a> {
    /// What each coefficient is multiplied by, in the order of the file.
    pub steps: [u16; 64],
    pub dc: Codes<'a>,
    pub ac: Codes<'a>,
}

pub struct Header<'a> {
    pub components: SmallVec<[Component<'a>; 3]>,
    /// The blocks of Y in a unit. Cb and Cr have one each.
    pub unit: Size,
    /// The units from one restart marker to the next, or zero.
    pub interval: usize,
}

/// What the segments define, by the numbers that the components know it under.
#[derive(Default)]
struct Tables<'a> {
    steps: [Option<[u16; 64]>; 4],
    codes: [[Option<Codes<'a>>; 4]; 2],
}

impl<'a> Tables<'a> {
    fn define_steps(&mut self, mut body: &[u8]) -> Option<()> {
        while let Some(kind) = body.split_off_first() {
            let width = [1, 2].get(usize::from(kind >> 4))?;
            let values = body.split_off(..64 * width)?;
            let step = |k: usize| values[k * width..][..*width].iter().fold(0, |all, &byte| all << 8 | u16::from(byte));
            *self.steps.get_mut(usize::from(kind & 15))? = Some(std::array::from_fn(step));
        }
        Some(())
    }

    fn define_codes(&mut self, mut body: &'a [u8]) -> Option<()> {
        while let Some(kind) = body.split_off_first() {
            let place = self.codes.get_mut(usize::from(kind >> 4))?.get_mut(usize::from(kind & 15))?;
            *place = Some(Codes::take(&mut body)?);
        }
        Some(())
    }

    fn component(&self, steps: u8, codes: u8) -> Option<Component<'a>> {
        let find = |class: usize, number: u8| *self.codes[class].get(usize::from(number))?;
        let dc = find(0, codes >> 4).filter(|dc| dc.symbols().iter().all(|&size| size < 16))?;
        Some(Component { steps: (*self.steps.get(usize::from(steps))?)?, dc, ac: find(1, codes & 15)? })
    }

    /// `None` unless the scan has the frame's components in their order.
    fn components(&self, frame: &[[u8; 3]], scan: &[[u8; 2]]) -> Option<SmallVec<[Component<'a>; 3]>> {
        let pairs = frame.iter().zip(scan);
        pairs
            .map(|(&[id, _, steps], &[scanned, codes])| self.component(steps, codes).filter(|_| id == scanned))
            .collect()
    }
}

/// The blocks of Y in a unit, if the frame's components are of the usual kind.
fn unit(frame: &[[u8; 3]], is_ycc: bool) -> Option<Size> {
    match *frame {
        [_] => Some((1, 1)),
        [[id, both @ (0x11 | 0x12 | 0x21 | 0x22), _], [_, 0x11, _], [_, 0x11, _]] if is_ycc && id != b'R' => {
            Some((usize::from(both & 15), usize::from(both >> 4)))
        }
        _ => None,
    }
}

impl<'a> Header<'a> {
    /// `None` for every other kind of file, and for a damaged header.
    pub fn parse(file: &'a [u8]) -> Option<Self> {
        let (mut tables, mut frame, mut interval, mut is_ycc) = (Tables::default(), None, 0, true);
        for segment in markers::header(file) {
            match (segment.marker, segment.body) {
                (0xC0 | 0xC1, [8, _, _, _, _, count, rest @ ..]) if frame.is_none() => frame = Some((*count, rest)),
                _ if segment.is_frame() => return None,
                (0xC4, body) => tables.define_codes(body)?,
                (0xDB, body) => tables.define_steps(body)?,
                (0xDD, body) => interval = u16::from_be_bytes(body.try_into().ok()?).into(),
                (0xEE, body) if body.starts_with(b"Adobe") => is_ycc &= body.get(11) == Some(&1),
                (SOS, [count, scan @ .., 0, 63, 0]) => {
                    let (_, frame) = frame.filter(|(stated, _)| stated == count)?;
                    let (frame, scan) = (frame.as_chunks().0, scan.as_chunks().0);
                    if [frame.len(), scan.len()] != [usize::from(*count); 2] {
                        return None;
                    }
                    return Some(Self {
                        components: tables.components(frame, scan)?,
                        unit: unit(frame, is_ycc)?,
                        interval,
                    });
                }
                _ => {}
            }
        }
        None
    }
}
