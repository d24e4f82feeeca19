//! TIFF. Of several pages, the first is the image.

use std::io::Cursor;

use forebay_core::{Codec, DType, Error, Result};
use tiff::decoder::{Decoder, Limits};
use tiff::tags::{ByteOrder, SampleFormat, Tag};
use tiff::{ColorType, TiffError};

use super::stored::{Layout, Model, Stored, unpack};
use super::{check_size, damaged};
use crate::geometry::Size;

const PALETTE: u16 = 3;

fn failed(error: TiffError) -> Error {
    match error {
        TiffError::UnsupportedError(what) => unsupported(what),
        error => damaged(Codec::Tiff, error),
    }
}

fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::format(format!("this kind of TIFF is not read: {what}. Convert it to PNG, or save its numbers as .npy."))
}

fn open(bytes: &[u8]) -> Result<Decoder<Cursor<&[u8]>>> {
    let mut limits = Limits::default();
    (limits.decoding_buffer_size, limits.intermediate_buffer_size) = (1 << 32, bytes.len());
    Ok(Decoder::new(Cursor::new(bytes)).map_err(failed)?.with_limits(limits))
}

pub fn decode(bytes: &[u8]) -> Result<Stored> {
    let mut decoder = open(bytes)?;
    if decoder.find_tag_unsigned(Tag::PhotometricInterpretation).map_err(failed)? != Some(PALETTE) {
        return read(decoder);
    }
    // The library refuses palettes, so it is shown the indices as grey.
    let map = decoder.get_tag_u16_vec(Tag::ColorMap).map_err(failed)?;
    let color = |index: usize| [0, 1, 2].map(|channel| (map[channel * (map.len() / 3) + index] >> 8) as u8);
    let grey = as_grey(bytes, &mut decoder).ok_or_else(|| damaged(Codec::Tiff, "its directory is malformed"))?;
    let mut stored = read(open(&grey)?)?;
    if stored.layout.bits > 8 {
        return Err(unsupported("a palette of over 256 colours"));
    }
    stored.layout.model = Model::palette((0..map.len() / 3).map(color));
    Ok(stored)
}

/// A copy of the file in which the first page says that it is grey.
fn as_grey(bytes: &[u8], decoder: &mut Decoder<Cursor<&[u8]>>) -> Option<Vec<u8>> {
    let little = decoder.byte_order() == ByteOrder::LittleEndian;
    let short = |value: u16| if little { value.to_le_bytes() } else { value.to_be_bytes() };
    let (count_bytes, entry_bytes, value_at) = if bytes[2..4] == short(43) { (8, 20, 12) } else { (2, 12, 8) };
    let mut copy = bytes.to_vec();
    let mut entries = copy.get_mut(decoder.ifd_pointer()?.0 as usize + count_bytes..)?.chunks_exact_mut(entry_bytes);
    let entry = entries.find(|entry| entry.starts_with(&short(Tag::PhotometricInterpretation.to_u16())))?;
    entry[value_at..].iter_mut().filter(|byte| u16::from(**byte) == PALETTE).for_each(|byte| *byte = 1);
    Some(copy)
}

fn read(mut decoder: Decoder<Cursor<&[u8]>>) -> Result<Stored> {
    let (width, height) = decoder.dimensions().map_err(failed)?;
    let size = check_size(Codec::Tiff, (height as usize, width as usize))?;
    let (color, stored) = (decoder.colortype().map_err(failed)?, decoder.image_buffer_layout().map_err(failed)?);
    let numbers = |bits: u8| match stored.sample_format {
        SampleFormat::Uint if bits <= 16 => None,
        SampleFormat::Uint => DType::from_name(&format!("uint{bits}")),
        SampleFormat::Int => DType::from_name(&format!("int{bits}")),
        SampleFormat::IEEEFP => DType::from_name(&format!("float{bits}")),
        _ => None,
    };
    let (model, channels, bits) = match color {
        _ if let Some(dtype) = numbers(color.bit_depth()) => {
            (Model::Numbers(dtype), color.num_samples().into(), color.bit_depth())
        }
        _ if stored.sample_format != SampleFormat::Uint => {
            return Err(unsupported(format_args!("{:?} samples", stored.sample_format)));
        }
        ColorType::Multiband { bit_depth: bits @ (8 | 16), num_samples: bands @ 3.. } => {
            (Model::Numbers(if bits == 8 { DType::U8 } else { DType::U16 }), bands.into(), bits)
        }
        ColorType::Gray(bits @ (1 | 2 | 4 | 8 | 16)) => (Model::Gray, 1, bits),
        ColorType::Multiband { bit_depth: bits @ (8 | 16), num_samples: 2 } => (Model::Gray, 2, bits),
        ColorType::RGB(bits @ (8 | 16)) | ColorType::YCbCr(bits @ 8) => (Model::Rgb, 3, bits),
        ColorType::RGBA(bits @ (8 | 16)) => (Model::Rgb, 4, bits),
        ColorType::CMYK(bits @ (8 | 16)) => (Model::Cmyk, 4, bits),
        color => return Err(unsupported(format_args!("{color:?}"))),
    };
    let mut pixels = forebay_core::limits::zeros(stored.complete_len)?;
    if stored.planes > 1 && bits >= 8 {
        read_planes(&mut decoder, size, (channels, usize::from(bits / 8)), &mut pixels)?;
    } else {
        decoder.read_image_bytes(&mut pixels).map_err(failed)?;
    }
    if bits < 8 {
        let rows = pixels.chunks_exact(stored.row_stride.map_or(1, usize::from));
        pixels = rows.flat_map(|row| unpack(row, bits, size.1)).collect();
    }
    if matches!(color, ColorType::YCbCr(_)) {
        pixels.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = super::jpeg::ycc_to_rgb(*pixel));
    }
    let premultiplied =
        decoder.find_tag_unsigned_vec::<u16>(Tag::ExtraSamples).ok().flatten().is_some_and(|extra| extra == [1]);
    if premultiplied && matches!(color, ColorType::RGBA(8)) {
        for [colors @ .., alpha] in pixels.as_chunks_mut::<4>().0 {
            *colors =
                colors.map(|value| (u32::from(value) * 255).checked_div((*alpha).into()).unwrap_or(0).min(255) as u8);
        }
    }
    Ok(Stored { size, layout: Layout { model, channels, bits }, pixels })
}

/// Interleaves channels that are stored apart, chunk by chunk. Asked for all at once, the library lets the padding of
/// one plane's last tiles spill into the next plane.
fn read_planes(
    decoder: &mut Decoder<Cursor<&[u8]>>,
    (height, width): Size,
    (channels, sample): (usize, usize),
    to: &mut [u8],
) -> Result<()> {
    let (chunk_width, chunk_height) = decoder.chunk_dimensions();
    let corners = (0..height)
        .step_by(chunk_height as usize)
        .flat_map(|y| (0..width).step_by(chunk_width as usize).map(move |x| (y, x)));
    for (chunk, (channel, (top, left))) in
        (0..).zip((0..channels).flat_map(|channel| corners.clone().map(move |at| (channel, at))))
    {
        let mut data = decoder.read_chunk(chunk).map_err(failed)?;
        let (data, stride) = (data.as_buffer(0), decoder.chunk_data_dimensions(chunk).0 as usize * sample);
        for (y, row) in (top..height).zip(data.as_bytes().chunks_exact(stride)) {
            for (x, value) in (left..width).zip(row.chunks_exact(sample)) {
                to[((y * width + x) * channels + channel) * sample..][..sample].copy_from_slice(value);
            }
        }
    }
    Ok(())
}
