//! Loads one shuffled epoch from Rust alone.
//!
//!     cargo run --release -p forebay --example epoch -- DATA

use std::process::ExitCode;
use std::time::Instant;

use forebay::vision::{RandomHorizontalFlip, RandomResizedCrop, ToTensor};
use forebay::{Kind, Loader, LoaderOptions};

fn load(path: &str) -> forebay::Result<()> {
    let mut dataset = forebay::open(path)?;
    if dataset.schema()?.iter().any(|field| field.kind == Kind::Image) {
        dataset = dataset
            .map(RandomResizedCrop::new((224, 224)))?
            .map(RandomHorizontalFlip::default())?
            .map(ToTensor::default())?;
    }
    dataset.schema()?.iter().for_each(|field| println!("{field}"));

    let mut options = LoaderOptions::new(64);
    options.shuffle = true;
    let (loader, start, mut samples) = (Loader::new(dataset, options)?, Instant::now(), 0);
    for batch in &loader {
        samples += batch?.len();
    }
    println!("{samples} samples, {:.0} a second", samples as f64 / start.elapsed().as_secs_f64());
    Ok(())
}

fn main() -> ExitCode {
    let Some(path) = std::env::args().nth(1) else {
        eprintln!("usage: epoch DATA");
        return ExitCode::from(2);
    };
    load(&path).inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
