//! The two kinds of ADPCM in WAV. Each block begins with the decoder's state.

use std::ops::Range;

use forebay_core::{Bytes, Error, Result};

use crate::sound::{Extent, Sound};

/// The sizes of IMA's steps, from its recommendation.
const STEPS: [i32; 89] = [
    7, 8, 9, 10, 11, 12, 13, 14, 16, 17, 19, 21, 23, 25, 28, 31, 34, 37, 41, 45, 50, 55, 60, 66, 73, 80, 88, 97, 107,
    118, 130, 143, 157, 173, 190, 209, 230, 253, 279, 307, 337, 371, 408, 449, 494, 544, 598, 658, 724, 796, 876, 963,
    1060, 1166, 1282, 1411, 1552, 1707, 1878, 2066, 2272, 2499, 2749, 3024, 3327, 3660, 4026, 4428, 4871, 5358, 5894,
    6484, 7132, 7845, 8630, 9493, 10442, 11487, 12635, 13899, 15289, 16818, 18500, 20350, 22385, 24623, 27086, 29794,
    32767,
];
/// Microsoft's predictors, and how each code changes its step.
const PREDICTORS: [(i32, i32); 7] = [(256, 0), (512, -256), (0, 0), (192, 64), (240, 0), (460, -208), (392, -232)];
const ADAPTATION: [i32; 16] = [230, 230, 230, 230, 307, 409, 512, 614, 768, 614, 512, 409, 307, 230, 230, 230];

fn word(block: &[u8], at: usize) -> i32 {
    i16::from_le_bytes([block[at], block[at + 1]]).into()
}

fn ima(block: &[u8], (channel, channels): (usize, usize), values: &mut Vec<i32>) {
    let (mut value, mut index) = (word(block, 4 * channel), i32::from(block[4 * channel + 2]).min(88));
    values.push(value);
    let bytes = block.chunks(4).skip(channels + channel).step_by(channels).flatten();
    for code in bytes.flat_map(|byte| [byte & 15, byte >> 4]).map(i32::from) {
        let step = STEPS[index as usize];
        let change = (step >> 3) + (code & 1) * (step >> 2) + (code >> 1 & 1) * (step >> 1) + (code >> 2 & 1) * step;
        value = (value + if code < 8 { change } else { -change }).clamp(-32768, 32767);
        index = (index + if code & 4 == 0 { -1 } else { 2 * (code & 3) + 2 }).clamp(0, 88);
        values.push(value);
    }
}

fn microsoft(block: &[u8], (channel, channels): (usize, usize), values: &mut Vec<i32>) {
    let (first, second) = PREDICTORS[usize::from(block[channel]).min(6)];
    let [mut step, mut last, mut earlier] = [1, 3, 5].map(|lead| word(block, lead * channels + 2 * channel));
    values.extend([earlier, last]);
    for code in block[7 * channels..].iter().flat_map(|byte| [byte >> 4, byte & 15]).skip(channel).step_by(channels) {
        let change = i32::from((code << 4) as i8 >> 4) * step;
        (earlier, last) = (last, (((last * first + earlier * second) >> 8) + change).clamp(-32768, 32767));
        step = ((ADAPTATION[usize::from(code)] * step) >> 8).clamp(16, 32767);
        values.push(last);
    }
}

pub fn open(
    (bytes, data): (Bytes, Range<usize>),
    (is_ima, block): (bool, usize),
    (channels, rate): (usize, u32),
) -> Result<Sound> {
    let (header, known) = if is_ima { (4 * channels, 1) } else { (7 * channels, 2) };
    if channels == 0 || block <= header || (is_ima && !block.is_multiple_of(header)) {
        return Err(Error::damaged(format_args!("no block of ADPCM has {block} bytes for {channels} channels")));
    }
    // As in libsndfile, a last block that is not full counts for IMA alone.
    let blocks = if is_ima { data.len().div_ceil(block) } else { data.len() / block };
    let each = known + 2 * (block - header) / channels;
    Sound::new(Extent { rate, channels, frames: (blocks * each) as u64 }, move |frames, to, _| {
        let (start, mut values) = (frames.start as usize, Vec::new());
        let mut blocks = bytes[data.clone()][start / each * block..].chunks(block);
        let mut from: Vec<_> =
            blocks.by_ref().take((frames.end as usize).div_ceil(each) - start / each).flatten().copied().collect();
        from.resize(from.len().next_multiple_of(block), 0);
        for (channel, plane) in to.iter_mut().enumerate() {
            values.clear();
            from.chunks(block).for_each(|block| {
                let end = values.len() + each;
                (if is_ima { ima } else { microsoft })(block, (channel, channels), &mut values);
                values.resize(end, 0);
            });
            plane.iter_mut().zip(&values[start % each..]).for_each(|(to, &value)| *to = value as f32 / 32768.0);
        }
        Ok(())
    })
}
