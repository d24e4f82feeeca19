//! The names under which fields are stored.

use std::collections::HashSet;

use forebay_core::Codec;

use crate::Format;
use crate::manifest::{CellEncoding, Entry};
use crate::tree::role_of;

/// Gives each field a name that `format` can hold, and that no other has.
pub fn name_fields(format: Format, entries: &mut [Entry]) {
    let mut taken = HashSet::from(["__metadata__".to_owned()]);
    for entry in entries {
        let fit = |c: char| match format {
            _ if format.is_archive() && !c.is_ascii_alphanumeric() && !"-.".contains(c) => '_',
            _ if format.is_archive() => c.to_ascii_lowercase(),
            Format::Hdf5 if c == '/' || c == '\0' => '_',
            _ => c,
        };
        let name: String = entry.name.chars().take(64).map(fit).collect();
        let name = Some(name.trim_matches('.')).filter(|name| !name.is_empty()).unwrap_or("field");
        for attempt in 1.. {
            let name = if attempt == 1 { name.to_owned() } else { format!("{name}_{attempt}") };
            entry.stored = if format.is_archive() { role(name, entry.encoding) } else { name };
            let names = [entry.stored.clone(), entry.flags_name(), entry.offsets_name()];
            if names.iter().all(|name| !taken.contains(name)) {
                taken.extend(names);
                break;
            }
        }
    }
}

/// The name by which WebDataset's rules would know a field's files.
fn role(name: String, encoding: CellEncoding) -> String {
    let extension = match encoding {
        CellEncoding::Picture => return name,
        CellEncoding::Integer if name == "label" => return name,
        CellEncoding::Integer => "cls",
        CellEncoding::Text => "txt",
        CellEncoding::Json => "json",
        CellEncoding::Object => "mp",
        CellEncoding::Bytes => "bin",
        _ => "npy",
    };
    let says_so = role_of(name.as_bytes()) == (name.as_bytes().into(), encoding);
    if says_so { name } else { format!("{name}.{extension}") }
}

/// The name of the file that holds `cell` of sample `number`.
pub fn member_name(entry: &Entry, number: u64, cell: &[u8]) -> String {
    let extension = || match Codec::sniff(cell) {
        Some(Codec::Jpeg) | None => "jpg".to_owned(),
        Some(Codec::Pnm) => "ppm".to_owned(),
        Some(codec) => codec.name().to_lowercase(),
    };
    match (entry.encoding, &*entry.stored) {
        (CellEncoding::Picture, "image") => format!("{number:09}.{}", extension()),
        (CellEncoding::Picture, name) => format!("{number:09}.{name}.{}", extension()),
        (CellEncoding::Integer, "label") => format!("{number:09}.cls"),
        (_, name) => format!("{number:09}.{name}"),
    }
}
