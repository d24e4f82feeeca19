//! The codecs that Symphonia decodes. It passes over what is damaged, so every frame is accounted for here.

use std::io::Cursor;
use std::ops::Range;
use std::sync::Arc;

use forebay_core::{Bytes, Codec, Error, Result, Spans, Stage};
use symphonia::core::audio::GenericAudioBufferRef;
use symphonia::core::codecs::audio::well_known::{CODEC_ID_AAC, CODEC_ID_MP3, CODEC_ID_OPUS, CODEC_ID_VORBIS};
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder, AudioDecoderOptions};
use symphonia::core::errors::Error as Failure;
use symphonia::core::formats::{FormatOptions, FormatReader, SeekMode, SeekTo, Track, TrackType};
use symphonia::core::io::{MediaSourceStream, MediaSourceStreamOptions};
use symphonia::core::packet::Packet;
use symphonia::core::units::{Duration, Timestamp};
use symphonia::default::formats::{AdtsReader, FlacReader, IsoMp4Reader, OggReader};

use super::{cut_short, mp4, unread};
use crate::sound::{Extent, Planes, Sound};

const AAC_FRAMES: u64 = 1024;
/// An MP3's frame may begin 511 bytes back, not counting headers.
const RESERVOIR: usize = 1500;
/// For each number of channels, where the library puts each of Vorbis's.
const VORBIS_ORDER: [&[usize]; 6] = [
    &[0, 2, 1],
    &[0, 1, 2, 3],
    &[0, 2, 1, 3, 4],
    &[0, 2, 1, 4, 5, 3],
    &[0, 2, 1, 5, 6, 4, 3],
    &[0, 2, 1, 6, 7, 4, 5, 3],
];

fn failed(failure: Failure) -> Error {
    match failure {
        Failure::IoError(_) | Failure::SeekError(_) => cut_short(),
        Failure::Unsupported(what) => unread(&format!("of a rare kind ({what})")),
        Failure::ResetRequired => unread("a chain of several streams"),
        other => Error::damaged(format_args!("the sound cannot be decoded ({other})")),
    }
}

/// Whether the last page is all there, and ends its stream.
fn is_whole_ogg(mut bytes: &[u8]) -> bool {
    let mut has_ended = false;
    while bytes.starts_with(b"OggS") {
        let table = bytes.get(26).and_then(|&count| bytes.get(27..27 + usize::from(count)));
        let len = table.map(|table| 27 + table.len() + table.iter().map(|&len| usize::from(len)).sum::<usize>());
        let Some(page) = len.and_then(|len| bytes.split_off(..len)) else { return false };
        has_ended = page[5] & 4 != 0;
    }
    has_ended
}

struct Opened<'a> {
    reader: Box<dyn FormatReader + 'a>,
    track: Track,
    parameters: AudioCodecParameters,
}

impl<'a> Opened<'a> {
    fn new(codec: Codec, bytes: &'a [u8]) -> Result<Self> {
        if codec == Codec::Mp4 && !mp4::is_whole(bytes) {
            return Err(cut_short());
        }
        let stream = MediaSourceStream::new(Box::new(Cursor::new(bytes)), MediaSourceStreamOptions::default());
        let options = FormatOptions::default();
        let reader: Box<dyn FormatReader> = match codec {
            Codec::Flac => Box::new(FlacReader::try_new(stream, options).map_err(failed)?),
            Codec::Ogg => Box::new(OggReader::try_new(stream, options).map_err(failed)?),
            Codec::Mp4 => Box::new(IsoMp4Reader::try_new(stream, options).map_err(failed)?),
            _ => Box::new(AdtsReader::try_new(stream, options).map_err(failed)?),
        };
        let track = reader.first_track(TrackType::Audio).cloned();
        let parameters = track.as_ref().and_then(|track| track.codec_params.as_ref()?.audio().cloned());
        let (track, parameters) = track.zip(parameters).ok_or_else(|| unread("in a codec that has no name here"))?;
        if parameters.codec == CODEC_ID_OPUS {
            return Err(unread("Opus"));
        }
        Ok(Self { reader, track, parameters })
    }

