use std::os::unix::fs::FileExt;

use forebay_core::random::{Key, mix};

use super::*;

fn bytes(range: Range<u64>) -> Vec<u8> {
    range.map(|at| mix(at) as u8).collect()
}

fn size(folder: &Path) -> u64 {
    let own = |path: PathBuf| {
        let file = local::metadata(&path).unwrap();
        if file.is_dir() { size(&path) } else { file.len() }
    };
    local::inside(folder).unwrap().into_iter().map(own).sum()
}

#[test]
fn it_reads_exactly_what_was_put() {
    let (folder, mut rng, size) = (tempfile::tempdir().unwrap(), Key::new(0).rng(), SEGMENT + 20 * PAGE + 17);
    let cached = Cache::in_folder(Some(folder.path()), Some(1 << 30)).object(7, size);
    let (first, mut has) = (SEGMENT / PAGE - 20, [false; 41]);
    for _ in 0..30 {
        let start = rng.below(41);
        let end = (start + 1 + rng.below(4)).min(41);
        let range = (first + start) * PAGE..size.min((first + end) * PAGE);
        assert!(cached.put(range.start, &bytes(range)));
        has[start as usize..end as usize].fill(true);
        let has = |at: u64| has[(at / PAGE - first) as usize];
        let missing = cached.missing(first * PAGE..size);
        assert!((first * PAGE..size).step_by(512).all(|at| has(at) != missing.iter().any(|own| own.contains(&at))));
        for _ in 0..10 {
            let start = first * PAGE + rng.below(size - first * PAGE);
            let end = size.min(start + 1 + rng.below(6 * PAGE));
            let mut to = vec![0; (end - start) as usize];
            let stop = (start..end).find(|&at| !has(at) || (at == SEGMENT && start < at)).unwrap_or(end);
            let read = cached.read_at(start, &mut to);
            assert!(to[..read] == bytes(start..stop));
        }
    }
}

#[test]
fn damage_is_never_read() {
    let (folder, whole) = (tempfile::tempdir().unwrap(), bytes(0..3 * PAGE));
    let cached = Cache::in_folder(Some(folder.path()), Some(1 << 30)).object(7, 3 * PAGE);
    let path = cached.cache.0.disk.as_ref().unwrap().0.path(7, 0);
    for at in (0..24).chain((24..3 * PAGE).step_by(1000)) {
        local::remove(&path).unwrap();
        cached.put(0, &whole);
        let (file, mut byte) = (space::open_private(&path).unwrap(), [0]);
        file.read_exact_at(&mut byte, at).unwrap();
        file.write_all_at(&[!byte[0]], at).unwrap();
        let mut to = vec![0; whole.len()];
        let read = cached.read_at(0, &mut to);
        assert!(read < whole.len() && to[..read] == whole[..read] && !cached.missing(0..3 * PAGE).is_empty());
    }
}

#[test]
fn threads_together_keep_the_limit() {
    let (folder, limit) = (tempfile::tempdir().unwrap(), 40 * PAGE);
    let cache = Cache::in_folder(Some(folder.path()), Some(limit));
    let fill = |thread: u128| (0..50).for_each(|id| _ = cache.object(thread * 50 + id, 3 * PAGE).put(0, &[1; 3 << 12]));
    std::thread::scope(|scope| (0..4).for_each(|thread| _ = scope.spawn(move || fill(thread))));
    assert!((limit / 2..=limit).contains(&size(folder.path())));
    Cache::in_folder(Some(folder.path()), Some(limit / 4));
    assert!(size(folder.path()) <= limit / 4);
}
