//! Undoing the filters of a chunk.

use std::borrow::Cow;

use forebay_core::{Error, Result, limits};
use hdf5_reader::messages::filter_pipeline::FilterDescription;

pub const DEFLATE: u16 = 1;
const SHUFFLE: u16 = 2;
const FLETCHER32: u16 = 3;
pub const LZF: u16 = 32_000;

const OTHERS: [(u16, &str); 13] = [
    (4, "SZIP"),
    (5, "N-bit"),
    (6, "scale-offset"),
    (305, "LZO"),
    (307, "bzip2"),
    (32_001, "Blosc"),
    (32_004, "LZ4"),
    (32_008, "bitshuffle"),
    (32_013, "ZFP"),
    (32_015, "zstd"),
    (32_017, "SZ"),
    (32_024, "SZ3"),
    (32_026, "Blosc2"),
];

/// A dataset's filters, in the order in which they were applied.
#[derive(Default)]
pub struct Filters(Vec<(u16, usize)>);

impl Filters {
    /// Refuses, by name, a filter that is not read. `element` is the bytes of one element.
    pub fn new(filters: &[FilterDescription], element: usize) -> Result<Self> {
        if let Some(FilterDescription { id, name, .. }) =
            filters.iter().find(|f| !matches!(f.id, DEFLATE | SHUFFLE | FLETCHER32 | LZF))
        {
            let name = OTHERS.iter().find(|(known, _)| known == id).map(|(_, name)| *name).or(name.as_deref());
            return Err(Error::format(format!(
                "it needs the filter {} ({id}), which Forebay lacks. Write it again with gzip, LZF or none, \
                 or leave it out with fields=.",
                name.unwrap_or("of no name")
            )));
        }
        let width = |filter: &FilterDescription| filter.client_data.first().map_or(element, |&width| width as usize);
        Ok(Self(filters.iter().map(|filter| (filter.id, width(filter))).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fills `to` with the chunk. The bits of `skipped` say which filters it was spared.
    pub fn undo(&self, stored: &[u8], skipped: u32, to: &mut [u8]) -> Result<()> {
        let is_active = |&(place, &(id, width)): &(usize, &(u16, usize))| {
            skipped.checked_shr(place as u32).unwrap_or(0) & 1 == 0 && (id != SHUFFLE || width > 1)
        };
        let active: Vec<_> = self.0.iter().enumerate().filter(is_active).map(|(_, filter)| *filter).collect();
        let (mut bytes, wrong_size) = (Cow::Borrowed(stored), || Error::damaged("a chunk is not of its size"));
        for (place, &(id, width)) in active.iter().enumerate().rev() {
            // A checksum that was added earlier is still on.
            let len = to.len() + 4 * active[..place].iter().filter(|(id, _)| *id == FLETCHER32).count();
            let mut room = limits::zeros(if place == 0 || !matches!(id, DEFLATE | SHUFFLE) { 0 } else { len })?;
            let target = if place == 0 { &mut *to } else { &mut room };
            match id {
                DEFLATE => {
                    let inflated = libdeflater::Decompressor::new().zlib_decompress(&bytes, target);
                    let inflated =
                        inflated.map_err(|_| Error::damaged("a chunk cannot be inflated, or fails its checksum"))?;
                    (inflated == len).then_some(()).ok_or_else(wrong_size)?;
                }
                SHUFFLE if bytes.len() == len => unshuffle(&bytes, width, target),
                SHUFFLE => return Err(wrong_size()),
                FLETCHER32 => {
                    let len =
                        verified(&bytes).ok_or_else(|| Error::damaged("a chunk fails its Fletcher32 checksum"))?;
                    bytes = match bytes {
                        Cow::Borrowed(bytes) => bytes[..len].into(),
                        Cow::Owned(mut bytes) => {
                            bytes.truncate(len);
                            bytes.into()
                        }
                    };
                    continue;
                }
                _ => {
                    bytes =
                        lzf::decompress(&bytes, len).map_err(|_| Error::damaged("a chunk is not valid LZF"))?.into();
                    continue;
                }
            }
            if place == 0 {
                return Ok(());
            }
            bytes = room.into();
        }
        (bytes.len() == to.len()).then(|| to.copy_from_slice(&bytes)).ok_or_else(wrong_size)
    }
}

/// The number of bytes before the checksum, if that is right. Early releases swapped the bytes of its halves.
fn verified(bytes: &[u8]) -> Option<usize> {
    let (data, &[a, b, c, d]) = bytes.split_last_chunk()?;
    let sum = hdf5_reader::checksum::fletcher32(data).to_le_bytes();
    (sum == [a, b, c, d] || sum == [b, a, d, c]).then_some(data.len())
}

/// The stored bytes are every element's first, then every element's second, and so on.
fn unshuffle(from: &[u8], width: usize, to: &mut [u8]) {
    fn of_width<const N: usize>(from: &[u8], to: &mut [u8]) {
        let elements = to.as_chunks_mut::<N>().0;
        let planes: [&[u8]; N] = std::array::from_fn(|plane| &from[plane * elements.len()..][..elements.len()]);
        elements.iter_mut().enumerate().for_each(|(i, element)| *element = planes.map(|plane| plane[i]));
    }
    let count = from.len() / width;
    match width {
        2 => of_width::<2>(from, to),
        4 => of_width::<4>(from, to),
        8 => of_width::<8>(from, to),
        _ => (0..count * width).for_each(|at| to[at] = from[at % width * count + at / width]),
    }
    to[count * width..].copy_from_slice(&from[count * width..]);
}
