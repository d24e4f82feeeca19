//! JPEG.

mod baseline;
mod general;
mod markers;

use baseline::{Header, reduced};
use forebay_core::{Codec, Context, Error, Result};

use super::stored::{Layout, Stored};
use super::{check_size, damaged};
use crate::geometry::{Rect, Size};

fn cut_short(rows: usize, height: usize) -> Error {
    Error::damaged(format_args!("the JPEG is cut short: it ends after {}% of its rows", rows * 100 / height))
}

pub fn size(file: &[u8]) -> Result<Size> {
    match markers::header(file).find(markers::Segment::is_frame).map(|frame| frame.body) {
        Some(&[8, a, b, c, d, ..]) => {
            check_size(Codec::Jpeg, (u16::from_be_bytes([a, b]).into(), u16::from_be_bytes([c, d]).into()))
        }
        Some([bits, _, _, _, _, ..]) => {
            Err(Error::format(format!("{bits}-bit JPEG is not read. Convert it to 8 bits or PNG.")))
        }
        _ => Err(damaged(Codec::Jpeg, "it is cut short or has no frame header")),
    }
}

/// How EXIF says that it is to be turned and mirrored, from 1 for not at all to 8.
pub fn orientation(file: &[u8]) -> u8 {
    let exif = markers::header(file).find_map(|own| own.body.strip_prefix(b"Exif\0\0").filter(|_| own.marker == 0xE1));
    exif.and_then(image::metadata::Orientation::from_exif_chunk).map_or(1, |own| own.to_exif())
}

/// Whether it can be decoded at a size that is smaller by `factor`, and more quickly for that.
pub fn gains_by_reducing(file: &[u8], factor: usize) -> bool {
    let is_progressive = || markers::header(file).any(|segment| segment.marker == 0xC2);
    Header::parse(file).is_some() || (factor == 8 && is_progressive())
}

/// A rectangle of an image that is reduced by 1, 2, 4 or 8.
struct Request<'a> {
    file: &'a [u8],
    /// Where its coded pixels start.
    scans: usize,
    /// Before the reduction.
    size: Size,
    rect: Rect,
    reduction: usize,
}

impl<'a> Request<'a> {
    fn new(file: &'a [u8], (rect, reduction): (Rect, usize)) -> Result<Self> {
        let (size, first) = (size(file)?, markers::header(file).find(|segment| segment.marker == markers::SOS));
        let scans = first.ok_or_else(|| cut_short(0, size.0))?.end;
        // A download that broke off leaves zeros, which would decode as pixels.
        let file = &file[..file.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1).max(scans)];
        if markers::lacks_scans(file) {
            return Err(Error::damaged("the progressive JPEG is cut short: its last scans are missing"));
        }
        Ok(Self { file, scans, size, rect, reduction })
    }

    /// Without its end marker the file may be cut short anywhere, so all of it must be read.
    fn rows_to_read(&self) -> usize {
        let is_closed = markers::is_closed(self.file, self.scans);
        if is_closed { self.rect.top + self.rect.height } else { self.size.0.div_ceil(self.reduction) }
    }
}

/// Calls `each` with the rows of a rectangle, and decodes little else. A row may have more bytes after it. The
/// rectangle is one of the image reduced by 1, or by a factor that [`gains_by_reducing`].
pub fn rows(file: &[u8], rect: (Rect, usize), cx: &mut Context, each: &mut dyn FnMut(&Layout, &[u8])) -> Result<()> {
    let mut request = Request::new(file, rect)?;
    let first = match Header::parse(file) {
        Some(header) if request.reduction > 1 => {
            return cx.with_scratch(|room, _| reduced::rows(&request, &header, room, each));
        }
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        Some(header) => cx.with_scratch(|room, _| baseline::cropped::rows(&request, &header, room, each))?,
        _ => Some(request.rect.top),
    };
    let Some(top) = first else { return Ok(()) };
    request.rect = Rect { top, height: request.rect.top + request.rect.height - top, ..request.rect };
    cx.with_scratch(|strip, _| general::rows(&request, strip, each))
}

pub fn decode(file: &[u8], cx: &mut Context) -> Result<Stored> {
    let (size, mut channels, mut pixels) = (size(file)?, 0, Vec::new());
    rows(file, (Rect::of(size), 1), cx, &mut |layout, row| {
        channels = layout.channels;
        pixels.extend_from_slice(&row[..size.1 * channels]);
    })?;
    Ok(Stored { size, layout: general::layout(channels), pixels })
}

