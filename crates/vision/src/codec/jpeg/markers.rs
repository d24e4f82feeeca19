//! The segments of a JPEG file.

pub const SOS: u8 = 0xDA;
pub const EOI: u8 = 0xD9;

/// A marker and what it announces.
pub struct Segment<'a> {
    pub marker: u8,
    pub body: &'a [u8],
    /// Where the body ends in the file.
    pub end: usize,
}

impl Segment<'_> {
    /// Whether this is one of the frame headers.
    pub fn is_frame(&self) -> bool {
        matches!(self.marker, 0xC0..=0xCF) && !matches!(self.marker, 0xC4 | 0xC8 | 0xCC)
    }
}

/// The segments up to and with the first scan's header. Stray bytes between them are passed over, as libjpeg does.
pub fn header(file: &[u8]) -> impl Iterator<Item = Segment<'_>> {
    segments(file, true)
}

fn segments(file: &[u8], stop_at_scan: bool) -> impl Iterator<Item = Segment<'_>> {
    let mut at = Some(2);
    std::iter::from_fn(move || {
        let rest = file.get(at?..)?;
        let has_body = |pair: &[u8]| pair[0] == 0xFF && !matches!(pair[1], 0x00 | 0x01 | 0xD0..=0xD8 | 0xFF);
        let start = at? + rest.windows(2).position(has_body)?;
        let marker = Some(file[start + 1]).filter(|&marker| marker != EOI)?;
        let end = start + 2 + usize::from(u16::from_be_bytes(*file[start + 2..].first_chunk()?)).max(2);
        at = (marker != SOS || !stop_at_scan).then_some(end);
        Some(Segment { marker, body: file.get(start + 4..end)?, end })
    })
}

/// Whether the scans that start at `start` are followed by the end marker, which cannot occur within them.
pub fn is_closed(file: &[u8], start: usize) -> bool {
    file[start..].windows(2).rev().any(|pair| pair == [0xFF, EOI])
}

/// Whether a progressive file lacks scans of its first component, as it does when it was cut short and then closed.
pub fn lacks_scans(file: &[u8]) -> bool {
    let frame = header(file).find(Segment::is_frame).filter(|frame| matches!(frame.marker, 0xC2 | 0xCA));
    let Some(&first) = frame.and_then(|frame| frame.body.get(6)) else { return false };
    let mut complete = [false; 64];
    for scan in segments(file, false).filter(|segment| segment.marker == SOS) {
        if let [_, components @ .., from, to, bits] = scan.body
            && components.iter().step_by(2).any(|&id| id == first)
            && let Some(band) = complete.get_mut(usize::from(*from)..=usize::from(*to))
        {
            band.fill(bits & 15 == 0);
        }
    }
    complete.contains(&false)
}
