//! The frames of an MP3, and what its first says about the encoder's delay and padding.

use forebay_core::{Error, Result};
use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::CODEC_ID_MP3;
use symphonia::core::packet::Packet;
use symphonia::core::units::{Duration, Timestamp};

use super::cut_short;
use super::packets::Packets;
use crate::sound::{Extent, Sound};

/// The frames by which every decoder lags.
const DECODER_DELAY: u64 = 529;
/// Kilobits a second, in MPEG-1 and in the later versions.
const BITRATES: [[usize; 14]; 2] = [
    [32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320],
    [8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160],
];

#[derive(Clone, Copy)]
struct Header {
    rate: u32,
    channels: usize,
    frames: u64,
    len: usize,
}

fn header(bytes: &[u8]) -> Option<Header> {
    let &[0xFF, kind, rates, mode, ..] = bytes else { return None };
    let halvings = [Some(2), None, Some(1), Some(0)][usize::from(kind >> 3 & 3)].filter(|_| kind & 0xE6 == 0xE2)?;
    let rate = [44_100, 48_000, 32_000].get(usize::from(rates >> 2 & 3))? >> halvings;
    let bitrate = BITRATES[usize::from(halvings > 0)].get(usize::from(rates >> 4).checked_sub(1)?)?;
    let frames = if halvings == 0 { 1152 } else { 576 };
    let len = frames * 125 * bitrate / rate as usize + usize::from(rates >> 1 & 1);
    Some(Header { rate, channels: if mode >> 6 == 3 { 1 } else { 2 }, frames: frames as u64, len })
}

/// The next header that another like it follows, or the end.
fn next_sure(bytes: &[u8]) -> Option<(usize, Header)> {
    let is_sure = |(at, own): &(usize, Header)| match bytes.get(at + own.len..) {
        Some([] | [b'T', b'A', b'G', ..]) => *at == 0,
        rest => rest.and_then(header).is_some_and(|next| (next.rate, next.channels) == (own.rate, own.channels)),
    };
    (0..bytes.len()).filter_map(|at| Some((at, header(&bytes[at..])?))).find(is_sure)
}

/// Whether frames begin after some padding.
pub fn is_within(bytes: &[u8]) -> bool {
    next_sure(&bytes[..bytes.len().min(16 << 10)]).is_some()
}

fn first(bytes: &[u8]) -> Result<(usize, Header)> {
    next_sure(bytes).ok_or_else(|| Error::damaged("it has no whole frame of MP3"))
}

pub fn rate(bytes: &[u8]) -> Result<u32> {
    first(bytes).map(|(_, header)| header.rate)
}

/// If `frame` describes the file: the frames after it, if it says, and the encoder's delay and padding.
fn description(frame: &[u8], header: Header) -> Option<(Option<u64>, u64, u64)> {
    let side = [[9, 17], [17, 32]][usize::from(header.frames == 1152)][header.channels - 1];
    let tag = frame.get(4 + side..).filter(|tag| tag.starts_with(b"Xing") || tag.starts_with(b"Info"))?;
    let word = |at: usize| Some(u32::from_be_bytes(*tag.get(at..)?.first_chunk()?));
    let flags = word(4)?;
    let encoder = 8 + [4, 4, 100, 4].iter().zip(0..).map(|(len, bit)| len * (flags as usize >> bit & 1)).sum::<usize>();
    let trims = word(encoder + 20).filter(|_| tag[encoder] != 0).unwrap_or(0);
    let count = word(8).filter(|&count| flags & 1 == 1 && count > 0);
    Some((count.map(u64::from), (trims >> 12 & 0xFFF).into(), (trims & 0xFFF).into()))
}

pub fn open(bytes: &[u8]) -> Result<Sound> {
    let (start, usual) = first(bytes)?;
    let described = description(&bytes[start..][..usual.len], usual);
    let (mut rest, mut packets) = (&bytes[start + described.map_or(0, |_| usual.len)..], Vec::new());
    let is_tag = |rest: &[u8]| [&b"APETAGEX"[..], b"LYRICS"].iter().any(|tag| rest.starts_with(tag));
    while !is_tag(rest)
        && let Some((at, own)) = header(rest).map(|own| (0, own)).or_else(|| next_sure(rest))
    {
        if (own.rate, own.channels) != (usual.rate, usual.channels) {
            return Err(Error::format("its rate or its channels change on the way. Encode it again."));
        }
        let frame = rest.split_off(..at + own.len).ok_or_else(cut_short)?;
        packets.push(Packet::new(0, Timestamp::ZERO, Duration::new(own.frames), &frame[at..]));
    }
    let (count, all) = (packets.len() as u64, packets.len() as u64 * usual.frames);
    let (skipped, padding) = match described {
        Some((Some(stated), ..)) if stated > count => return Err(cut_short()),
        Some((Some(stated), delay, padding)) => (delay + DECODER_DELAY, padding * u64::from(stated == count)),
        _ => (0, 0),
    };
    let frames = all.saturating_sub(skipped + padding.saturating_sub(DECODER_DELAY));
    let mut parameters = AudioCodecParameters::new();
    parameters.for_codec(CODEC_ID_MP3).with_sample_rate(usual.rate);
    Packets { parameters, packets, skipped }.into_sound(Extent { rate: usual.rate, channels: usual.channels, frames })
}
