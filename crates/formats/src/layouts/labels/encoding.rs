//! From the cells of the label's column to numbers, and to the names of their classes.

use std::collections::{BTreeSet, HashMap, HashSet};

use forebay_core::{DType, Error, Result};

use super::Labelled;
use super::cells::Cells;
use super::table::{Written, is_number};
use crate::layouts::{Classes, Request, splits};
use crate::parts::column::Column;
use crate::wire::text::{composed, fold, quoted};

/// The label's cells in the dataset's other splits. The first are those in the rows of the same table.
pub type OtherSplits<'a> = &'a dyn Fn() -> Vec<BTreeSet<String>>;

const OR_LIST: &str = "Correct it, or if it is a class of its own, pass all the names as classes=.";
/// Whole numbers below this are the places of their classes in a multi-hot vector.
const MOST_PLACES: usize = 1 << 16;

/// The classes in a cell, which may be a list as Python or JSON writes it.
fn classes_in<'c>(cell: &'c str, separator: &'c str) -> impl Iterator<Item = &'c str> + Clone {
    let list = cell.strip_prefix('[').and_then(|cell| cell.strip_suffix(']'));
    let marks: &[char] = if list.is_some() { &[' ', '\'', '"'] } else { &[' '] };
    let separator = if list.is_some_and(|list| list.contains(',')) { "," } else { separator };
    list.unwrap_or(cell).split(separator).map(move |name| name.trim_matches(marks)).filter(|name| !name.is_empty())
}

/// The field `label`, as a `float32` vector of `columns`.
pub fn vector(columns: &[Cells]) -> Result<Labelled> {
    let numbers =
        |&cells: &Cells| {
            let whole =
                || Some(cells.whole_numbers()?.into_iter().map(|number| number.map(|number| number as f64)).collect());
            let odd = || cells.texts().position(|text| text.is_some_and(|text| !is_number(text)));
            let empty = || odd().is_none().then(|| vec![None; cells.rows.len()]);
            cells.floats().or_else(whole).or_else(empty).ok_or_else(|| {
                cells.bad_cell(odd().unwrap_or(0), "is no number. Name only columns of numbers in label=.")
            })
        };
    let all = columns.iter().map(numbers).collect::<Result<Vec<Vec<_>>>>()?;
    let row = |row: usize| {
        Some(all.iter().flat_map(|own| (own[row].unwrap_or(f64::NAN) as f32).to_ne_bytes()).collect::<Vec<_>>())
    };
    let column = Column::numbers("label", DType::F32, &[all.len()], &(0..all[0].len()).map(row).collect::<Vec<_>>());
    Ok(Labelled {
        columns: vec![column],
        classes: Some(columns.iter().map(|cells| cells.table.name(cells.column)).collect()),
    })
}

/// The field `label`, of one column.
pub fn label(cells: Cells, request: &Request, others: OtherSplits) -> Result<Labelled> {
    let plain = |column, classes| Ok(Labelled { columns: vec![column], classes });
    let fixed = if let Classes::Fixed(classes) = &request.classes { Some(classes) } else { None };
    if let Some(separator) = request.separator.as_deref().filter(|separator| !separator.is_empty()) {
        let own = || {
            cells
                .texts()
                .enumerate()
                .flat_map(|(row, text)| classes_in(text.unwrap_or(""), separator).map(move |name| (row, name)))
        };
        let split = |cells: BTreeSet<String>| {
            cells.iter().flat_map(|cell| classes_in(cell, separator)).map(str::to_owned).collect()
        };
        let others = || others().into_iter().map(split).collect();
        let (names, numbers) =
            match (fixed, own().map(|(_, name)| name.parse::<usize>().ok()).collect::<Option<Vec<_>>>()) {
                (Some(fixed), Some(places))
                    if !own().all(|(_, name)| fixed.iter().any(|class| class == name))
                        && places.iter().all(|&place| place < fixed.len()) =>
                {
                    (fixed.clone(), places)
                }
                (None, Some(places)) if places.iter().all(|&place| place < MOST_PLACES) => {
                    let more =
                        united(own().map(|(_, name)| name), &others).into_iter().filter_map(|name| name.parse().ok());
                    let count = more.filter(|&place: &usize| place < MOST_PLACES).max().map_or(0, |last| last + 1);
                    ((0..count).map(|place| place.to_string()).collect(), places)
                }
                _ => numbered(cells, own(), fixed, &others)?,
            };
        let mut sets = vec![Vec::new(); cells.rows.len()];
        own().zip(numbers).for_each(|((row, _), number)| sets[row].push(number as u32));
        return plain(Column::multi_hot("label", names.len(), &sets), Some(names));
    }
    if cells.has(Written::Nested) {
        return plain(cells.field("label"), None);
    }
    let own = || cells.texts().enumerate().filter_map(|(row, text)| Some((row, text?)));
    let listed: Option<HashSet<&str>> = fixed.map(|fixed| fixed.iter().map(String::as_str).collect());
    if let Some(integers) =
        cells.whole_numbers().filter(|_| !listed.is_some_and(|listed| own().all(|(_, text)| listed.contains(text))))
    {
        let is_outside =
            |label: &Option<i64>| label.zip(fixed).is_some_and(|(label, fixed)| label >= fixed.len() as i64);
        return match integers.iter().position(is_outside) {
            Some(row) => Err(cells.bad_cell(row, "is past the end of classes=. Add the missing names.")),
            None => plain(Column::integers("label", integers), fixed.cloned()),
        };
    }
    if let Some(floats) =
        cells.floats().filter(|floats| fixed.is_none() && floats.iter().flatten().all(|own| own.is_finite()))
    {
        return plain(Column::floats("label", &floats), None);
    }
    if fixed.is_none() && request.separator.is_none() {
        refuse_several(cells)?;
    }
    let (names, numbers) = numbered(cells, own(), fixed, others)?;
    let mut labels = vec![None; cells.rows.len()];
    own().zip(numbers).for_each(|((row, _), number)| labels[row] = Some(number as i64));
    plain(Column::integers("label", labels), Some(names))
}

