//! The coded units of an image, from one restart marker to the next.

use forebay_core::{Result, limits};

use super::huffman::Bits;

/// A scan without its markers and stuffing.
#[derive(Default, Hash)]
pub struct Coded {
    bytes: Vec<u8>,
    /// Where each stretch between restarts ends.
    ends: Vec<usize>,
}

pub struct Scan<'a> {
    pub bits: Bits<'a>,
    pub coded: &'a Coded,
    interval: usize,
    stretches: usize,
    until_restart: usize,
}

impl Coded {
    /// Takes `scan` up to the first marker that is not the restart which is due.
    pub fn load(&mut self, mut scan: &[u8], interval: usize) -> Result<Scan<'_>> {
        let Self { bytes, ends } = self;
        bytes.clear();
        ends.clear();
        limits::make_room(bytes, scan.len())?;
        loop {
            let (plain, rest) = scan.split_at(memchr::memchr(0xFF, scan).unwrap_or(scan.len()));
            bytes.extend_from_slice(plain);
            scan = &rest[rest.iter().take_while(|&&byte| byte == 0xFF).count()..];
            match scan.split_off_first() {
                Some(0) => bytes.push(0xFF),
                Some(&marker) if usize::from(marker) == 0xD0 + ends.len() % 8 => ends.push(bytes.len()),
                _ => break,
            }
        }
        ends.push(bytes.len());
        let interval = if interval == 0 { usize::MAX } else { interval };
        Ok(Scan { bits: Bits::default(), coded: self, interval, stretches: 0, until_restart: 0 })
    }
}

impl Scan<'_> {
    /// Goes to just before `unit`, where the bits of the unit before ended at `position`.
    pub fn seek(&mut self, unit: usize, position: usize) {
        (self.stretches, self.until_restart) = (unit / self.interval, 0);
        if !unit.is_multiple_of(self.interval) {
            self.begin_unit();
            self.bits.seek(position);
            self.until_restart = self.interval - unit % self.interval;
        }
    }

    /// Goes on to the next unit, and says whether the coding starts afresh there.
    #[inline(always)]
    pub fn begin_unit(&mut self) -> bool {
        let restarts = self.until_restart == 0;
        if restarts {
            let Coded { bytes, ends } = self.coded;
            let end = |stretch: usize| ends.get(stretch).copied().unwrap_or(bytes.len());
            self.bits = Bits::new(&bytes[self.stretches.checked_sub(1).map_or(0, end)..end(self.stretches)]);
            (self.stretches, self.until_restart) = (self.stretches + 1, self.interval);
        }
        self.until_restart -= 1;
        restarts
    }
}
