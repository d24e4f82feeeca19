//! The objects in an image as an annotation file has them, on their way to the step that knows the image's size.

use std::path::PathBuf;

use crate::{Error, Result, listed};

/// The shape of one object.
#[derive(Clone, Debug, Default)]
pub enum Outline {
    /// The file has none.
    #[default]
    Absent,
    /// Each is x, y, x, y ...
    Polygons(Vec<Vec<f64>>),
    /// The lengths of the runs of background and of object in turn, column by column, in this height and width.
    Runs(Vec<u32>, (usize, usize)),
}

/// One object.
#[derive(Clone, Debug, Default)]
pub struct Object {
    /// What its file calls it, such as "line 3".
    pub entry: String,
    /// x1, y1, x2, y2.
    pub corners: [f64; 4],
    /// x, y, visibility.
    pub keypoints: Vec<[f64; 3]>,
    /// Its shape, if that was asked for.
    pub outline: Outline,
}

/// All objects of one image.
#[derive(Clone, Debug, Default)]
pub struct Objects {
    /// The annotation file.
    pub file: PathBuf,
    /// The height and width that it gives the image.
    pub size: Option<(usize, usize)>,
    /// Whether coordinates are shares of the width and the height, and not pixels.
    pub are_shares: bool,
    /// The objects.
    pub all: Vec<Object>,
    /// What is wrong with the entries, as far as that shows without the image.
    pub faults: Vec<String>,
}

impl Objects {
    /// Fails if there are faults, its own or `more`.
    pub fn check(&self, more: &[String]) -> Result<()> {
        if self.faults.is_empty() && more.is_empty() {
            return Ok(());
        }
        let faults = listed(self.faults.iter().chain(more), 100);
        Err(Error::format(format!("{faults}. Mend or remove that.")).in_file(&self.file))
    }
}
