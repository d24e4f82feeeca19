//! What every store must do.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use forebay_core::storage::local::LocalDisk;
use forebay_core::storage::testing::{FaultyStore, MemoryStore};
use forebay_core::storage::{EntryKind, FileList, Location, Mode, Store, StoredFile};
use forebay_core::{Context, ErrorKind, guarded};

fn on_every_store(test: impl Fn(Location)) {
    let folder = tempfile::tempdir().unwrap();
    let flaky = FaultyStore::new(MemoryStore::default(), Duration::from_micros(50), |call| call % 3 > 0);
    test(Location::local(folder.path().join("descriptors")));
    test(Location::new(Arc::new(LocalDisk), folder.path().join("paths")));
    test(Location::new(Arc::new(MemoryStore::default()), "/bucket"));
    test(Location::new(Arc::new(flaky), "/bucket"));
}

#[test]
fn what_is_written_is_listed_and_read() {
    on_every_store(|root| {
        ["a", "a-b", "ab/c/d"].iter().for_each(|name| root.join(name).write(name.as_bytes()).unwrap());
        let entries = root.list().unwrap();
        let mut entries: Vec<_> = entries.iter().map(|(name, kind)| (name.to_str().unwrap(), kind)).collect();
        entries.sort_by_key(|entry| entry.0);
        assert_eq!(entries, [("a", EntryKind::File), ("a-b", EntryKind::File), ("ab", EntryKind::Folder)]);
        assert_eq!(root.list_some(2).unwrap().unwrap().iter().count(), 2);
        assert!(root.join("ab/c").is_folder().unwrap() && root.join("a").is_file().unwrap());
        assert_eq!(root.join("ab/c/d").read().unwrap(), b"ab/c/d");
    });
}

#[test]
fn a_copy_outlasts_what_it_was_made_from() {
    on_every_store(|root| {
        let (from, to) = (root.join("a"), root.join("b/c"));
        from.write(b"bytes").unwrap();
        to.copy_from(&from).unwrap();
        (0..2).for_each(|_| from.remove().unwrap());
        assert_eq!((from.exists().unwrap(), to.read().unwrap()), (false, b"bytes".to_vec()));
    });
}

#[test]
fn what_is_absent_is_no_failure() {
    on_every_store(|root| {
        root.join("a").write(b"1").unwrap();
        for absent in ["b", "a/b"].map(|name| root.join(name)) {
            assert!(!absent.exists().unwrap() && absent.list_some(1).unwrap().is_none());
            assert_eq!(absent.read().unwrap_err().kind(), ErrorKind::NotFound);
        }
    });
}

#[test]
fn ranges_are_the_same_in_every_mode() {
    on_every_store(|root| {
        root.join("a").write(&Vec::from_iter(0..100)).unwrap();
        for mode in [Mode::Auto, Mode::Lazy, Mode::Mmap, Mode::Eager] {
            let files = FileList::open(root.clone(), [&b"a"[..]].into_iter().collect(), mode).unwrap();
            let stored = StoredFile::open(&root.join("a"), mode).unwrap();
            for region in [stored.region().unwrap(), files.region(0, 10, &mut Context::default()).unwrap()] {
                assert_eq!(*region.get(97, 3).unwrap(), [97, 98, 99]);
                assert!(region.get(98, 3).is_err());
            }
        }
    });
}

#[test]
fn a_file_that_is_replaced_is_noticed() {
    on_every_store(|root| {
        root.join("a").write(b"old").unwrap();
        let file = StoredFile::open(&root.join("a"), Mode::Lazy).unwrap();
        root.join("a").write(b"newer").unwrap();
        let read = Context::default().vouched(|cx| file.with(cx, |bytes, _| bytes.head(3).map(drop)));
        assert!(read.unwrap_err().message().contains("changed"));
    });
}

#[test]
fn a_write_that_fails_leaves_the_old_file() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("broken"))
        }
    }
    let folder = tempfile::tempdir().unwrap();
    for store in [Arc::new(LocalDisk) as Arc<dyn Store>, Arc::new(MemoryStore::default())] {
        let file = Location::new(store.clone(), folder.path().join("a"));
        file.write(b"old").unwrap();
        assert!(store.write(&file, &mut b"new".chain(Broken)).is_err());
        assert_eq!((file.read().unwrap(), file.folder().list().unwrap().iter().count()), (b"old".to_vec(), 1));
    }
}

#[test]
fn a_store_that_keeps_failing_is_unavailable_and_never_empty() {
    let down = Location::new(Arc::new(FaultyStore::new(MemoryStore::default(), Duration::ZERO, |_| true)), "/a");
    assert_eq!(down.list_some(1).err().map(|error| error.kind()), Some(ErrorKind::Unavailable));
    assert_eq!(guarded(|| Ok(down.exists().unwrap_or(false))).unwrap_err().kind(), ErrorKind::Unavailable);
}
