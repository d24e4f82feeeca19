//! Python lists with an item for each row, such as labels with gaps or `(tensor, label)` pairs, as columns.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use forebay_core::storage::{Ahead, Region, StoredFile};
use forebay_core::{Context, DType, Field, Output, Result, Value};

use super::{BARE, Element, Place, Tensor};
use crate::parts::options::ReadOptions;
use crate::parts::table::{Series, Stored};

/// The length of each list that is not one array, by what the names of its items begin with.
pub type Lists = HashMap<String, usize>;

/// A value for each item of a list.
type Cells = Vec<Option<Tensor>>;

/// A run of tensors whose names begin with `prefix` and the number of an item.
struct List<'a> {
    prefix: &'a str,
    len: usize,
    tensors: &'a [Tensor],
}

/// Puts a column for each part of an item in the place of every list that has an item for each row.
pub fn transpose(tensors: &[Tensor], lists: &Lists, options: &ReadOptions) -> Result<Vec<Tensor>> {
    let mut runs = Vec::new();
    cut(tensors, lists, 0, &mut runs);
    let plain = runs.iter().filter_map(|run| if let Run::Plain(tensor) = run { Some(tensor) } else { None });
    let lengths: HashSet<_> =
        plain.filter(|own| options.keeps(&own.name)).filter_map(|own| own.shape.first()).collect();
    let mut out = Vec::new();
    for run in &runs {
        match run {
            Run::Plain(tensor) => out.push((*tensor).clone()),
            Run::Alike(list, columns) => {
                let is_asked_for = options.fields.is_some() && columns.iter().any(|own| options.keeps(&own.name));
                let is_lone = |own: &Tensor| own.shape.is_empty() && own.element != Element::Nothing;
                // Arrays that are all as long as the rows are fields as they stand.
                let are_fields = list.tensors.iter().all(|own| own.shape.first().is_some_and(|n| lengths.contains(n)));
                let has_rows = match lengths.is_empty() {
                    true => list.len > 1 && list.tensors.iter().any(is_lone),
                    false => lengths.contains(&list.len) && !are_fields,
                };
                out.extend_from_slice(if has_rows || is_asked_for { columns } else { list.tensors });
            }
            Run::Mixed(list) if lengths.contains(&list.len) => {
                let why = "is a list as long as the rows, of items that are not alike. Leave it out with fields=.";
                out.push(Tensor::refused(list.name(""), why)?);
            }
            Run::Mixed(list) => out.extend_from_slice(list.tensors),
        }
    }
    Ok(out)
}

enum Run<'a> {
    Plain(&'a Tensor),
    /// With the columns that it would give.
    Alike(List<'a>, Vec<Tensor>),
    /// Of lone values that make no columns.
    Mixed(List<'a>),
}

/// Cuts `tensors` at the outermost lists whose prefixes have at least `from` bytes. A tuple of arrays is looked into.
fn cut<'a>(mut tensors: &'a [Tensor], lists: &'a Lists, from: usize, runs: &mut Vec<Run<'a>>) {
    while let Some(first) = tensors.first() {
        let ends = std::iter::once(0).chain(first.name.match_indices('/').map(|(at, _)| at + 1));
        let found = ends.filter(|&end| end >= from).find_map(|end| lists.get_key_value(&first.name[..end]));
        let count =
            found.map_or(1, |(prefix, _)| tensors.iter().take_while(|own| own.name.starts_with(prefix)).count());
        let own;
        (own, tensors) = tensors.split_at(count);
        let Some(list) = found.map(|(prefix, &len)| List { prefix, len, tensors: own }) else {
            runs.push(Run::Plain(first));
            continue;
        };
        match list.columns() {
            Some(columns) => runs.push(Run::Alike(list, columns)),
            None if own.iter().all(|tensor| tensor.shape.is_empty()) => runs.push(Run::Mixed(list)),
            None => cut(own, lists, list.prefix.len() + 1, runs),
        }
    }
}

impl List<'_> {
    fn name(&self, part: &str) -> String {
        let name = format!("{}{part}", self.prefix);
        Some(name.trim_end_matches('/')).filter(|name| !name.is_empty()).unwrap_or(BARE).to_owned()
    }

    /// A column for each part, if every item that is not `None` has the same parts, of the same sorts.
    fn columns(&self) -> Option<Vec<Tensor>> {
        let place = |tensor: &'_ Tensor| -> Option<(usize, usize)> {
            let rest = &tensor.name[self.prefix.len()..];
            let (item, part) = rest.split_once('/').unwrap_or((rest, ""));
            Some((item.parse().ok().filter(|&item| item < self.len)?, tensor.name.len() - part.len()))
        };
        let mut parts = hashlink::LinkedHashMap::<&str, Vec<(usize, &Tensor)>>::new();
        for tensor in self.tensors {
            let (item, start) = place(tensor)?;
            let part = &tensor.name[start..];
            if !part.is_empty() || tensor.element != Element::Nothing {
                match parts.get_mut(part) {
                    Some(cells) => cells.push((item, tensor)),
                    None => drop(parts.insert(part, vec![(item, tensor)])),
                }
            }
        }
        if parts.is_empty() {
            parts.insert("", Vec::new());
        }
        let first = parts.front()?.1;
        let column = |(part, own): (&&str, &Vec<(usize, &Tensor)>)| {
            own.iter().map(|cell| cell.0).eq(first.iter().map(|cell| cell.0)).then_some(())?;
            // Few items of many parts among many gaps would take memory out of all proportion.
            (self.len <= 64 * own.len().max(1024)).then_some(()).or(part.is_empty().then_some(()))?;
            let mut cells = vec![None; self.len];
            own.iter()
                .filter(|cell| cell.1.element != Element::Nothing)
                .for_each(|cell| cells[cell.0] = Some(cell.1.clone()));
            column(self.name(part), cells)
        };
        parts.iter().map(column).collect()
    }
}

