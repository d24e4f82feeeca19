//! Images, and the objects that annotation files find in them.

pub mod coco;
pub mod voc;
pub mod yolo;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use forebay_core::objects::Objects;
use forebay_core::storage::{Ahead, Wanted};
use forebay_core::{
    Array, Color, Context, DType, Error, ErrorKind, Field, Fingerprint, Kind, Output, Renumbered, Result, Schema,
    Source, Value, parallel,
};
use serde::{Deserialize, Serialize};

use super::{Classes, Request};
use crate::parts::manifest::CellEncoding;
use crate::parts::members::{Members, Role, Samples};
use crate::parts::opened::{EncodedField, Opened};
use crate::wire::names::{split_extension, text_of};
use crate::wire::text::{self, composed, quoted};

/// The role of the file that holds an image's objects.
const ANNOTATION: &str = "annotation";

/// What the annotations say of one image.
#[derive(Default)]
struct Record {
    objects: Objects,
    /// The values of the fields that need no image, by name.
    values: Vec<(&'static str, Value)>,
}

impl Record {
    fn integers(&mut self, name: &'static str, numbers: &[i64]) -> Result<()> {
        Array::of(DType::I64, &[numbers.len()], numbers).map(|array| self.values.push((name, Value::Array(array))))
    }
}

/// One format's annotations.
trait Annotations: Send + Sync {
    /// Those of sample `index`. `masks` is among their values if it is asked for and there is something to draw.
    fn read(&self, index: u64, with_masks: bool, cx: &mut Context) -> Result<Record>;
    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()>;
}

fn integers(name: &str) -> Field {
    Field::per_object(name, Kind::Array, DType::I64, &[])
}

/// `boxes` and `labels`, and `masks` and `keypoints` if there are such.
fn object_fields(has_masks: bool, points: usize) -> Vec<Field> {
    let masks = has_masks.then(|| Field::per_object("masks", Kind::Mask, DType::U8, &[None, None]));
    let keypoints =
        (points > 0).then(|| Field::per_object("keypoints", Kind::Keypoints, DType::F32, &[Some(points), Some(3)]));
    [Field::per_object("boxes", Kind::Boxes, DType::F32, &[Some(4)]), integers("labels")]
        .into_iter()
        .chain(masks)
        .chain(keypoints)
        .collect()
}

/// The least box around points.
fn around(points: impl Iterator<Item = (f64, f64)>) -> Option<[f64; 4]> {
    points.map(|(x, y)| [x, y, x, y]).reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])])
}

/// The classes as the user numbers them or else as `own` does, and the number of each name.
fn numbered(own: Vec<String>, request: &Request) -> (Vec<String>, HashMap<String, i64>) {
    let classes = if let Classes::Fixed(given) = &request.classes { given.clone() } else { own };
    let numbers =
        classes.iter().enumerate().rev().map(|(number, name)| (composed(name.into()).into_owned(), number as i64));
    let numbers = numbers.collect();
    (classes, numbers)
}

/// As [`numbered`], with the label of each of `own`, which may have a name twice.
fn renumbered(own: &[String], request: &Request) -> (Vec<String>, Vec<Option<i64>>) {
    let (classes, numbers) = numbered(own.to_vec(), request);
    let label = |(name, place): (&String, i64)| {
        if classes == own { Some(place) } else { numbers.get(&*composed(name.into())).copied() }
    };
    let labels = own.iter().zip(0..).map(label).collect();
    (classes, labels)
}

/// The error that offers each of `splits`, and whatever else there is to `offer`.
fn choose_split<'a>(problem: &str, splits: impl Iterator<Item = &'a String>, offer: &str) -> Error {
    let calls: String = splits.take(20).map(|split| format!("\n  fb.open(source, root={})", quoted(split))).collect();
    Error::format(format!("{problem}. Choose one:{calls}{offer}"))
}

/// What a file is matched by: its name without the extension.
fn key_of(name: &[u8]) -> String {
    composed(text_of(split_extension(name).0).into()).into_owned()
}

/// Adds `file` under `key`, unless another has that.
fn insert_once<K: Ord>(
    all: &mut BTreeMap<K, usize>,
    key: K,
    file: usize,
    name: impl Fn(usize) -> String,
) -> Result<()> {
    all.insert(key, file).map_or(Ok(()), |other| {
        Err(Error::format(format!(
            "{} and {} differ only in the extension. Remove or rename one.",
            name(other),
            name(file)
        )))
    })
}

/// The images, and masks in files of their own, with their annotations after them.
struct Annotated {
    files: Samples,
    /// For each role of the files, its field here.
    places: Vec<Option<usize>>,
    annotations: Box<dyn Annotations>,
    schema: Schema,
    /// Where the fields of the annotations begin.
    first: usize,
}

