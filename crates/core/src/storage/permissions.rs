//! Giving what replaces a file or a folder the same readers and writers.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use super::local;
use crate::{Error, Result};

/// Gives `new` the owner, the group, the mode and the access list of `old`, if that exists.
pub fn copy_permissions(old: &Path, new: &Path) -> Result<()> {
    let Some(before) = local::stat(old)? else { return Ok(()) };
    let (own, failed) = (local::metadata(new)?, |error| Error::unwritable(error, old));
    let mut mode = match (before.is_dir(), own.is_dir()) {
        (true, false) => before.mode() & 0o666,
        (false, true) => before.mode() & 0o777 | (before.mode() & 0o444) >> 2,
        _ => before.mode() & 0o3777,
    };
    let give = |user, group| match chown(new, user, group) {
        Ok(()) => Ok(true),
        Err(error)
            if matches!(error.raw_os_error(), Some(libc::EPERM | libc::EINVAL | libc::ENOTSUP | libc::ENOSYS)) =>
        {
            Ok(false)
        }
        Err(error) => Err(failed(error)),
    };
    if own.gid() != before.gid() && !give(None, Some(before.gid()))? {
        // What the old group could do is not for another one.
        mode &= !0o070 | (mode & 0o007) << 3;
    } else if before.is_dir() == own.is_dir() {
        copy_access_list(old, new).map_err(failed)?;
    }
    match fs::set_permissions(new, Permissions::from_mode(mode)) {
        // Some filesystems have one mode for all.
        Err(error) if !matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOTSUP | libc::ENOSYS)) => {
            Err(failed(error))
        }
        _ if own.uid() != before.uid() => give(Some(before.uid()), None).map(drop),
        _ => Ok(()),
    }
}

#[cfg(target_os = "linux")]
fn copy_access_list(old: &Path, new: &Path) -> std::io::Result<()> {
    use rustix::fs::{XattrFlags, getxattr, removexattr, setxattr};
    use rustix::io::Errno;
    const NAME: &str = "system.posix_acl_access";
    let mut list = vec![0; 64 << 10];
    let copied = match getxattr(old, NAME, &mut list[..]) {
        Ok(len) => setxattr(new, NAME, &list[..len], XattrFlags::empty()),
        // The new one may have inherited a list from its folder.
        Err(Errno::NODATA) => removexattr(new, NAME),
        Err(error) => Err(error),
    };
    if matches!(copied, Err(Errno::NODATA | Errno::NOTSUP)) { Ok(()) } else { Ok(copied?) }
}

#[cfg(not(target_os = "linux"))]
fn copy_access_list(_old: &Path, _new: &Path) -> std::io::Result<()> {
    Ok(())
}
