//! Seizures as annotations: from the `.csv_bi` files of TUSZ, and from the summaries of CHB-MIT.

use std::collections::HashMap;
use std::path::Path;

use forebay_core::signal::Annotation;
use forebay_core::storage::{Mode, Region, StoredFile};
use forebay_core::{Error, Kind, Result};

use super::entries::Entry;
use super::neighbours::{Neighbours, folder_of, stem};
use crate::layouts::labels;
use crate::parts::column::Column;
use crate::parts::recording::Sidecar;
use crate::wire::text;

const SEIZURE: &str = "seiz";

fn lasting(onset: f64, end: f64, description: &str, line: usize) -> Result<Annotation> {
    if onset > end {
        return Err(Error::format(format!("what ends on line {line} ends before it starts. Correct its times.")));
    }
    Ok(Annotation { onset, duration: end - onset, description: description.to_owned() })
}

/// Rows of a start, a stop and a label, under some lines of comments.
fn parse_terms(file: &Region) -> Result<Vec<Annotation>> {
    let text = text::decode(&file.head(u64::MAX)?)?;
    let lines: Vec<_> =
        text.lines().map(|line| if line.trim_start_matches([' ', '"']).starts_with('#') { "" } else { line }).collect();
    let table =
        labels::headed(lines.join("\n").as_bytes(), |name| labels::letters(name) == "starttime")?.unwrap_or_default();
    let [Some(start), Some(stop), Some(label)] = ["start_time", "stop_time", "label"].map(|name| table.position(name))
    else {
        return Err(Error::format(
            "it lacks one of the columns start_time, stop_time and label. Restore it from the corpus.",
        ));
    };
    let mut annotations = Vec::new();
    for &row in &table.rows {
        let times = table.quantity(row, Some(start))?.zip(table.quantity(row, Some(stop))?);
        let (start, stop) = times.filter(|_| !table.text(row, label).is_empty()).ok_or_else(|| {
            Error::format(format!("line {} lacks a time or a label. Write it there, or delete the line.", row.line))
        })?;
        annotations.push(lasting(start, stop, &table.text(row, label).to_lowercase(), row.line)?);
    }
    Ok(annotations)
}

/// The seizures of each file that a summary names, by its name in lower case.
fn parse_summary(bytes: &[u8]) -> Result<HashMap<String, Vec<Annotation>>> {
    let (mut files, mut start) = (Vec::<(String, Option<f64>, Vec<Annotation>)>::new(), None);
    for (text, line) in text::decode(bytes)?.to_lowercase().lines().zip(1..) {
        let Some((key, value)) = text.split_once(':').map(|(key, value)| (labels::letters(key), value.trim())) else {
            continue;
        };
        let number = || {
            let digits = value.trim_end_matches(|c: char| c.is_alphabetic() || c == ' ');
            let wrong =
                || Error::format(format!("{value:?} on line {line} is no number. Write it as in \"2996 seconds\"."));
            digits.parse().ok().filter(|own: &f64| own.is_finite()).ok_or_else(wrong)
        };
        match (key.replace(|c: char| c.is_ascii_digit(), "").as_str(), files.last_mut()) {
            ("filename", _) => files.push((value.to_owned(), None, Vec::new())),
            ("numberofseizuresinfile", Some((_, stated, _))) => *stated = Some(number()?),
            ("seizurestarttime", _) => start = Some(number()?),
            ("seizureendtime", Some((.., own))) if let Some(start) = start.take() => {
                own.push(lasting(start, number()?, SEIZURE, line)?)
            }
            _ => {}
        }
    }
    if files.is_empty() {
        return Err(Error::format("it has no line such as \"File Name: chb01_01.edf\". Restore it from the corpus."));
    }
    let mut found = HashMap::<_, Vec<_>>::new();
    for (name, stated, own) in files {
        if let Some(stated) = stated.filter(|&stated| stated != own.len() as f64) {
            let count = own.len();
            return Err(Error::format(format!(
                "it says that {name} has {stated} seizures, and times {count}. Give each a start and an end."
            )));
        }
        found.entry(name).or_default().extend(own);
    }
    Ok(found)
}

/// Adds the seizures that files beside the recordings tell of.
pub fn attach(entries: &mut [Entry], neighbours: &Neighbours) -> Result<()> {
    let mut summaries = HashMap::new();
    for entry in entries {
        let (path, Some(stored)) = (entry.path.clone(), entry.recording()) else { continue };
        let (terms, folder) = (path.with_extension("csv_bi"), folder_of(&path).to_owned());
        if neighbours.has(&terms) {
            let file = StoredFile::open(&terms, Mode::Lazy)?;
            stored.sidecars.push(Sidecar { file, parse: Box::new(parse_terms), replaces: false });
        }
        if !summaries.contains_key(&folder) {
            let read = |name: &str| {
                let summary = path.with_file_name(name);
                Ok((parse_summary(&summary.read()?).map_err(|error| error.in_file(&summary))?, summary))
            };
            let names = neighbours.ending(&folder, "summary.txt").filter(|name| case(Path::new(name)).is_some());
            summaries.insert(folder.clone(), names.map(read).collect::<Result<Vec<_>>>()?);
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        for (seizures, summary) in &summaries[&folder] {
            let (own, file) =
                (seizures.get(&name).cloned().unwrap_or_default(), StoredFile::open(summary, Mode::Lazy)?);
            stored.sidecars.push(Sidecar { file, parse: Box::new(move |_| Ok(own.clone())), replaces: false });
        }
    }
    Ok(())
}

/// The `chb01` that the names of CHB-MIT's files begin with.
pub fn case(path: &Path) -> Option<String> {
    let case = stem(path).get(..5)?.to_lowercase();
    case.strip_prefix("chb")?.bytes().all(|byte| byte.is_ascii_digit()).then_some(case)
}

/// The fields of recordings that all have a [`case`], and the case of each.
pub fn describe(paths: &[&Path]) -> (Vec<Column>, Vec<String>) {
    let cases: Vec<_> = paths.iter().map(|path| case(path)).collect();
    // The corpus says that these two are one patient, a year and a half apart.
    let subjects: Vec<_> =
        cases.iter().map(|case| case.as_deref().map(|case| case.replace("chb21", "chb01"))).collect();
    let columns = vec![Column::strings("subject", Kind::Text, &subjects), Column::strings("case", Kind::Text, &cases)];
    (columns, cases.into_iter().flatten().collect())
}
