//! MAT-files of version 7.3, which are HDF5: a structure is a group, and the items of an array of them are references
//! into the group `#refs#`. Axes are in the reverse of MATLAB's order.

use std::collections::HashMap;

use forebay_core::storage::Region;
use forebay_core::{DType, Error, Result, limits};
use hdf5_reader::group::Group;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::layout::DataLayout;
use hdf5_reader::{ByteOrder, Dataset, Datatype, Hdf5File};

use super::matlab::{self, Budget, Matrix, Place, Record, SAMPLES, Value};
use crate::wire::hdf5;

fn unreadable(error: hdf5_reader::error::Error) -> Error {
    Error::damaged(format_args!("it cannot be read as a MAT-file of version 7.3 ({error})"))
}

/// The type of its numbers, and whether they are big-endian.
fn number(dataset: &Dataset) -> Option<(DType, bool)> {
    use DType::{F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    let (types, size, order) = match *dataset.dtype() {
        Datatype::FloatingPoint { size, byte_order } => (&[F32, F64][..], size, byte_order),
        Datatype::FixedPoint { size, signed: true, byte_order } => (&[I8, I16, I32, I64][..], size, byte_order),
        Datatype::FixedPoint { size, byte_order, .. } => (&[U8, U16, U32, U64][..], size, byte_order),
        _ => return None,
    };
    Some((*types.iter().find(|own| own.size() == usize::from(size))?, order == ByteOrder::BigEndian))
}

fn class(dataset: &Dataset) -> Result<Option<String>> {
    let class = dataset.attributes().into_iter().find(|own| own.name == "MATLAB_class");
    class.map(|class| class.read_string().map_err(unreadable)).transpose()
}

struct Reader<'a> {
    file: (&'a Hdf5File, &'a Region),
    /// What references point to, by address.
    targets: HashMap<u64, Dataset>,
    budget: Budget,
}

impl Reader<'_> {
    fn bytes(&mut self, dataset: &Dataset) -> Result<Vec<u8>> {
        self.budget.spend(dataset.raw_byte_len().map_err(unreadable)? as u64)?;
        dataset.read_raw_bytes().map_err(unreadable)
    }

    /// What each reference in `dataset` points to. No number is a matrix of samples there.
    fn referred(&mut self, dataset: &Dataset, depth: u64) -> Result<Vec<Value>> {
        let addresses = self.bytes(dataset)?;
        let one = |&address: &[u8; 8]| match self.targets.get(&u64::from_le_bytes(address)).cloned() {
            Some(target) => self.value(&target, depth + 1),
            None => self.budget.spend(0).map(|()| Value::Nothing),
        };
        addresses.as_chunks().0.iter().map(one).collect()
    }

    fn value(&mut self, dataset: &Dataset, depth: u64) -> Result<Value> {
        limits::NESTING.check(depth)?;
        if dataset.attributes().iter().any(|own| own.name == "MATLAB_empty") {
            return self.budget.spend(0).map(|()| Value::Nothing);
        }
        Ok(match number(dataset) {
            Some(number) if class(dataset)?.as_deref() == Some("char") => matlab::text(number, &self.bytes(dataset)?),
            Some(number) => matlab::first_number(number, &self.bytes(dataset)?),
            None if matches!(dataset.dtype(), Datatype::Reference { .. })
                && dataset.shape().iter().all(|&axis| axis == 1) =>
            {
                self.referred(dataset, depth)?.pop().unwrap_or_default()
            }
            None => Value::Nothing,
        })
    }

    /// The numbers of `dataset`, which lies at `path`.
    fn matrix(&self, dataset: &Dataset, (dtype, is_big_endian): (DType, bool), path: String) -> Result<Value> {
        let ((parsed, file), len) = (self.file, dataset.raw_byte_len().map_err(unreadable)? as u64);
        limits::check_unpacking(file.size(), len)?;
        let address = |message: &HdfMessage| match message {
            HdfMessage::DataLayout(own) if let DataLayout::Contiguous { address, .. } = own.layout => Some(address),
            _ => None,
        };
        let unpack = move |file: &Region| {
            limits::check_room(2 * len)?;
            hdf5::open(file.clone()).and_then(|file| file.dataset(&path)?.read_raw_bytes()).map_err(unreadable)
        };
        let place = match parsed
            .get_or_parse_header(dataset.address())
            .map_err(unreadable)?
            .messages
            .iter()
            .find_map(address)
        {
            Some(address) => {
                let start = parsed.superblock().base_address.saturating_add(address);
                file.check(start, len).map(|()| Place::At(start))?
            }
            None => Place::Packed(Box::new(unpack)),
        };
        let shape = dataset.shape().iter().rev().copied().collect();
        Ok(Value::Matrix(Matrix { dtype, is_big_endian, shape, place }.into()))
    }

    /// One structure, or an array of them if its fields are references without a class.
    fn records(&mut self, group: &Group, path: &str, depth: u64) -> Result<Vec<Record>> {
        let ((groups, datasets), mut records) = (group.members().map_err(unreadable)?, vec![Record::default()]);
        // The deepest that is needed is `EEG.event`, and links may go round in a circle.
        for inner in groups.iter().filter(|inner| depth < 2 && matlab::is_wanted(inner.name())) {
            let own = self.records(inner, &format!("{path}{}/", inner.name()), depth + 1)?;
            records[0].0.push((inner.name().to_owned(), Value::Records(own)));
        }
        for dataset in datasets.iter().filter(|dataset| matlab::is_wanted(dataset.name())) {
            let (name, class) = (dataset.name(), class(dataset)?);
            let values = match number(dataset) {
                None if matches!(dataset.dtype(), Datatype::Reference { .. }) && class.is_none() => {
                    self.referred(dataset, depth)?
                }
                Some(number) if name == SAMPLES && class.as_deref() != Some("char") && dataset.ndim() > 1 => {
                    vec![self.matrix(dataset, number, format!("{path}{name}"))?]
                }
                _ => vec![self.value(dataset, depth)?],
            };
            records.resize_with(records.len().max(values.len()), Record::default);
            records.iter_mut().zip(values).for_each(|(record, value)| record.0.push((name.to_owned(), value)));
        }
        Ok(records)
    }
}

/// The variables of `file`.
pub fn read(file: &Region) -> Result<Record> {
    let parsed = hdf5::open(file.clone()).map_err(unreadable)?;
    let (root, mut targets) = (parsed.root_group().map_err(unreadable)?, HashMap::new());
    if let Some(group) = root.groups().map_err(unreadable)?.iter().find(|group| group.name() == "#refs#") {
        targets.extend(group.datasets().map_err(unreadable)?.into_iter().map(|dataset| (dataset.address(), dataset)));
    }
    Ok(Reader { file: (&parsed, file), targets, budget: Budget::default() }.records(&root, "/", 0)?.swap_remove(0))
}
