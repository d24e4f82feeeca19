//! Definition levels, in Parquet's mix of runs and packed bits.

/// Whether the first `count` levels in `bytes` are all `most`, so that no value is null.
pub fn are_all(mut bytes: &[u8], most: i16, mut count: u64) -> Option<bool> {
    let width = 16 - most.leading_zeros() as usize;
    while count > 0 && width > 0 {
        let head = crate::wire::protobuf::varint(&mut bytes)?;
        let len = usize::try_from(head >> 1).ok().filter(|&len| len > 0)?;
        let (run, is_full) = if head & 1 == 0 {
            (len as u64, bytes.split_off(..width.div_ceil(8))? == &most.to_le_bytes()[..width.div_ceil(8)])
        } else {
            let run = (len as u64).saturating_mul(8).min(count);
            let packed = bytes.split_off(..(run as usize * width).div_ceil(8))?;
            let is_set = |bit: usize| (packed[bit / 8] >> (bit % 8) & 1) == (most >> (bit % width) & 1) as u8;
            (run, (0..run as usize * width).all(is_set))
        };
        if !is_full {
            return Some(false);
        }
        count = count.saturating_sub(run);
    }
    Some(true)
}

#[cfg(test)]
mod tests {
    use super::are_all;

    #[test]
    fn a_null_is_found_in_runs_and_in_packed_bits() {
        assert_eq!(are_all(&[10, 1], 1, 5), Some(true));
        assert_eq!(are_all(&[4, 1, 2, 0, 4, 1], 1, 5), Some(false));
        assert_eq!(are_all(&[3, 0b1_1111], 1, 5), Some(true));
        assert_eq!(are_all(&[3, 0b1_1101], 1, 5), Some(false));
        assert_eq!(are_all(&[3, 0b1010_1010, 0b10], 2, 5), Some(true));
        assert_eq!(are_all(&[3, 0b1010_1010, 0b01], 2, 5), Some(false));
        assert_eq!(are_all(&[4, 1], 1, 5), None);
    }
}
