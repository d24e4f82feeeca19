//! A plain pickle of arrays and lists, such as a batch of CIFAR. It is parsed, and never run.

use forebay_core::storage::Region;
use forebay_core::{Error, Result, limits};

use crate::parts::spec::{FormatSpec, Reader};
use crate::parts::tensor::{Layout, pickled};
use crate::wire::pickle::Pickle;

pub const SPEC: FormatSpec = FormatSpec {
    is_secondary: true,
    ..FormatSpec::new(
        ("pickle", &["pkl", "pickle"]),
        recognises,
        Reader::Tensors { parse: |file, _| parse(file), unit: |_| None },
    )
};

fn recognises(head: &[u8], file: &Region) -> bool {
    matches!(head, [0x80, 2..=5, ..]) && file.get(file.size() - 1, 1).is_ok_and(|last| *last == *b".")
}

fn parse(file: &Region) -> Result<Layout> {
    limits::HEADER_BYTES.check(file.size())?;
    let bytes = file.head(u64::MAX)?;
    let pickle = Pickle::parse(&bytes)?;
    if pickle.len < bytes.len() {
        return Err(Error::format("several objects were pickled into it one after another. Pickle them as one list."));
    }
    let (leaves, lists) = pickled::leaves(&pickle)?;
    if leaves.iter().any(|(_, storage)| storage.is_some()) {
        return Err(Error::damaged("its tensors lie outside it"));
    }
    Ok(Layout { lists, ..Layout::new(leaves.into_iter().map(|(tensor, _)| tensor).collect(), None) })
}