/// `own` classes and those of the other splits.
fn united<'a>(own: impl Iterator<Item = &'a str>, others: OtherSplits) -> BTreeSet<String> {
    let whole = |name: &str| composed(name.into()).into_owned();
    let mut others = others().into_iter().map(|names| names.iter().map(|name| whole(name)).collect::<BTreeSet<_>>());
    let mut names: BTreeSet<_> = own.map(whole).chain(others.next().into_iter().flatten()).collect();
    splits::unite(&mut names, others.collect());
    names
}

/// The names of the classes, and the number of each of `own`, which are names with their rows.
fn numbered<'a>(
    cells: Cells,
    own: impl Iterator<Item = (usize, &'a str)> + Clone,
    fixed: Option<&Vec<String>>,
    others: OtherSplits,
) -> Result<(Vec<String>, Vec<usize>)> {
    let mut seen = HashSet::new();
    let distinct: Vec<_> = own.clone().filter(|(_, name)| seen.insert(*name)).collect();
    let names = match fixed {
        Some(fixed) => fixed.clone(),
        None => {
            // A slip of the hand must not become a class and renumber the others.
            let is_word = |(_, name): &(usize, &str)| !name.parse().is_ok_and(f64::is_finite);
            if !distinct.iter().all(is_word)
                && let Some((row, _)) = own.clone().find(is_word)
                && own.clone().filter(is_word).count() * 3 < own.clone().count()
            {
                return Err(cells.bad_cell(row, &format!("is no number, unlike most labels. {OR_LIST}")));
            }
            let mut spellings = HashMap::new();
            for &(row, name) in &distinct {
                let first = *spellings.entry(fold(name.trim().trim_end_matches('.'))).or_insert(name);
                // Single letters differ by case on purpose, as in datasets of handwriting.
                if composed(first.into()) != composed(name.into()) && composed(name.into()).chars().count() > 1 {
                    return Err(cells.bad_cell(row, &format!("is also written {first:?}. {OR_LIST}")));
                }
            }
            united(distinct.iter().map(|(_, name)| *name), others).into_iter().collect()
        }
    };
    let places: HashMap<_, _> = names.iter().map(|name| composed(name.into())).zip(0..).collect();
    let place = |&(row, name): &(usize, &'a str)| {
        places
            .get(&composed(name.into()))
            .map(|&place| (name, place))
            .ok_or_else(|| cells.bad_cell(row, "is not in classes=. Add it."))
    };
    let numbers = distinct.iter().map(place).collect::<Result<HashMap<_, usize>>>()?;
    let numbers = own.map(|(_, name)| numbers[name]).collect();
    Ok((names, numbers))
}

/// Fails where cells look like combinations of classes.
fn refuse_several(cells: Cells) -> Result<()> {
    let distinct: BTreeSet<_> = cells.texts().flatten().collect::<HashSet<_>>().into_iter().collect();
    for separator in ["|", ";", ",", " "] {
        let lists: Vec<Vec<_>> = distinct.iter().map(|cell| classes_in(cell, separator).collect()).collect();
        let alone: HashSet<_> = lists.iter().filter(|list| list.len() == 1).flatten().collect();
        let all: HashSet<_> = lists.iter().flatten().collect();
        let varies = lists.iter().any(|list| list.len() != lists[0].len());
        let are_few = varies && (all.len() < lists.len() || "|;".contains(separator));
        let is_combination =
            |list: &Vec<&str>| list.len() > 1 && (are_few || list.iter().all(|name| alone.contains(name)));
        if let Some((cell, _)) = distinct.iter().zip(&lists).find(|(_, list)| is_combination(list)) {
            return Err(Error::format(format!(
                "a label such as {cell:?} may be several classes. Choose one:\n  \
                 fb.open(source, label_separator={})  # several, as a multi-hot vector\n  \
                 fb.open(source, label_separator=\"\")  # each cell is one class",
                quoted(separator)
            )));
        }
    }
    Ok(())
}
