//! One cache in memory for all ranks of a host.
//!
//! The first rank makes a file with no name and notes where its descriptor is, and the others open that. So the memory
//! goes with the last of them, however they end, as a named segment's would not.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::path::Path;

use forebay_core::storage::FileLock;

/// The file called `name` that `note` leads to, or else the one from `create`, to which it then leads.
pub fn share(note: &Path, name: &str, create: impl FnOnce() -> io::Result<File>) -> io::Result<File> {
    let open_note = || {
        fs::create_dir_all(note.parent().unwrap_or(note))?;
        FileLock::wait(note)
    };
    // Without the note, each rank has a cache of its own.
    let Ok(lock) = open_note() else { return create() };
    let (mut note, mut descriptor) = (lock.file(), String::new());
    let _ = note.read_to_string(&mut descriptor);
    let is_ours = fs::read_link(&descriptor).is_ok_and(|file| file == Path::new(&format!("/memfd:{name} (deleted)")));
    let found = is_ours.then(|| File::options().read(true).write(true).open(&descriptor).ok()).flatten();
    found.map_or_else(create, Ok).inspect(|file| {
        // The newest holder is the likeliest to be alive when the next one asks.
        let descriptor = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        let _ = note.set_len(0).and_then(|()| note.rewind()).and_then(|()| note.write_all(descriptor.as_bytes()));
    })
}