/// libjpeg's conversion, to the bit.
#[inline]
pub fn ycc_to_rgb([y, cb, cr]: [u8; 3]) -> [u8; 3] {
    let (cb, cr) = (i32::from(cb) - 128, i32::from(cr) - 128);
    [91_881 * cr, -22_554 * cb - 46_802 * cr, 116_130 * cb]
        .map(|chroma| (i32::from(y) + ((chroma + 0x8000) >> 16)).clamp(0, 255) as u8)
}

#[cfg(test)]
mod tests {
    use forebay_core::random::Key;
    use jpeg_encoder::{ColorType, Encoder, SamplingFactor};

    use super::*;

    #[test]
    fn any_crop_equals_that_of_the_other_decoder() {
        use SamplingFactor::{F_1_1, F_1_2, F_2_1, F_2_2};
        let (mut rng, cx) = (Key::new(0).rng(), &mut Context::default());
        let mut below = |end: usize| rng.below(end as u64) as usize;
        for round in 0..400 {
            let (size, channels) = ((1 + below(200), 1 + below(150)), if round % 5 == 0 { 1 } else { 3 });
            let pixels: Vec<_> = (0..size.0 * size.1 * channels).map(|_| below(256) as u8).collect();
            let mut file = Vec::new();
            let mut encoder = Encoder::new(&mut file, 5 + below(96) as u8);
            encoder.set_sampling_factor([F_1_1, F_1_2, F_2_1, F_2_2][round % 4]);
            encoder.set_restart_interval([0, 1, 7][round % 3]);
            let color = if channels == 1 { ColorType::Luma } else { ColorType::Rgb };
            encoder.encode(&pixels, size.1 as u16, size.0 as u16, color).unwrap();
            for crop in 0..8 {
                let (top, left) = (below(size.0), below(size.1));
                let part = Rect { top, left, height: 1 + below(size.0 - top), width: 1 + below(size.1 - left) };
                let (rect, mut ours, mut theirs) =
                    (if crop == 0 { Rect::of(size) } else { part }, Vec::new(), Vec::new());
                rows(&file, (rect, 1), cx, &mut |_, row| ours.extend_from_slice(&row[..rect.width * channels]))
                    .unwrap();
                let keep = &mut |_: &Layout, row: &[u8]| theirs.extend_from_slice(&row[..rect.width * channels]);
                general::rows(&Request::new(&file, (rect, 1)).unwrap(), &mut Default::default(), keep).unwrap();
                assert!(ours == theirs, "round {round}: {rect:?} of {size:?}");
            }
        }
    }

    #[test]
    fn a_damaged_file_that_decodes_gives_its_own_crops() {
        let (mut rng, cx, mut compared) = (Key::new(1).rng(), &mut Context::default(), 0);
        let mut below = |end: usize| rng.below(end as u64) as usize;
        let files = [SamplingFactor::F_1_1, SamplingFactor::F_2_1, SamplingFactor::F_2_2].map(|sampling| {
            let (pixels, mut file): (Vec<_>, _) = ((0..140 * 40 * 3).map(|_| below(90) as u8).collect(), Vec::new());
            let mut encoder = Encoder::new(&mut file, 30);
            encoder.set_sampling_factor(sampling);
            encoder.set_restart_interval(if sampling == SamplingFactor::F_2_1 { 4 } else { 0 });
            encoder.encode(&pixels, 40, 140, ColorType::Rgb).map(|()| file).unwrap()
        });
        for round in 0..3000 {
            let mut file = files[round % 3].clone();
            for _ in 0..1 + below(3) {
                let place = below(file.len());
                file[place] ^= 1 << below(8);
            }
            let mut read = |rect: Rect| {
                let mut lines = Vec::new();
                let keep = &mut |_: &Layout, row: &[u8]| lines.push(row[..3 * rect.width].to_vec());
                crate::codec::guarded(Codec::Jpeg, || rows(&file, (rect, 1), cx, keep)).ok().map(|()| lines)
            };
            if size(&file).ok() != Some((140, 40)) {
                continue;
            }
            let whole = read(Rect::of((140, 40)));
            for _ in 0..4 {
                let (top, left) = (below(140), below(40));
                let rect = Rect { top, left, height: 1 + below(140 - top), width: 1 + below(40 - left) };
                let (crop, Some(whole)) = (read(rect), &whole) else { continue };
                let expected = whole[top..][..rect.height].iter().map(|row| &row[3 * left..][..3 * rect.width]);
                assert!(crop.is_some_and(|crop| expected.eq(&crop)), "round {round}: {rect:?}");
                compared += 1;
            }
        }
        assert!(compared > 1000, "{compared}");
    }
}
