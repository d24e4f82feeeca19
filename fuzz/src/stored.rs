//! What Forebay itself stores. Here a wrong value is a finding too.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use forebay::{CacheOptions, Dataset, Loader, LoaderOptions, Options, PerField, State};

use crate::{folder, write};

const COUNT: u64 = 23;

/// Samples of one byte, which is their index.
pub static COUNTING: LazyLock<Dataset> = LazyLock::new(|| {
    let mut options = Options::default();
    options.dtype = PerField::All(forebay::DType::U8);
    forebay::open_with(&[write("counting.bin", &(0..COUNT as u8).collect::<Vec<_>>())], &options).unwrap().0
});

/// Reads converted files through their kept indexes and a cache on disk.
fn check_values() {
    for name in ["a.tfrecord", "a.tar.gz"] {
        let path = folder().join(name);
        if !path.exists() {
            forebay::convert(&COUNTING, &path, &Default::default()).unwrap();
        }
        let mut options = CacheOptions::default();
        options.path = Some(folder().join("cache/samples"));
        let dataset = forebay::open(path).unwrap().cache(options).unwrap();
        assert_eq!(dataset.len(), COUNT);
        for index in 0..COUNT {
            assert_eq!(dataset.get(index).unwrap()[0].1.as_array().unwrap().bytes(), [index as u8]);
        }
    }
}

/// The first byte chooses a file and the next two its length. Each further three are a place and a byte to put there.
pub fn index(bytes: &[u8]) {
    static SOUND: LazyLock<Vec<(PathBuf, Vec<u8>)>> = LazyLock::new(|| {
        check_values();
        let entries = ["cache/indexes", "cache/samples"].map(|name| folder().join(name).read_dir().unwrap());
        let paths = entries.into_iter().flatten().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    });
    let [[chosen, low, high], changes @ ..] = bytes.as_chunks().0 else { return };
    for (number, (path, sound)) in SOUND.iter().enumerate() {
        let mut file = sound.clone();
        if number == usize::from(*chosen) % SOUND.len() {
            changes.iter().for_each(|&[low, high, byte]| {
                file[usize::from(u16::from_le_bytes([low, high])) % sound.len()] = byte;
            });
            file.truncate(u16::from_le_bytes([*low, *high]).into());
        }
        fs::write(path, file).unwrap();
    }
    check_values();
}

/// The bytes as a URL; and as pairs of a place and a byte to put there, in the index beside a shard.
pub fn stores(bytes: &[u8]) {
    static SOUND: LazyLock<[(PathBuf, PathBuf, Vec<u8>); 3]> = LazyLock::new(|| {
        ["b.tar", "b.tgz", "b.tfrecord"].map(|name| {
            let [shard, index] = [name, &format!(".{name}.forebay-index")].map(|name| folder().join(name));
            forebay::convert(&COUNTING, &shard, &Default::default()).unwrap();
            forebay::index(std::slice::from_ref(&shard), &Default::default()).unwrap();
            (shard, index.clone(), fs::read(index).unwrap())
        })
    });
    let _ = forebay::remote::without_secrets(String::from_utf8_lossy(bytes).as_ref().as_ref());
    let (shard, index, mut file) = SOUND[bytes.len() % 3].clone();
    let (table, mut sections) = {
        let count = usize::from(file[24]);
        file[32..].split_at_mut(16 * count)
    };
    let len = sections.len();
    bytes.as_chunks().0.iter().for_each(|&[place, byte]| sections[usize::from(place) * len / 256] = byte);
    for entry in table.chunks_mut(16) {
        let section = sections.split_off_mut(..u64::from_le_bytes(*entry.first_chunk().unwrap()) as usize).unwrap();
        entry[8..].copy_from_slice(&forebay_core::checksum(section).to_le_bytes());
    }
    fs::write(index, file).unwrap();
    crate::read(&shard, Options::default(), 0);
}

/// A state and a loader's options. The loader must deliver as many batches as it says, and each sample at most once.
pub fn state(bytes: &[u8]) {
    let Some((&[batch, world, rank, flags], rest)) = bytes.split_first_chunk() else { return };
    let [epoch, position, seed, ..] = *rest.as_chunks().0 else { return };
    let [epoch, position, seed] = [epoch, position, seed].map(u64::from_le_bytes);
    let mut options = LoaderOptions::new(usize::from(batch % 32));
    (options.world_size, options.rank, options.seed) = (usize::from(world % 32), usize::from(rank % 32), seed);
    let flag = |bit: u8| flags >> bit & 1 == 1;
    (options.shuffle, options.shuffle_blocks, options.drop_last, options.even) = (flag(0), flag(1), flag(2), flag(3));
    (options.shuffle_shards, options.num_workers) = (flag(6), Some(0));
    let Ok(loader) = Loader::new(COUNTING.clone(), options) else { return };
    loader.restore(State { epoch, position, finished: flag(4) });
    if flag(5) {
        loader.set_epoch(epoch);
    }
    for _ in 0..2 {
        let expected = loader.batch_count(None);
        let batches: Vec<_> =
            loader.iter().map(|batch| batch.unwrap().array("data").unwrap().bytes().to_vec()).collect();
        assert_eq!(batches.len() as u64, expected);
        let mut samples = batches.concat();
        samples.sort_unstable();
        assert!(samples.is_sorted_by(|a, b| a < b));
    }
}