    fn next(&mut self) -> Result<Option<Packet>> {
        loop {
            match self.reader.next_packet().map_err(failed)? {
                Some(packet) if packet.track_id != self.track.id => {}
                packet => return Ok(packet),
            }
        }
    }
}

fn decoder(parameters: &AudioCodecParameters) -> Result<Box<dyn AudioDecoder>> {
    // The library's own table is made under a lock that a forked child could inherit.
    use symphonia::core::codecs::audio::well_known::{CODEC_ID_ALAC, CODEC_ID_FLAC};
    use symphonia::default::codecs::{AacDecoder, AlacDecoder, FlacDecoder, MpaDecoder, VorbisDecoder};
    let options = &AudioDecoderOptions::default().gapless(true);
    Ok(match parameters.codec {
        CODEC_ID_FLAC => Box::new(FlacDecoder::try_new(parameters, options).map_err(failed)?),
        CODEC_ID_MP3 => Box::new(MpaDecoder::try_new(parameters, options).map_err(failed)?),
        CODEC_ID_VORBIS => Box::new(VorbisDecoder::try_new(parameters, options).map_err(failed)?),
        CODEC_ID_AAC => Box::new(AacDecoder::try_new(parameters, options).map_err(failed)?),
        CODEC_ID_ALAC => Box::new(AlacDecoder::try_new(parameters, options).map_err(failed)?),
        other => return Err(unread(&format!("in the codec {other}"))),
    })
}

/// Copies what `frames` has of a packet that holds the frames `own`.
fn copy(decoded: &GenericAudioBufferRef, own: Range<u64>, frames: &Range<u64>, to: Planes) -> Result<()> {
    if (decoded.frames() as u64) < own.end - own.start || decoded.spec().channels().count() != to.len() {
        return Err(Error::damaged("a part of the sound has another length, or other channels, than it should"));
    }
    let (start, end) = (own.start.max(frames.start), own.end.min(frames.end));
    if start < end {
        let from = |first: u64| (start - first) as usize..(end - first) as usize;
        let mut parts: Vec<_> = to.iter_mut().map(|plane| &mut plane[from(frames.start)]).collect();
        decoded.slice(from(own.start)).copy_to_slice_planar::<f32, _>(&mut parts);
    }
    Ok(())
}

/// All of a sound's packets, still encoded.
pub struct Packets {
    pub parameters: AudioCodecParameters,
    pub packets: Vec<Packet>,
    /// The frames that come before the sound.
    pub skipped: u64,
}

impl Packets {
    pub fn into_sound(self, extent: Extent) -> Result<Sound> {
        let Self { parameters, packets, skipped } = self;
        let spans = Spans::of(packets.iter().map(|packet| packet.dur.get()));
        Sound::new(extent, move |frames, to, cx| {
            let frames = frames.start + skipped..frames.end + skipped;
            let [first, last] = [frames.start, frames.end - 1].map(|frame| spans.locate(frame).0);
            // A packet's frames overlap those of the one before.
            let (mut start, mut lead) = (first.saturating_sub(2), 0);
            while parameters.codec == CODEC_ID_MP3 && start > 0 && lead < RESERVOIR {
                start -= 1;
                lead += packets[start].data.len().saturating_sub(38);
            }
            let mut to: Vec<_> = to.iter_mut().map(|plane| &mut **plane).enumerate().collect();
            if let Some(order) =
                VORBIS_ORDER.get(to.len().wrapping_sub(3)).filter(|_| parameters.codec == CODEC_ID_VORBIS)
            {
                to.sort_by_key(|(channel, _)| order[*channel]);
            }
            let (mut to, mut decoder) = (Vec::from_iter(to.into_iter().map(|(_, plane)| plane)), decoder(&parameters)?);
            cx.timed(Stage::Decode, |_| {
                packets[start..first].iter().for_each(|packet| _ = decoder.decode(packet));
                (first..=last).try_for_each(|own| {
                    copy(&decoder.decode(&packets[own]).map_err(failed)?, spans.range(own), &frames, &mut to)
                })
            })
        })
    }
}

