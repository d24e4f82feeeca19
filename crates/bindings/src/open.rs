//! `open` and `from_arrays`.

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use forebay::{Classes, DType, Error, Label, Labels, Match, Options, PerField, Result};
use forebay_formats::{Element, MemoryArray, Origin};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::arrays;
use crate::dataset::Dataset;
use crate::errors::{OrRaise, interrupt, warn};
use crate::stores::Storage;

/// Pairs of a field's name, or `None` for all, and a setting.
type Settings<T> = Vec<(Option<String>, T)>;

/// The arguments of `forebay.open`, in plain form.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Arguments {
    format: Option<String>,
    mode: String,
    fields: Option<Vec<(String, String)>>,
    root: Option<String>,
    rows: Option<bool>,
    dtype: Settings<String>,
    shape: Settings<Vec<Option<usize>>>,
    decode: bool,
    scaled: bool,
    planes: Option<String>,
    color: Settings<String>,
    by_name: bool,
    labels: Option<Told<PathBuf>>,
    frame: Option<String>,
    label: Option<Told<Names>>,
    matching: Option<String>,
    label_separator: Option<String>,
    classes: Option<Told<Vec<String>>>,
    files: Option<PathBuf>,
    storage: Storage,
}

/// An option that may also be switched on or off.
#[derive(FromPyObject)]
enum Told<T> {
    Flag(bool),
    Value(T),
}

#[derive(FromPyObject)]
enum Names {
    One(String),
    Several(Vec<String>),
}

/// A frame as JSON; paths, and whether they were given as a list; or a path for each field.
#[derive(FromPyObject)]
pub enum Sources {
    Frame(String),
    Paths(Vec<PathBuf>, bool),
    Fields(Vec<(String, PathBuf)>),
}

pub fn dtype(name: &str) -> Result<DType> {
    DType::from_name(name)
        .ok_or_else(|| Error::usage(format!("{name:?} is not a numeric type in the machine's byte order.")))
}

fn per_field<T, U>(settings: Settings<T>, parse: impl Fn(T) -> Result<U>) -> Result<PerField<U>> {
    let mut named = Vec::new();
    for (name, setting) in settings {
        let Some(name) = name else { return parse(setting).map(PerField::All) };
        named.push((name, parse(setting)?));
    }
    Ok(if named.is_empty() { PerField::Unset } else { PerField::Named(named) })
}

impl Arguments {
    fn options(self) -> Result<Options> {
        let mut options = Options::default();
        options.format = self.format.map(|name| name.parse()).transpose()?;
        options.mode = self.mode.parse()?;
        (options.fields, options.root, options.rows, options.decode) = (self.fields, self.root, self.rows, self.decode);
        (options.scaled, options.storage) = (self.scaled, self.storage.into());
        options.planes = self.planes.map(|name| name.parse()).transpose()?;
        options.dtype = per_field(self.dtype, |name| dtype(&name))?;
        options.shape = per_field(self.shape, Ok)?;
        options.color = per_field(self.color, |name| name.parse())?;
        (options.by_name, options.label_separator, options.files) = (self.by_name, self.label_separator, self.files);
        options.labels = match (self.frame, self.labels) {
            (Some(frame), _) => Labels::Json(frame.into()),
            (_, Some(Told::Value(path))) => Labels::File(path),
            (_, Some(Told::Flag(false))) => Labels::Ignore,
            _ => Labels::Find,
        };
        options.label = match self.label {
            Some(Told::Value(Names::One(name))) => Label::Column(name),
            Some(Told::Value(Names::Several(names))) => Label::Vector(names),
            Some(Told::Flag(false)) => Label::Ignore,
            _ => Label::Find,
        };
        options.matching =
            self.matching.map_or(Match::Find, |name| if name == "line" { Match::Line } else { Match::Column(name) });
        options.classes = match self.classes {
            Some(Told::Value(names)) => Classes::Fixed(names),
            Some(Told::Flag(are_folders)) => {
                if are_folders {
                    Classes::Folders
                } else {
                    Classes::Ignore
                }
            }
            None => Classes::Sorted,
        };
        Ok(options)
    }
}

/// Does `work` on another thread, so that Ctrl-C is heard meanwhile. After one, its result is thrown away.
pub fn interruptible<T: Send + 'static>(work: impl Fn() -> Result<T> + Clone + Send + 'static) -> Result<T> {
    let ((sender, receiver), spare) = (mpsc::channel(), work.clone());
    if std::thread::Builder::new()
        .stack_size(forebay_core::parallel::STACK)
        .spawn(move || _ = sender.send(work()))
        .is_err()
    {
        return spare();
    }
    loop {
        match receiver.recv_timeout(Duration::from_millis(50)) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) => interrupt()?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Error::new(forebay::ErrorKind::Bug, "Forebay failed to open this. Please report it."));
            }
        }
    }
}

#[pyfunction]
pub fn open(py: Python<'_>, sources: Sources, arguments: Arguments) -> PyResult<Dataset> {
    let options = arguments.options().or_raise(py)?;
    let origin = match sources {
        Sources::Frame(text) => Origin::Json(text.into()),
        Sources::Fields(fields) => Origin::Fields(fields),
        Sources::Paths(paths, is_list) => Origin::Paths(paths, is_list),
    };
    let open = move || forebay::open_origin(&origin, &options);
    let (dataset, warnings) = py.detach(|| interruptible(open)).or_raise(py)?;
    warn(py, warnings)?;
    Ok(Dataset(dataset))
}

#[pyfunction]
pub fn from_arrays(py: Python<'_>, arrays: Vec<(String, Bound<'_, PyUntypedArray>)>) -> PyResult<Dataset> {
    let describe = |(name, array): (String, Bound<'_, PyUntypedArray>)| {
        let descr: String = array.dtype().getattr("str")?.extract()?;
        let (element, swapped) = match (arrays::dtype_of(&array)?, forebay_formats::parse_element(&descr)) {
            (Some(dtype), _) => (Element::Number(dtype), false),
            (_, parsed @ (Element::Number(_) | Element::Utf32(_) | Element::Bytes(_), _)) => parsed,
            _ => {
                return Err(Error::usage(format!(
                    "{name:?} has the type {}. Pass numbers of one shape, or strings.",
                    array.dtype()
                )))
                .or_raise(py);
            }
        };
        let ((memory, offset), shape) = (arrays::borrow(&array), array.shape().to_vec());
        let strides = Some(array.strides().iter().map(|&stride| stride as i64).collect());
        Ok(MemoryArray { name, element, swapped, shape, strides, memory, offset })
    };
    let source = forebay_formats::from_arrays(arrays.into_iter().map(describe).collect::<PyResult<_>>()?);
    source.map(forebay::Dataset::from_borrowed).map(Dataset).or_raise(py)
}
