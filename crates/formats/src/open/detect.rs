//! Detecting what files are, and choosing among the readings of them.

use super::archives;
use std::os::unix::ffi::OsStrExt;

use forebay_core::storage::{Location, Mode, StoredFile};
use forebay_core::{Error, Result, listed};

use crate::formats::{Format, npz};
use crate::layouts::{Built, Inventory, LAYOUTS, Layout, Ledger, Reading, Request};
use crate::listing::{Folder, Tree};
use crate::parts::account::Account;
use crate::wire::names::split_extension;

/// What the files of `tree` come to, and the account of them.
pub fn read(tree: &dyn Tree, folder: Option<&Folder>, request: &Request) -> Result<(Built, Account)> {
    let (inventory, mut readings) = (Inventory::take(tree, folder, request)?, Vec::new());
    for layout in &LAYOUTS {
        if let Layout::Listed(detect) = layout {
            readings.extend(detect(&inventory)?);
        }
    }
    let (reading, mut ledger) = (choose(readings)?.ok_or_else(|| inventory.nothing())?, Ledger::new(tree));
    ledger.account.readings.push(reading.sample);
    let built = (reading.build)(&mut ledger)?;
    let built = if let Built::Archives(format, shards) = built {
        Built::Opened(archives::open(format, &shards, request)?.into())
    } else {
        built
    };
    if let Built::Opened(opened) = &built
        && !opened.account.tables.is_empty()
    {
        ledger.take_paths(&opened.account.tables.iter().map(Into::into).collect());
    }
    inventory.settle(&mut ledger);
    Ok((built, ledger.close()))
}

/// The reading with the best evidence. Where several have that, the error offers each.
fn choose(mut readings: Vec<Reading>) -> Result<Option<Reading>> {
    let best = readings.iter().map(|reading| reading.evidence).max();
    readings.retain(|reading| Some(reading.evidence) == best);
    if readings.len() < 2 {
        return Ok(readings.pop());
    }
    let call = |reading: &Reading| {
        let choice = reading.choice.as_ref().filter(|choice| !choice.is_empty())?;
        Some(format!("\n  fb.open(source, {choice})  # {}", reading.sample))
    };
    let others = listed(readings.iter().filter(|reading| reading.choice.is_none()).map(|reading| &reading.sample), 3);
    let others = if others.is_empty() { others } else { format!(" Unpack it for {others}.") };
    let calls: String = readings.iter().filter_map(call).collect();
    Err(Error::format(format!("this can be read in several ways.{others} Choose one:{calls}")))
}

/// The format of a file that was named alone.
pub fn format_of(path: &Location, options: &Request) -> Result<Format> {
    let file = StoredFile::open(path, Mode::Lazy)?.region()?;
    let (stem, extension) = split_extension(path.as_os_str().as_bytes());
    // A shard of MDS may be compressed, and then has a second extension.
    let by_name = Format::of_extension(extension)
        .or(Format::of_extension(split_extension(stem).1).filter(|&own| own == Format::Mds));
    let by_content = match (Format::of_content(&file)?, by_name) {
        (Some(Format::Zip), Some(Format::Npz | Format::Pt)) | (Some(Format::Hdf5), Some(Format::Eeglab)) => by_name,
        (Some(Format::Npz), name) if name != Some(Format::Npz) && npz::is_folder(&file, name == Some(Format::Zip))? => {
            Some(Format::Zip)
        }
        (by_content, _) => by_content,
    };
    let unknown = || match Location::first(["vhdr", "set"].map(|own| path.with_extension(own)), Location::is_file) {
        Ok(Some(header)) => Error::format(format!(
            "this is part of a BrainVision or EEGLAB recording. Open its header, {}.",
            header.display()
        )),
        Ok(None) => crate::parts::spec::unknown(&file),
        Err(error) => error,
    };
    match options.format {
        Some(Format::WebDataset | Format::Yolo | Format::Voc) if crate::wire::zip::recognises(&file.head(4)?) => {
            Ok(Format::Zip)
        }
        Some(Format::WebDataset | Format::Yolo | Format::Voc) => Ok(Format::Tar),
        Some(Format::Folder | Format::Audio) => by_content.or(by_name).ok_or_else(unknown),
        // For an archive it may name the format of the members.
        Some(format)
            if !format.is_packed()
                && !format.is_recording()
                && format != Format::Bin
                && by_content == Some(Format::Tar) =>
        {
            Ok(Format::Tar)
        }
        Some(Format::Npy | Format::Safetensors) if by_content == Some(Format::Zip) => Ok(Format::Zip),
        Some(format) => Ok(format),
        // Headerless numbers can begin like an image by chance.
        None if options.read.describes_bytes()
            && by_name == Some(Format::Bin)
            && by_content.is_some_and(|format| {
                format.encoded_field().is_some() || format.is_recording() || format.spec().is_secondary
            }) =>
        {
            Ok(Format::Bin)
        }
        None => by_content.or(by_name).or(options.read.describes_bytes().then_some(Format::Bin)).ok_or_else(unknown),
    }
}