fn extent(parameters: &AudioCodecParameters, frames: u64) -> Result<Extent> {
    // Only the decoder looks into the description of some codecs.
    let own =
        if parameters.channels.is_some() { parameters.clone() } else { decoder(parameters)?.codec_params().clone() };
    Ok(Extent { rate: own.sample_rate.unwrap_or(0), channels: own.channels.map_or(0, |own| own.count()), frames })
}

pub fn rate(codec: Codec, bytes: &[u8]) -> Result<u32> {
    Ok(extent(&Opened::new(codec, bytes)?.parameters, 0)?.rate)
}

/// FLAC can be entered at any frame.
fn read_flac(bytes: &[u8], frames: &Range<u64>, to: Planes) -> Result<()> {
    let mut opened = Opened::new(Codec::Flac, bytes)?;
    let (mut decoder, mut reached) = (decoder(&opened.parameters)?, frames.start);
    if frames.start > 0 {
        let place = SeekTo::Timestamp { ts: Timestamp::new(frames.start as i64), track_id: opened.track.id };
        opened.reader.seek(SeekMode::Accurate, place).map_err(failed)?;
    }
    while reached < frames.end {
        let packet = opened.next()?.ok_or_else(cut_short)?;
        let own = packet.pts.get() as u64..packet.pts.get() as u64 + packet.dur.get();
        if own.start > reached {
            return Err(Error::damaged("a frame of the sound fails its checksum"));
        }
        reached = reached.max(own.end);
        copy(&decoder.decode(&packet).map_err(failed)?, own, frames, to)?;
    }
    Ok(())
}

pub fn open(codec: Codec, (all, start): (Arc<Bytes>, usize)) -> Result<Sound> {
    let bytes = &all[start..];
    let mut opened = Opened::new(codec, bytes)?;
    if let Some(frames) = opened.track.num_frames.filter(|&frames| codec == Codec::Flac && frames > 0) {
        let all = all.clone();
        let read = move |frames, to: Planes, cx: &mut forebay_core::Context| {
            cx.timed(Stage::Decode, |_| read_flac(&all[start..], &frames, to))
        };
        return Sound::new(extent(&opened.parameters, frames)?, read);
    }
    let mut packets = std::iter::from_fn(|| opened.next().transpose()).collect::<Result<Vec<_>>>()?;
    let Opened { track, parameters, .. } = opened;
    let mut own = extent(&parameters, 0)?;
    let scale = track
        .time_base
        .map_or(1.0, |base| f64::from(own.rate) * f64::from(base.numer.get()) / f64::from(base.denom.get()));
    let in_frames = |time: u64| (time as f64 * scale).round() as u64;
    let stated = in_frames(packets.iter().map(|packet| packet.dur.get()).fold(0, u64::saturating_add));
    let has_gap =
        |pair: &[Packet]| pair[0].pts.get().saturating_add(pair[0].block_dur().get() as i64) < pair[1].pts.get();
    let is_whole = match codec {
        Codec::Ogg => is_whole_ogg(bytes),
        Codec::Adts => packets.iter().map(|packet| packet.data.len() + 9).sum::<usize>() + 256 >= bytes.len(),
        _ => true,
    };
    if !is_whole || (codec != Codec::Mp4 && packets.windows(2).any(has_gap)) {
        return Err(cut_short());
    }
    for packet in &mut packets {
        packet.dur =
            Duration::new(if parameters.codec == CODEC_ID_AAC { AAC_FRAMES } else { in_frames(packet.dur.get()) });
    }
    let skipped = mp4::start(bytes).filter(|_| codec == Codec::Mp4).map_or(0, in_frames);
    let decoded = packets.iter().map(|packet| packet.dur.get()).fold(0, u64::saturating_add);
    if stated > decoded.saturating_add(AAC_FRAMES) {
        return Err(unread("AAC with spectral band replication"));
    }
    own.frames = stated.min(decoded).saturating_sub(skipped);
    Packets { parameters, packets, skipped }.into_sound(own)
}
