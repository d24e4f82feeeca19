//! Bin packing. Users' runs depend on its exact results.

/// Deals items of `sizes`, which fall and are from 1 to `capacity`, into bins. `place` gets each item's number, and
/// whether it is the first of a bin.
///
/// A bin takes the largest item that fits, again and again, as in first fit decreasing. But if the room that this left
/// could be filled by no number of the other items, it takes a smaller one.
pub fn fill(sizes: &[u32], capacity: u32, mut place: impl FnMut(usize, bool)) {
    // For each item, itself if it is free, and else a later one.
    let mut next: Vec<_> = (0..=sizes.len()).collect();
    let fitting = |next: &mut [usize], room: u32| {
        let mut item = sizes.partition_point(|&size| size > room);
        while next[item] != item {
            next[item] = next[next[item]];
            item = next[item];
        }
        (item < sizes.len()).then_some(item)
    };
    let (mut room, mut end) = (capacity, sizes.len());
    while end > 0 {
        let Some(mut item) = fitting(&mut next, room) else {
            room = capacity;
            continue;
        };
        let left = room - sizes[item];
        let least = left.div_ceil(sizes[item]) * sizes[end - 1];
        if least > left && room < capacity {
            item = fitting(&mut next, room.saturating_sub(least)).unwrap_or(item);
        }
        place(item, room == capacity);
        (next[item], room) = (item + 1, room - sizes[item]);
        while end > 0 && next[end - 1] != end - 1 {
            end -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use forebay_core::random::Key;

    #[test]
    fn every_item_is_placed_once_and_bins_are_full() {
        for (low, high, share) in [(1, 2048, 0.98), (200, 400, 0.99), (50, 200, 0.99), (1, 3, 0.98), (100, 120, 0.98)] {
            let mut rng = Key::new(low).rng();
            let mut sizes: Vec<_> =
                (0..200_000 / high.min(20)).map(|_| (low + rng.below(high - low + 1)) as u32).collect();
            sizes.sort_unstable_by(|a, b| b.cmp(a));
            let (mut bins, mut seen) = (Vec::new(), vec![0; sizes.len()]);
            super::fill(&sizes, 2048, |item, is_first| {
                bins.extend(is_first.then_some(0));
                *bins.last_mut().unwrap() += sizes[item];
                seen[item] += 1;
            });
            assert!(seen.iter().all(|&times| times == 1) && bins.iter().all(|&bin| bin <= 2048));
            let filled = f64::from(bins.iter().sum::<u32>()) / (2048 * bins.len()) as f64;
            assert!(filled >= share, "{low} to {high}: {filled}");
        }
    }
}
