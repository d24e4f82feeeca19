//! `forebay._native`: the engine for Python. The public, typed face is the package `forebay`.

mod arrays;
mod audio;
mod biomarkers;
mod callable;
mod choice;
mod cohort;
mod convert;
mod dataset;
mod errors;
mod images;
mod loader;
mod nested;
mod open;
mod paths;
mod processes;
mod signal;
mod steps;
mod stores;
mod values;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::audio::Audio;
    #[pymodule_export]
    use crate::biomarkers::{Biomarkers, measured_channels, standard_positions};
    #[pymodule_export]
    use crate::callable::stop_callables;
    #[pymodule_export]
    use crate::cohort::{Values, names_subjects};
    #[pymodule_export]
    use crate::convert::{Conversion, Writer, write_shard};
    #[pymodule_export]
    use crate::dataset::{Dataset, concat, data_ids_agree, image_files, mix};
    #[pymodule_export]
    use crate::images::{contact_sheet, example_jpeg, trace_sheet};
    #[pymodule_export]
    use crate::loader::{Batches, Loader, Plan};
    #[pymodule_export]
    use crate::open::{from_arrays, open};
    #[pymodule_export]
    use crate::paths::{check_local, copy_permissions};
    #[pymodule_export]
    use crate::processes::{Processes, SharedMemory, attach, become_worker, serve};
    #[pymodule_export]
    use crate::signal::{Recording, from_signals, windows};
    #[pymodule_export]
    use crate::steps::Step;
    #[pymodule_export]
    use crate::stores::{cache_contents, index, is_url, traffic, without_secrets};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const BATCH_STRIDE: u64 = forebay::BATCH_STRIDE;
    #[pymodule_export]
    const IS_DEBUG_BUILD: bool = cfg!(debug_assertions);

    /// A library's panic on a damaged file reaches the user as an error, so only our own are printed too.
    #[pymodule_init]
    fn init(_module: &Bound<'_, PyModule>) -> PyResult<()> {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if panic.location().is_none_or(|place| place.file().starts_with("crates/")) {
                usual(panic);
            }
        }));
        Ok(())
    }

    /// This process's share of the memory.
    #[pyfunction]
    fn memory_share() -> u64 {
        forebay_core::limits::memory_share()
    }

    /// Where indexes and the like are kept.
    #[pyfunction]
    fn cache_folder() -> Option<std::ffi::OsString> {
        forebay_core::storage::cache_folder().map(Into::into)
    }

    /// Says how many ranks the job has, so that those of a host share it.
    #[pyfunction]
    fn set_world_size(ranks: usize) {
        forebay_core::parallel::set_world_size(ranks);
    }

    /// The threads that a loader uses unless told.
    #[pyfunction]
    fn cores() -> usize {
        forebay_core::parallel::cores()
    }
}