/// Opens `files`, of whose `roles` only the image and the mask become fields.
fn open(
    (files, roles): (Arc<dyn Members>, &[Role]),
    (annotations, own): (impl Annotations + 'static, Vec<Field>),
    needs_image: bool,
    request: &Request,
) -> Result<Opened> {
    let shown: Vec<_> = roles.iter().filter(|role| ["image", "mask"].contains(&&*role.name)).collect();
    let places = roles.iter().map(|role| shown.iter().position(|own| own.name == role.name)).collect();
    let placed =
        own.iter().filter(|field| field.is_placed() || field.kind == Kind::Mask).map(|field| field.name.clone());
    let mut objects: Vec<_> = placed.collect();
    objects.extend((!objects.is_empty() && (needs_image || request.read.keeps("image"))).then(|| "image".to_owned()));
    let schema = Schema::new(shown.iter().map(|role| Field::new(&role.name, Kind::Bytes)).chain(own).collect())?;
    let encoded = |role: &&Role| EncodedField {
        name: role.name.clone(),
        color: if role.is_mask { Color::Mask } else { Color::Rgb },
        described: None,
    };
    let (files, annotations) = (Samples::new(files, roles)?, Box::new(annotations));
    let source = Arc::new(Annotated { files, places, annotations, schema, first: shown.len() });
    let opened = Opened::new(source, "each file of a sample is opened and read");
    Ok(Opened { encoded: shown.iter().map(encoded).collect(), objects, ..opened })
}

impl Source for Annotated {
    fn count(&self) -> u64 {
        self.files.count()
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let wanted: Vec<_> = (self.first..self.schema.len()).filter(|&field| out.wants(field)).collect();
        let wants = |kind| wanted.iter().any(|&field| self.schema[field].kind == kind);
        let Record { objects, mut values } = self.annotations.read(index, wants(Kind::Mask), cx)?;
        let read = self.files.read(index, &mut Renumbered { out, places: &self.places }, cx);
        // The step that places the boxes adds the faults that only it can see.
        if !wants(Kind::Boxes) || read.as_ref().is_err_and(|error| error.kind() != ErrorKind::Unavailable) {
            objects.check(&[])?;
        }
        read.map_err(|error| match error.kind() {
            ErrorKind::NotFound => error.advise(&format!("{} names this image.", objects.file.display())),
            _ => error,
        })?;
        values.push(("boxes", Value::Object(Arc::new(objects))));
        for field in wanted {
            let value = values.iter_mut().find(|(name, _)| *name == self.schema[field].name);
            out.put(field, value.map_or(Value::Missing, |(_, value)| std::mem::take(value)), cx)?;
        }
        Ok(())
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        self.annotations.fingerprint(fingerprint).and_then(|()| self.files.fingerprint(fingerprint))
    }

    fn byte_ranges<'a>(&'a self, index: u64, wanted: Wanted, ahead: &mut Ahead<'a>) {
        self.files.byte_ranges(index, wanted.below(&self.places), ahead);
    }

    fn below(&self, index: u64) -> Option<(&dyn Source, u64)> {
        Some((&self.files, index))
    }
}

/// What a plan knows of annotations that lie in a file for each image.
#[derive(Serialize, Deserialize)]
pub enum Sidecars {
    Yolo(yolo::Description),
    Voc(voc::Description),
}

impl Sidecars {
    pub fn open(self, files: Arc<dyn Members>, roles: &[Role], request: &Request) -> Result<Opened> {
        let files = Files { all: files, width: roles.len() };
        match self {
            Self::Yolo(description) => yolo::open(description, files, roles, request),
            Self::Voc(description) => voc::open(description, files, roles, request),
        }
    }
}

/// The roles that [`Files`] begin with.
fn roles() -> Vec<Role> {
    vec![Role::new("image", CellEncoding::Image), Role::new(ANNOTATION, CellEncoding::Text)]
}

/// For each sample its image, its annotation, and maybe more.
#[derive(Clone)]
struct Files {
    all: Arc<dyn Members>,
    width: usize,
}

impl Files {
    fn count(&self) -> usize {
        self.all.count() / self.width
    }

    /// The text of a sample's annotation if it has one, and its objects so far.
    fn read(&self, sample: usize, cx: &mut Context) -> Result<(Option<String>, Objects)> {
        let (image, own) = (sample * self.width, sample * self.width + 1);
        if !self.all.has(own) {
            return Ok((None, Objects { file: self.all.path(image), ..Objects::default() }));
        }
        let mut objects = Objects { file: self.all.path(own), ..Objects::default() };
        objects.faults.extend((!self.all.has(image)).then(|| "there is no image of this name".to_owned()));
        let text = self.all.region(own, 4096, cx).and_then(|file| text::decode(&file.head(u64::MAX)?));
        Ok((Some(text.map_err(|error| error.in_file(&objects.file))?), objects))
    }

    /// What `look` sees in every `step`-th annotation. One that cannot be read fails when its sample is.
    fn scan<T: Send>(&self, step: usize, look: impl Fn(&str) -> T + Sync) -> Result<Vec<T>> {
        let run = |start: usize| {
            let (mut seen, cx) = (Vec::new(), &mut Context::default());
            for sample in (start..self.count()).step_by(step).take(64) {
                match self.read(sample, cx) {
                    Ok((text, _)) => seen.extend(text.as_deref().map(&look)),
                    Err(error) if error.kind() != ErrorKind::Format => return Err(error),
                    Err(_) => {}
                }
            }
            Ok(seen)
        };
        Ok(parallel::map((0..self.count()).step_by(64 * step), run)?.into_iter().flatten().collect())
    }

    /// The images without an annotation.
    fn bare(&self) -> usize {
        (0..self.count()).filter(|sample| !self.all.has(sample * self.width + 1)).count()
    }

    /// Of annotations without an image, and of there being none at all, as in a test split.
    fn warnings(&self) -> Vec<String> {
        let mut strays = (0..self.count()).filter(|sample| !self.all.has(sample * self.width));
        let first = strays.next().map(|sample| self.all.path(sample * self.width + 1));
        let strays = first.map(|own| {
            format!("{} annotation files have no image, such as {}. {BAD}", strays.count() + 1, own.display())
        });
        let none =
            (self.bare() == self.count()).then(|| "No image has an annotation file, so none has objects.".to_owned());
        strays.into_iter().chain(none).collect()
    }
}

const BAD: &str = "Those samples are bad; \"forebay check\" lists them.";
