//! The names under which fields are stored.

use std::collections::HashSet;

use forebay_core::Codec;

use crate::parts::manifest::{CellEncoding, Entry};
use crate::parts::members::role_of;

/// Gives each field a name that no other has. `fit` makes one that the format can hold.
pub fn name_fields(entries: &mut [Entry], fit: fn(&str, CellEncoding) -> String) {
    let mut taken = HashSet::from(["__metadata__".to_owned()]);
    for entry in entries {
        let name: String = entry.name.chars().take(64).collect();
        let name = Some(name.trim_matches('.')).filter(|name| !name.is_empty()).unwrap_or("field");
        for attempt in 1.. {
            let name = if attempt == 1 { name.to_owned() } else { format!("{name}_{attempt}") };
            entry.stored = fit(&name, entry.encoding);
            let names = [entry.stored.clone(), entry.flags_name(), entry.offsets_name()];
            if names.iter().all(|name| !taken.contains(name)) {
                taken.extend(names);
                break;
            }
        }
    }
}

/// The name by which WebDataset's rules would know a field's files.
pub fn role_name(name: &str, encoding: CellEncoding) -> String {
    let fit = |c: char| if c.is_ascii_alphanumeric() || "-.".contains(c) { c.to_ascii_lowercase() } else { '_' };
    let name: String = name.chars().map(fit).collect();
    let extension = match encoding {
        CellEncoding::Image => return name,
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
    let is_sound = || entry.field().kind == forebay_core::Kind::Audio;
    let extension = || Codec::sniff(cell).map_or(if is_sound() { "m4a" } else { "jpg" }, Codec::extension);
    match (entry.encoding, &*entry.stored) {
        (CellEncoding::Image, name @ ("image" | "audio")) if (name == "audio") == is_sound() => {
            format!("{number:09}.{}", extension())
        }
        (CellEncoding::Image, name) => format!("{number:09}.{name}.{}", extension()),
        (CellEncoding::Integer, "label") => format!("{number:09}.cls"),
        (_, name) => format!("{number:09}.{name}"),
    }
}
