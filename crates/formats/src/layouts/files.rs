//! A sample is one file, in class folders or not.

use forebay_core::Result;

use super::{Built, Evidence, Inventory, Reading, plan};
use crate::parts::options::Unit;

pub fn detect<'a>(inventory: &'a Inventory<'a>) -> Result<Vec<Reading<'a>>> {
    let mut readings = Vec::new();
    for (format, files) in inventory.candidates(|format| format.encoded_field().is_some() || format.is_tensors())? {
        let rows = match inventory.unit(format, &files)? {
            Some(Unit::File) => "",
            Some(_) => continue,
            None => ", rows=False",
        };
        let kind = format.encoded_field().unwrap_or(format.name());
        readings.push(Reading {
            evidence: Evidence::Kind,
            sample: format!("a sample for each {kind} file: {}", inventory.describe(&files)),
            choice: Some(format!("format=\"{format}\"{rows}")),
            build: Box::new(move |ledger| plan::of_files(format, files, inventory.request, ledger).map(Built::Files)),
        });
    }
    Ok(readings)
}
