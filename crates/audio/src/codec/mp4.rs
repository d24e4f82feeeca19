//! What an MP4 says of where its sound begins, which the library passes over.

/// The contents of the boxes called `name` in `bytes`. `Err` for one that is cut short.
fn boxes<'a>(mut bytes: &'a [u8], name: &'a [u8; 4]) -> impl Iterator<Item = Result<&'a [u8], ()>> {
    let all = std::iter::from_fn(move || {
        let (size, kind) = (u32::from_be_bytes(*bytes.first_chunk()?), *bytes.get(4..)?.first_chunk::<4>()?);
        let (header, size) = match size {
            0 => (8, bytes.len()),
            1 => (16, u64::from_be_bytes(*bytes.get(8..)?.first_chunk()?) as usize),
            size => (8, size as usize),
        };
        let content = bytes.get(header..size);
        bytes = content.map_or(&[][..], |_| &bytes[size..]);
        Some((kind, content.ok_or(())))
    });
    all.filter(move |(kind, content)| kind == name || content.is_err()).map(|(_, content)| content)
}

fn inside<'a>(bytes: &'a [u8], path: &[&'a [u8; 4]]) -> Option<&'a [u8]> {
    path.iter().try_fold(bytes, |bytes, name| boxes(bytes, name).next()?.ok())
}

pub fn is_whole(bytes: &[u8]) -> bool {
    boxes(bytes, b"moov").all(|content| content.is_ok()) && inside(bytes, &[b"moov"]).is_some()
}

/// The time at which the sound starts, in its track's units. What comes before is the encoder's delay.
pub fn start(bytes: &[u8]) -> Option<u64> {
    let is_sound =
        |track: &&[u8]| inside(track, &[b"mdia", b"hdlr"]).is_some_and(|own| own.get(8..12) == Some(b"soun"));
    let list = inside(boxes(inside(bytes, &[b"moov"])?, b"trak").flatten().find(is_sound)?, &[b"edts", b"elst"])?;
    let width = if *list.first()? == 1 { 8 } else { 4 };
    // An edit at a negative time is empty.
    let mut times = list.get(8..)?.chunks_exact(2 * width + 4).map(|edit| &edit[width..2 * width]);
    times.find(|time| time[0] < 128).map(|time| time.iter().fold(0, |all, &byte| all << 8 | u64::from(byte)))
}
