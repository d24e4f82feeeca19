//! Continuous data: buffers of frames, with skips between them, and annotations.

use forebay_core::signal::{Annotation, Timeline};
use forebay_core::{Error, Result};

use super::info::{self, DATE, Info};
use super::tags::{Block, Fif};
use crate::parts::recording::{Buffers, Interleaved};

/// The blocks that can hold it. The last is data that still needs MaxFilter, and is read as it is.
const BLOCKS: [i32; 3] = [102, 112, 119];
const ANNOTATIONS: i32 = 3810;

const TEXTS: i32 = 206;
const FIRST_SAMPLE: i32 = 208;
const BUFFER: i32 = 300;
const SKIPPED_BUFFERS: i32 = 301;
const STARTS: i32 = 3568;
const ENDS: i32 = 3569;

pub fn block(fif: &Fif) -> Option<&Block> {
    BLOCKS.iter().find_map(|&kind| fif.blocks(kind).next())
}

/// Adds the buffers of part `file` to `runs`. Returns the number that the acquisition gave its first sample.
fn add_buffers((fif, file): (&Fif, usize), channels: u64, runs: &mut Vec<Buffers>) -> Result<f64> {
    let block = block(fif).ok_or_else(|| Error::damaged("this part of a split recording holds no samples"))?;
    let (mut first_sample, mut skipped, earlier) = (0.0, 0, runs.len());
    for &tag in &block.tags {
        match tag.kind {
            FIRST_SAMPLE if runs.len() == earlier => first_sample = fif.number(tag)?,
            SKIPPED_BUFFERS => skipped = fif.number(tag)? as u32,
            BUFFER if tag.size > 0 => {
                let (encoding, start) = (tag.encoding()?, tag.offset);
                let frame = channels * encoding.size() as u64;
                if !tag.size.is_multiple_of(frame) {
                    return Err(Error::damaged(format_args!(
                        "a buffer of {} bytes does not fit its {channels} channels",
                        tag.size
                    )));
                }
                let (frames, encoding) = (tag.size / frame, Some(encoding));
                match u64::from(std::mem::take(&mut skipped)) * frames {
                    0 => {}
                    zeros if runs.len() == earlier => first_sample += zeros as f64,
                    zeros => runs.push(Buffers { file, start, pitch: 0, count: 1, frames: zeros, encoding: None }),
                }
                match runs[earlier..]
                    .last_mut()
                    .filter(|run| (run.frames, run.encoding) == (frames, encoding) && start > run.start)
                {
                    Some(run) if run.count == 1 => (run.pitch, run.count) = (start - run.start, 2),
                    Some(run) if start == run.start + run.count * run.pitch => run.count += 1,
                    _ => runs.push(Buffers { file, start, pitch: 0, count: 1, frames, encoding }),
                }
            }
            _ => {}
        }
    }
    Ok(first_sample)
}

fn annotations(fif: &Fif, info: &Info, first_sample: f64) -> Result<Vec<Annotation>> {
    let Some(block) = fif.blocks(ANNOTATIONS).next() else { return Ok(Vec::new()) };
    let numbers = |kind| block.find(kind).map_or(Ok(Vec::new()), |tag| fif.numbers(tag));
    let (starts, ends, mut texts) = (numbers(STARTS)?, numbers(ENDS)?, fif.names(block.find(TEXTS))?);
    texts.resize(texts.len().max(starts.len().min(1)), String::new());
    if starts.len() != ends.len() || starts.len() != texts.len() {
        return Err(Error::damaged("its annotations have unequal numbers of starts, ends and texts"));
    }
    let shift = match (info.date, info::date(&numbers(DATE)?)) {
        (Some(date), Some(own)) => (own[0] - date[0]) + (own[1] - date[1]) * 1e-6 - first_sample / info.sfreq,
        (Some(_), None) => 0.0,
        (None, _) => -first_sample / info.sfreq,
    };
    // They are stored in single precision, and MNE subtracts them so.
    let note = |((&start, &end), description): ((&f64, &f64), String)| Annotation {
        onset: start + shift,
        duration: (end as f32 - start as f32).into(),
        description,
    };
    Ok(starts.iter().zip(&ends).zip(texts).map(note).collect())
}

/// The samples and the annotations of the recording that `parts` hold.
pub fn read(parts: &[Fif], info: &Info) -> Result<(Interleaved, Timeline)> {
    let (mut runs, mut first_sample) = (Vec::new(), None);
    for (file, fif) in parts.iter().enumerate() {
        let own = add_buffers((fif, file), info.sensors.len() as u64, &mut runs);
        first_sample.get_or_insert(own.map_err(|error| error.in_file(fif.stream.file.path()))?);
    }
    let skips: Vec<_> = (0..runs.len()).filter(|&run| runs[run].encoding.is_none()).collect();
    let layout = Interleaved::new(runs);
    if layout.spans.total() > 1 << 40 {
        return Err(Error::damaged("its skips are longer than any recording"));
    }
    let seconds = |samples: u64| samples as f64 / info.sfreq;
    let skip = |run| Annotation {
        onset: seconds(layout.spans.range(run).start),
        duration: seconds(layout.spans.length(run)),
        description: "BAD_ACQ_SKIP".to_owned(),
    };
    let stored = annotations(&parts[0], info, first_sample.unwrap_or(0.0))?;
    let timeline = Timeline::new(stored.into_iter().chain(skips.into_iter().map(skip)), seconds(layout.spans.total()));
    Ok((layout, timeline))
}