/// One tensor that stands for `cells`, if they are of one sort.
fn column(name: String, mut cells: Cells) -> Option<Tensor> {
    let present = || cells.iter().flatten();
    if present().any(|cell| matches!(cell.element, Element::Refused(_) | Element::Void(_))) {
        return None;
    }
    // An empty Python list has no type, and Python's whole numbers stand among fractions.
    let rank = |cell: &&Tensor| (!cell.shape.contains(&0), cell.element != Element::Number(DType::I64));
    let Some(lead) = present().max_by_key(rank).cloned() else {
        return Tensor::dense(name, Element::Nothing, &[cells.len()], 0).ok();
    };
    let mut field = lead.field(0);
    for cell in cells.iter_mut().flatten() {
        if let (Element::Number(DType::I64), Place::Memory(bytes)) = (&cell.element, &cell.place)
            && (cell.shape.contains(&0) || lead.element == Element::Number(DType::F64))
            && cell.is_plain(0)
        {
            let numbers = bytes.resident()?.as_chunks().0.iter().map(|&number| i64::from_ne_bytes(number));
            let floats = numbers.map(|n| (n.unsigned_abs() <= 1 << 53).then(|| (n as f64).to_ne_bytes()));
            let place = Place::Memory(Region::passing(floats.collect::<Option<Vec<_>>>()?.concat()));
            *cell = Tensor { place, ..Tensor::dense("", lead.element.clone(), &cell.shape, 0).ok()? };
        }
        field.widen(&cell.field(0)).then_some(())?;
        cell.name = String::new();
    }
    field.name.clone_from(&name);
    let shape = [cells.len()].into_iter().chain(lead.shape.iter().copied()).collect::<Vec<_>>();
    let place = Place::Listed(Arc::new(Listed { field, cells }));
    Some(Tensor { place, ..Tensor::dense(name, lead.element, &shape, 0).ok()? })
}

/// The rows of a column, each of which lies by itself.
pub struct Listed {
    field: Field,
    cells: Cells,
}

struct Rows(Arc<Listed>, Arc<StoredFile>);

impl Listed {
    /// It, as a column of `file`.
    pub fn into_column(self: Arc<Self>, file: Arc<StoredFile>, row_bytes: u64) -> Stored {
        let (field, rows) = (self.field.clone(), Some(self.cells.len() as u64));
        Stored { field, rows, row_bytes, compressed: Default::default(), series: Box::new(Rows(self, file)) }
    }
}

impl Series for Rows {
    fn deliver(&self, row: u64, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        match &self.0.cells[row as usize] {
            Some(cell) => self.1.with(cx, |file, cx| cell.deliver_whole(file, field, out, cx)),
            None => out.put(field, Value::Missing, cx),
        }
    }

    fn byte_ranges<'a>(&'a self, _row: u64, _ahead: &mut Ahead<'a>) {}
}
