//! YOLO: a text file for each image, with a line for each object. Coordinates are shares of the width and the height.

mod description;
mod find;

pub use description::Description;
use description::MOST_CLASSES;
pub use find::{declared, in_listing};
use forebay_core::objects::{Object, Outline};
use forebay_core::{Context, Fingerprint, Result, Value};

use super::{Annotations, Files, Record, around, object_fields, renumbered};
use crate::layouts::{Classes, Request};
use crate::parts::members::Role;
use crate::parts::opened::Opened;

/// Whether there are polygons is seen from this many files.
const LOOKS: usize = 1024;

struct Yolo {
    files: Files,
    /// The label of each class, unless `classes=` lacks it.
    labels: Vec<Option<i64>>,
    points: Option<(usize, usize)>,
}

/// The class and the coordinates on a line.
fn numbers(line: &str) -> Option<(usize, Vec<f64>)> {
    let words = line
        .split(|c: char| c.is_whitespace() || c == ';')
        .map(|word| word.trim_matches(','))
        .filter(|word| !word.is_empty());
    // Between words a comma is a decimal mark, and else it separates.
    let words: Vec<_> =
        if words.clone().count() > 1 { words.collect() } else { line.split(',').map(str::trim).collect() };
    let number = |word: &&str| {
        word.parse::<f64>().or_else(|_| word.replace(',', ".").parse()).ok().filter(|own| own.is_finite())
    };
    let class =
        number(words.first()?).filter(|class| class.fract() == 0.0 && (0.0..MOST_CLASSES as f64).contains(class))?;
    Some((class as usize, words[1..].iter().map(number).collect::<Option<_>>()?))
}

/// The lines that are not empty or remarks, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (&str, usize)> {
    text.lines()
        .map(|line| line.split('#').next().unwrap_or_default().trim())
        .zip(1..)
        .filter(|(line, _)| !line.is_empty())
}

pub(super) fn open(description: Description, files: Files, roles: &[Role], request: &Request) -> Result<Opened> {
    let Description { file, names, points, .. } = description;
    let names = names.or(if let Classes::Fixed(given) = &request.classes { Some(given.clone()) } else { None });
    let look = |text: &str| {
        let objects = lines(text).filter_map(|(line, _)| numbers(line));
        objects.fold((0, 0), |(classes, most), (class, own)| (classes.max(class + 1), most.max(own.len())))
    };
    let seen = files.scan(if names.is_some() { files.count().div_ceil(LOOKS) } else { 1 }, look)?;
    let (count, most) = seen.into_iter().fold((0, 0), |all, own| (all.0.max(own.0), all.1.max(own.1)));
    let (classes, labels) =
        renumbered(&names.unwrap_or_else(|| (0..count).map(|class| class.to_string()).collect()), request);
    let fields = object_fields(points.is_none() && most >= 6, points.map_or(0, |points| points.0));
    let (warnings, bare, members) = (files.warnings(), files.bare(), files.all.clone());
    let mut opened = super::open((members, roles), (Yolo { files, labels, points }, fields), true, request)?;
    let names = file.map_or("the classes have no names".to_owned(), |file| format!("the classes are from {file}"));
    opened.account.labels.push(format!("YOLO's label files; {bare} images have none, and so no objects; {names}"));
    Ok(Opened { classes: Some(classes), warnings, ..opened })
}

impl Yolo {
    /// The label and the object on a line, or what is wrong with it.
    fn object(&self, line: &str) -> std::result::Result<(i64, Object), String> {
        let (class, numbers) = numbers(line).ok_or("is not the number of a class and coordinates")?;
        let label = match self.labels.get(class) {
            Some(label) => label.ok_or(format!("names the class {class}, which classes= lacks"))?,
            None => return Err(format!("names the class {class}, and there are only {}", self.labels.len())),
        };
        let (mut object, (points, width)) = (Object::default(), self.points.unwrap_or((0, 2)));
        match numbers[..] {
            [x, y, wide, tall, ref rest @ ..] if rest.len() == points * width => {
                object.corners = [x - wide / 2.0, y - tall / 2.0, x + wide / 2.0, y + tall / 2.0];
                // Without a visibility, a point that is not marked is at 0, 0 or below.
                let point = |own: &[f64]| {
                    [
                        own[0],
                        own[1],
                        own.get(2).copied().unwrap_or(f64::from(own[0].min(own[1]) >= 0.0 && own[0] + own[1] > 0.0)),
                    ]
                };
                object.keypoints = rest.chunks_exact(width).map(point).collect();
            }
            _ if points == 0 && numbers.len() >= 6 && numbers.len().is_multiple_of(2) => {
                object.corners = around(numbers.as_chunks().0.iter().map(|&[x, y]| (x, y))).unwrap_or_default();
                object.outline = Outline::Polygons(vec![numbers]);
            }
            _ => {
                return Err(format!(
                    "has {} coordinates, which are no box, no polygon and not what kpt_shape says",
                    numbers.len()
                ));
            }
        }
        Ok((label, object))
    }
}

impl Annotations for Yolo {
    fn read(&self, index: u64, _: bool, cx: &mut Context) -> Result<Record> {
        let ((text, mut objects), mut labels) = (self.files.read(index as usize, cx)?, Vec::new());
        objects.are_shares = true;
        for (line, number) in lines(text.as_deref().unwrap_or_default()) {
            match self.object(line) {
                Ok((label, object)) => {
                    labels.push(label);
                    objects.all.push(Object { entry: format!("line {number}"), ..object });
                }
                Err(fault) => objects.faults.push(format!("line {number} {fault}")),
            }
        }
        let mut record = Record { objects, values: vec![("masks", Value::Text(String::new()))] };
        record.integers("labels", &labels).map(|()| record)
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.content((&self.labels, self.points));
        Ok(())
    }
}
