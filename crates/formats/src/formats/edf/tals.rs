//! The time-stamped annotation lists of EDF+. Each record has some, and its first says when the record starts.

use std::collections::HashSet;

use forebay_core::signal::{Annotation, Segment, Timeline};
use forebay_core::storage::Region;
use forebay_core::{Error, Result};

use super::header::Header;

/// Ends a time or a text.
const END: u8 = 0x14;
/// Comes before a duration.
const DURATION: u8 = 0x15;

/// Where the lists lie.
pub struct Tals {
    start: u64,
    pitch: u64,
    records: u64,
    /// The offset and the length of each annotation channel within a record.
    lanes: Vec<(u64, u64)>,
    /// The seconds and the samples in a record.
    duration: f64,
    samples: u64,
    /// What a text that is about one channel can end in.
    labels: Vec<String>,
    pub may_have_gaps: bool,
    /// The seconds from the time in the header to the first record.
    pub delay: f64,
}

/// One list: an onset, a duration, and texts. The first text of a record's stamp is empty.
struct List<'a> {
    onset: f64,
    duration: f64,
    texts: Vec<&'a [u8]>,
}

impl<'a> List<'a> {
    /// The list that `time` begins, if it is a time.
    fn at(time: &[u8]) -> Option<Self> {
        let seconds = |digits: &[u8]| {
            str::from_utf8(digits).ok()?.trim().parse().ok().filter(|seconds: &f64| seconds.is_finite())
        };
        let mut parts = time.splitn(2, |&byte| byte == DURATION);
        let onset = seconds(parts.next().filter(|onset| matches!(onset, [b'+' | b'-', ..]))?)?;
        let duration = parts.next().filter(|digits| !digits.is_empty()).map_or(Some(0.0), seconds)?;
        Some(Self { onset, duration, texts: Vec::new() })
    }

    /// The lists in one channel of one record. `None` if it begins with something else.
    fn all(lane: &'a [u8]) -> Option<Vec<Self>> {
        let mut lists = Vec::<Self>::new();
        for (i, bytes) in lane.split(|&byte| byte == 0).enumerate().filter(|(_, bytes)| !bytes.trim_ascii().is_empty())
        {
            let mut fields = bytes.strip_suffix(&[END]).unwrap_or(bytes).split(|&byte| byte == END).peekable();
            match fields.next().and_then(Self::at).filter(|_| bytes.contains(&END)) {
                Some(list) if i == 0 || !lists.is_empty() => lists.push(list),
                _ if lists.is_empty() => return None,
                _ => continue,
            }
            while let (Some(field), Some(list)) = (fields.next(), lists.last_mut()) {
                // Nihon Kohden's exports leave out the zero that ends a stamp.
                let follows_stamp = i == 0 && list.texts == [b""] && fields.peek().is_some();
                match Self::at(field).filter(|_| follows_stamp) {
                    Some(next) => lists.push(next),
                    None => list.texts.push(field),
                }
            }
        }
        Some(lists)
    }

    fn stamp(lists: &[Self]) -> Option<f64> {
        lists.first().filter(|list| list.texts.first().is_none_or(|text| text.is_empty())).map(|list| list.onset)
    }
}

impl Tals {
    /// `None` without an annotation channel. It reads the first and the last stamp, which show most damage and gaps.
    pub(super) fn of(header: &Header, samples: u64, file: &Region) -> Result<Option<Self>> {
        let Header { start, pitch, records, duration, .. } = *header;
        let (notes, others): (Vec<_>, Vec<_>) = header.rows.iter().partition(|row| row.holds_annotations());
        let lanes: Vec<_> =
            notes.iter().map(|row| (row.lane.offset, row.lane.samples * header.encoding.size() as u64)).collect();
        if lanes.is_empty() || records == 0 {
            return Ok(None);
        }
        let labels = others.iter().map(|row| row.label.clone()).collect();
        let mut tals = Self {
            start,
            pitch,
            records,
            lanes,
            duration,
            samples,
            labels,
            may_have_gaps: header.is_discontinuous,
            delay: 0.0,
        };
        let stamp = |record| tals.with_lists(file, (record, 0), |lists| List::stamp(&lists));
        let (first, last) = (stamp(0)?, stamp(records - 1)?);
        tals.may_have_gaps |=
            first.zip(last).is_some_and(|(first, last)| last - first > (records as f64 - 0.5) * duration);
        tals.may_have_gaps &= samples > 0;
        tals.delay = first.unwrap_or(0.0);
        Ok(Some(tals))
    }

    fn with_lists<T>(
        &self,
        file: &Region,
        (record, lane): (u64, usize),
        work: impl FnOnce(Vec<List>) -> T,
    ) -> Result<T> {
        let (offset, len) = self.lanes[lane];
        let bytes = file.get(self.start + record * self.pitch + offset, len)?;
        List::all(&bytes).or((lane > 0).then(Vec::new)).map(work).ok_or_else(|| {
            Error::damaged(format_args!(
                "the annotations of record {record} do not begin with its time stamp, so the records are not where the \
                 header says. A transfer in text mode does that"
            ))
        })
    }

    /// The annotations, timed by the clock, and the segments. Also a warning, if a text is not UTF-8.
    pub fn scan(&self, file: &Region) -> Result<(Timeline, Option<String>)> {
        let (mut timeline, mut warning, mut of_channels) = (Timeline::default(), None, HashSet::new());
        let (mut origin, mut expected) = (0.0, 0.0);
        timeline.segments.push(Segment::whole(self.records * self.samples));
        for (record, lane) in (0..self.records).flat_map(|record| (0..self.lanes.len()).map(move |lane| (record, lane)))
        {
            self.with_lists(file, (record, lane), |lists| {
                if lane == 0 {
                    let stamp = List::stamp(&lists);
                    origin = stamp.filter(|_| record == 0).unwrap_or(origin);
                    let onset = stamp.map_or(expected, |stamp| stamp - origin);
                    if self.may_have_gaps && onset - expected > 0.5 * self.duration / self.samples as f64 {
                        let (last, start) = (timeline.segments.len() - 1, record * self.samples);
                        let end = std::mem::replace(&mut timeline.segments[last].times.end, start);
                        timeline.segments.push(Segment { times: start..end, onset });
                    }
                    expected = onset.max(expected - self.duration / 2.0) + self.duration;
                }
                for (list, text) in lists.iter().flat_map(|list| list.texts.iter().map(move |text| (list, *text))) {
                    let mut description = String::from_utf8(text.to_vec()).unwrap_or_else(|_| {
                        warning = Some("some annotations are not UTF-8, and are read as Latin-1.".to_owned());
                        text.iter().map(|&byte| char::from(byte)).collect()
                    });
                    // MNE writes an annotation once for each channel that it is about.
                    if let Some((text, _)) =
                        description.split_once("@@").filter(|(_, label)| self.labels.iter().any(|own| own == label))
                    {
                        let is_new =
                            of_channels.insert((list.onset.to_bits(), list.duration.to_bits(), text.to_owned()));
                        description.truncate(if is_new { text.len() } else { 0 });
                    }
                    if !description.is_empty() {
                        timeline.annotations.push(Annotation {
                            onset: list.onset - origin,
                            duration: list.duration,
                            description,
                        });
                    }
                }
            })?;
        }
        Ok((timeline, warning))
    }
}
