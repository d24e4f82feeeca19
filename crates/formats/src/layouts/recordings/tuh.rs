//! The Temple University Hospital corpora: what their paths and EDF headers say of each recording.

use std::path::Path;

use forebay_core::Kind;

use crate::parts::column::Column;
use crate::parts::recording::Identity;

/// The parts of `aaaaaabc_s001_t000.edf`.
struct Name<'a> {
    subject: &'a str,
    session: i64,
    segment: i64,
}

fn numbered(word: &str, letter: char) -> Option<i64> {
    word.strip_prefix(letter).filter(|digits| digits.len() == 3)?.parse::<u16>().ok().map(i64::from)
}

fn name(path: &Path) -> Option<Name<'_>> {
    let [subject, session, segment] = path.file_stem()?.to_str()?.split('_').collect::<Vec<_>>()[..] else {
        return None;
    };
    let name = Name { subject, session: numbered(session, 's')?, segment: numbered(segment, 't')? };
    (subject.len() == 8 && path.extension()?.eq_ignore_ascii_case("edf")).then_some(name)
}

pub fn is_name(path: &Path) -> bool {
    name(path).is_some()
}

/// The names of the folders above a file, the nearest first.
fn folders(path: &Path) -> Vec<&str> {
    path.iter().rev().skip(1).map(|name| name.to_str().unwrap_or("")).collect()
}

/// That of a session's folder, such as `s001_2003_01_31`, and else the header's. Zeros if neither has one.
fn date(path: &Path, identity: Option<&Identity>) -> [i64; 3] {
    let in_header = identity.and_then(|identity| identity.date).unwrap_or_default();
    let of_folder = |folder: &&str| {
        let (session, date) = folder.split_once('_')?;
        match numbered(session, 's').and(date.split('_').map(|part| part.parse().ok()).collect::<Option<Vec<_>>>())?[..]
        {
            [year, month, day] => Some([year, month, day]),
            [year] => Some(if year == in_header[0] { in_header } else { [year, 1, 1] }),
            _ => None,
        }
    };
    folders(path).iter().take(2).find_map(of_folder).unwrap_or(in_header)
}

/// What braindecode sorts by.
pub fn order(path: &Path, identity: Option<&Identity>) -> impl Ord + use<> {
    (date(path, identity), name(path).map(|name| (name.subject.to_owned(), name.session, name.segment)))
}

/// Whether it is pathological, and whether it is for training. Only `train/abnormal` and its like count, within the
/// depth of the corpus, so that the name of a folder around the corpus says nothing.
fn verdict(path: &Path) -> Option<(bool, bool)> {
    folders(path).windows(2).take(5).find_map(|pair| match *pair {
        [kind @ ("normal" | "abnormal"), split @ ("train" | "eval")] => Some((kind == "abnormal", split == "train")),
        _ => None,
    })
}

/// The years after `Age:`, or -1.
fn age(patient: &str) -> i64 {
    let [_, after] = patient.split("Age:").collect::<Vec<_>>()[..] else { return -1 };
    after.split(|c: char| !c.is_ascii_digit()).next().and_then(|digits| digits.parse().ok()).unwrap_or(-1)
}

fn gender(patient: &str) -> &str {
    match patient.split_whitespace().skip(1).filter(|word| matches!(*word, "M" | "F")).collect::<Vec<_>>()[..] {
        [only] => only,
        _ => "X",
    }
}

/// The fields of recordings that are all [named so](is_name), and the subject of each.
pub fn describe<'a>(files: impl Iterator<Item = (&'a Path, Option<&'a Identity>)>) -> (Vec<Column>, Vec<String>) {
    let files: Vec<_> = files.collect();
    let names: Vec<_> = files.iter().filter_map(|(path, _)| name(path)).collect();
    let dates: Vec<_> = files.iter().map(|&(path, identity)| date(path, identity)).collect();
    let verdicts: Vec<_> = files.iter().map(|(path, _)| verdict(path)).collect();
    let patients = || files.iter().map(|(_, identity)| identity.map_or("", |identity| &identity.patient));
    let mut columns = Vec::new();
    if verdicts.iter().any(Option::is_some) {
        columns.push(Column::flags("pathological", verdicts.iter().map(|own| own.map(|(is_abnormal, _)| is_abnormal))));
        columns.push(Column::flags("train", verdicts.iter().map(|own| own.map(|(_, is_train)| is_train))));
    }
    columns.push(Column::integers("age", patients().map(|patient| Some(age(patient)))));
    columns.push(Column::strings(
        "gender",
        Kind::Text,
        &patients().map(|patient| Some(gender(patient))).collect::<Vec<_>>(),
    ));
    // The older releases number their subjects.
    columns.push(match names.iter().map(|name| name.subject.parse().ok().map(Some)).collect::<Option<Vec<_>>>() {
        Some(numbers) => Column::integers("subject", numbers),
        None => {
            Column::strings("subject", Kind::Text, &names.iter().map(|name| Some(name.subject)).collect::<Vec<_>>())
        }
    });
    columns.push(Column::integers("session", names.iter().map(|name| Some(name.session))));
    columns.push(Column::integers("segment", names.iter().map(|name| Some(name.segment))));
    for (part, name) in ["year", "month", "day"].into_iter().enumerate() {
        columns.push(Column::integers(name, dates.iter().map(|date| Some(date[part]))));
    }
    (columns, names.iter().map(|name| name.subject.to_owned()).collect())
}
