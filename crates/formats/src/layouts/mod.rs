//! The ways in which names make samples, and their table. A layout says what it would make of a listing, and on what
//! evidence; it does not decide.

mod annotated;
mod classes;
mod described;
mod files;
mod inventory;
mod keyed;
pub mod labels;
mod ledger;
mod pairs;
mod plan;
pub mod recordings;
mod request;
pub mod shards;
mod splits;
pub mod table;
mod text;
mod tusimple;

use forebay_core::Result;
pub use inventory::Inventory;
pub use ledger::Ledger;
pub use plan::{Plan, Planned, labelled, noted_plan};
pub use recordings::from_signals;
pub use request::{Classes, Label, Labels, Match, Request};

use crate::formats::Format;
use crate::listing::Sources;
use crate::parts::opened::Opened;
use crate::parts::shards::Shards;

pub enum Layout {
    /// A file says what the samples are, so no folder is listed.
    Declared(fn(&Sources, &Request) -> Result<Option<Opened>>),
    /// The names of the files show it.
    Listed(for<'a> fn(&'a Inventory<'a>) -> Result<Vec<Reading<'a>>>),
}

pub const LAYOUTS: [Layout; 13] = [
    Layout::Declared(described::detect),
    Layout::Declared(tusimple::detect),
    Layout::Declared(annotated::coco::detect),
    Layout::Declared(annotated::yolo::declared),
    Layout::Declared(text::detect),
    Layout::Declared(table::detect),
    Layout::Listed(files::detect),
    Layout::Listed(shards::detect),
    Layout::Listed(keyed::detect),
    Layout::Listed(pairs::detect),
    Layout::Listed(annotated::yolo::in_listing),
    Layout::Listed(annotated::voc::in_listing),
    Layout::Listed(recordings::detect),
];

/// What speaks for a reading. A later one outweighs an earlier, since it also explains the files of that.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// There are files of a kind that can be samples.
    Kind,
    /// The names of such files pair them with others.
    Names,
    /// Those others are annotations, by their folders and their content.
    Annotations,
    /// Most are recordings, or a dataset's description says so. Figures and tables lie beside those.
    Recordings,
}

type Build<'a> = dyn FnOnce(&mut Ledger) -> Result<Built> + 'a;

/// What a layout would make of a listing.
pub struct Reading<'a> {
    pub evidence: Evidence,
    /// What a sample is, and why.
    pub sample: String,
    /// The arguments that ask for it, unless it cannot be opened.
    pub choice: Option<String>,
    pub build: Box<Build<'a>>,
}

/// What a reading comes to.
#[expect(clippy::large_enum_variant, reason = "there is one for each opening")]
pub enum Built {
    /// Files of the listing, for each sample.
    Files(Planned),
    /// Archives, whose members are listed in their turn.
    Archives(Format, Shards),
    Opened(Box<Opened>),
}
