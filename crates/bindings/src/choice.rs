//! Arguments that name one of a few things.

use forebay::{Error, Result};

/// What `name`, which was given for the argument `what`, stands for.
pub fn choice<T: Copy>(what: &str, name: &str, choices: &[(&str, T)]) -> Result<T> {
    choices.iter().find(|(known, _)| *known == name).map(|(_, value)| *value).ok_or_else(|| {
        let names = forebay_core::listed(choices.iter().map(|(name, _)| name), usize::MAX);
        Error::usage(format!("{what}={name:?} is unknown. The choices are {names}."))
    })
}
