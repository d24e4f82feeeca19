//! Opening and loading know only a `Store`.
#![allow(clippy::disallowed_methods)]

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use forebay::{ConvertOptions, Dataset, ErrorKind, Loader, LoaderOptions, Options, Result};
use forebay_core::storage::testing::{FaultyStore, MemoryStore};
use forebay_core::storage::{Location, Store};
use forebay_formats::Origin;

fn copy(path: &Path, store: &dyn Store, to: &Path) {
    match path.read_dir() {
        Ok(entries) => {
            entries.map(Result::unwrap).for_each(|entry| copy(&entry.path(), store, &to.join(entry.file_name())))
        }
        Err(_) => store.write(to, &mut &std::fs::read(path).unwrap()[..]).unwrap(),
    }
}

fn epoch(dataset: Dataset) -> Result<Vec<Vec<u8>>> {
    let bytes = |batch: forebay::Batch| ["image", "label"].map(|field| batch.array(field).unwrap().bytes()).concat();
    Loader::new(dataset, LoaderOptions::new(2))?.iter().map(|batch| batch.map(bytes)).collect()
}

#[test]
fn every_format_gives_the_same_batches_from_a_store_that_fails_now_and_then() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    for (name, pixel) in [("a/0.ppm", b"abc"), ("a/1.ppm", b"def"), ("b/0.ppm", b"ghi")] {
        Location::local(folder.path().join("loose").join(name)).write(&[&b"P6\n1 1\n255\n"[..], pixel].concat())?;
    }
    let loose = forebay::open(folder.path().join("loose"))?;
    for name in ["loose", "a.zip", "a.tar", "a.tgz", "a.h5", "a.lmdb", "a.parquet", "a.tfrecord", "a.safetensors"] {
        if name != "loose" {
            forebay::convert(&loose, folder.path().join(name), &ConvertOptions::default())?;
        }
        let through = |fails: fn(u64) -> bool| {
            let (store, place) = (MemoryStore::default(), Path::new("/bucket").join(name));
            copy(&folder.path().join(name), &store, &place);
            let store = Arc::new(FaultyStore::new(store, Duration::ZERO, fails));
            let locate = |path: &Path| Ok(Location::new(store.clone(), path));
            epoch(forebay::open_through(&locate, &Origin::Paths(vec![place], false), &Options::default())?.0)
        };
        assert_eq!(through(|call| call % 7 == 3)?, epoch(loose.clone())?, "{name}");
        assert_eq!(through(|call| call > 4).unwrap_err().kind(), ErrorKind::Unavailable, "{name}");
    }
    Ok(())
}
