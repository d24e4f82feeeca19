//! COCO: one JSON file lists the images, the categories and the annotations.

mod entries;
mod index;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use entries::{Annotation, Id, filled, numbers};
use forebay_core::objects::{Object, Objects};
use forebay_core::storage::{FileList, Location, Mode, Region, StoredFile};
use forebay_core::{Array, Context, DType, Error, Field, Fingerprint, Kind, Result, Value, listed};
use index::Index;

use super::{Annotations, BAD, Record, around, integers, object_fields, renumbered};
use crate::formats::Format;
use crate::layouts::Request;
use crate::listing::Sources;
use crate::parts::index_cache::IndexCache;
use crate::parts::opened::Opened;
use crate::wire::names::split_folder;
use crate::wire::text::{self, quoted};

/// Below this many bytes, an index is built sooner than it is looked up.
const KEPT_FROM: u64 = 1 << 20;
/// Whether a folder has the images is seen from this many.
const LOOKS: usize = 16;

struct Coco {
    file: StoredFile,
    /// Its text as UTF-8, if it is not stored so.
    recoded: Option<Region>,
    index: Index,
    /// The label of each category, unless `classes=` lacks it.
    labels: HashMap<Id, Option<i64>>,
}

/// Whether a JSON file begins as COCO's do.
fn may_be_coco(head: &[u8]) -> bool {
    let text = encoding_rs::UTF_8.decode(head).0;
    let keys = ["\"images\"", "\"annotations\"", "\"categories\"", "\"licenses\""];
    text.trim_start().starts_with('{') && keys.iter().any(|key| text.contains(key))
}

pub fn detect(sources: &Sources, request: &Request) -> Result<Option<Opened>> {
    let is_told = request.format == Some(Format::Coco);
    let is_json = |path: &Location| path.extension().is_some_and(|own| own.eq_ignore_ascii_case("json"));
    let path = match &sources.found[..] {
        [found] if !found.is_folder && (is_told || (request.format.is_none() && is_json(&found.path))) => &found.path,
        _ if is_told => {
            return Err(Error::usage("format=\"coco\" takes one JSON file. Open each by itself, and concat()."));
        }
        _ => return Ok(None),
    };
    let file = StoredFile::open(path, request.read.mode)?;
    let bytes = StoredFile::open(path, Mode::Lazy)?.for_scanning()?;
    let head = bytes.head(64 << 10)?;
    if !is_told && !may_be_coco(&head) {
        return Ok(None);
    }
    let is_wide = matches!(*head, [0xFE | 0xFF, ..]);
    let recoded = is_wide.then(|| text::decode(&bytes.head(u64::MAX)?)).transpose()?;
    let recoded = recoded.map(|text| Region::passing(text.into_bytes()));
    let build = || index::build(recoded.as_ref().unwrap_or(&bytes), is_told);
    let sections = match file.size() {
        KEPT_FROM.. => IndexCache::of(("coco", is_told), [&file])?.get_or_build(build)?,
        _ => build()?.into_iter().map(Region::passing).collect(),
    };
    match &sections[..] {
        [] if is_told => {
            Err(Error::format("this JSON has no list of \"images\". Leave out format= to see what it is."))
        }
        [] => Ok(None),
        _ => open(Coco { file, recoded, index: Index::new(&sections)?, labels: HashMap::new() }, request).map(Some),
    }
}

/// The folder of the images, and whether they lie directly in it although their names have folders.
fn find_images(path: &Location, index: &Index, request: &Request) -> Result<(Location, bool)> {
    let (folder, stem) = (path.folder(), path.file_stem().unwrap_or_default().to_string_lossy().into_owned());
    let (split, above) = (stem.rsplit('_').next().unwrap_or_default(), folder.folder());
    let beside = ["", "images", "data", split].map(|inner| folder.join(inner));
    let others = [above.join(split), above.join("images").join(split), above.join("images"), above];
    let candidates =
        request.files.clone().map_or_else(|| beside.into_iter().chain(others).collect(), |told| vec![told]);
    let names = || index.names().take(index.summary.images);
    let looks: Vec<_> = names().step_by(index.summary.images.div_ceil(LOOKS)).collect();
    let are_distinct = || {
        let mut seen = std::collections::HashSet::new();
        names().all(|name| seen.insert(split_folder(name).1))
    };
    for is_flat in [false, true].into_iter().filter(|&is_flat| !is_flat || are_distinct()) {
        let mut found = Vec::new();
        for root in &candidates {
            let file = |name| root.join(OsStr::from_bytes(if is_flat { split_folder(name).1 } else { name }));
            let there = looks.iter().map(|name| file(name).is_file().map(usize::from)).sum::<Result<usize>>()?;
            found.extend((there > 0).then(|| (there, file(looks[0]), root)));
        }
        let most = found.iter().map(|own| own.0).max();
        found.retain(|own| Some(own.0) == most);
        found.sort_by(|a, b| a.1.cmp(&b.1));
        found.dedup_by(|a, b| *a.1 == *b.1);
        match &found[..] {
            [] => {}
            [(.., root)] => return Ok(((*root).clone(), is_flat)),
            _ => {
                let calls: String =
                    found.iter().map(|own| format!("\n  fb.open(source, files={})", quoted(&**own.2))).collect();
                return Err(Error::format(format!("several folders have images of these names. Choose one:{calls}")));
            }
        }
    }
    if request.files.is_none() && !request.read.keeps("image") {
        return Ok((folder, false));
    }
    let (example, place) = (String::from_utf8_lossy(looks[0]), candidates[0].display());
    Err(Error::format(format!("its images, such as {example}, are not below {place}. Pass their folder as files=.")))
}

fn open(mut coco: Coco, request: &Request) -> Result<Opened> {
    let (path, summary) = (coco.file.path().clone(), &coco.index.summary);
    let (root, is_flat) = find_images(&path, &coco.index, request)?;
    let names = coco.index.names().map(|name| if is_flat { split_folder(name).1 } else { name }).collect();
    let files = FileList::open(root.clone(), names, request.read.mode)?;

    // A file without categories has only their ids.
    let categories: Vec<_> = match &summary.categories[..] {
        [] => summary.unlisted.iter().map(|id| (id, id)).collect(),
        all => all.iter().map(|own| (&own.id, own.name.as_ref().unwrap_or(&own.id))).collect(),
    };
    let (classes, labels) =
        renumbered(&categories.iter().map(|(_, name)| name.to_string()).collect::<Vec<_>>(), request);
    coco.labels = categories.iter().map(|(id, _)| (*id).clone()).zip(labels).collect();

    let mut fields = Vec::new();
    if summary.has_boxes {
        fields = object_fields(summary.has_masks, summary.points);
        fields.extend([integers("iscrowd"), Field::per_object("area", Kind::Array, DType::F32, &[])]);
        fields.extend(categories.iter().all(|(id, _)| id.number().is_some()).then(|| integers("category_id")));
    }
    fields.extend(summary.has_captions.then(|| Field::new("captions", Kind::Json)));
    fields.push(if summary.has_text_ids {
        Field::new("image_id", Kind::Text)
    } else {
        Field::array("image_id", DType::I64, &[])
    });

    let (strays, mut warnings) = (files.count() - summary.images, Vec::new());
    warnings.extend(
        (strays > 0).then(|| format!("Annotations name {strays} images that {} does not list. {BAD}", path.display())),
    );
    if !summary.unlisted.is_empty() && !summary.categories.is_empty() {
        let ids = listed(&summary.unlisted, 5);
        warnings.push(format!("Annotations name the categories {ids}, which {} does not list. {BAD}", path.display()));
    }
    let (used, labels) = (summary.images + 1, format!("the {} annotations in {}", summary.annotations, path.display()));
    let classes = summary.has_boxes.then_some(classes);
    let mut opened = super::open((Arc::new(files), &super::roles()[..1]), (coco, fields), false, request)?;
    let account = &mut opened.account;
    (account.format, account.used, account.labels) = (Format::Coco.to_string(), used, vec![labels]);
    account.readings.push(format!("a sample for each image that the file lists, below {}", root.display()));
    Ok(Opened { classes, warnings, ..opened })
}

/// The object that `annotation` marks, or what is wrong with it.
fn object(annotation: &Annotation, entry: &str, with_masks: bool) -> std::result::Result<Object, &'static str> {
    let bbox = filled(annotation.bbox).map(|text| numbers(text).and_then(|all| <[f64; 4]>::try_from(all).ok()));
    let bbox = bbox.map(|own| own.ok_or("has a bbox that is not four numbers")).transpose()?;
    let outline = filled(annotation.segmentation).filter(|_| with_masks || bbox.is_none()).map(entries::outline);
    let outline =
        outline.map(|own| own.ok_or("has a segmentation that is neither polygons nor whole runs")).transpose()?;
    let points =
        filled(annotation.keypoints).map_or(Some(Vec::new()), numbers).filter(|all| all.len().is_multiple_of(3));
    let keypoints: Vec<[f64; 3]> =
        points.ok_or("has keypoints that are not x, y and visibility")?.as_chunks().0.to_vec();
    let outline = outline.unwrap_or_default();
    let marked = || around(keypoints.iter().filter(|point| point[2] > 0.0).map(|point| (point[0], point[1])));
    let corners = bbox.map(|[x, y, width, height]| [x, y, x + width, y + height]);
    let corners = corners.or_else(|| around(entries::extremes(&outline).into_iter())).or_else(marked);
    Ok(Object { entry: entry.to_owned(), corners: corners.ok_or("has no bbox")?, keypoints, outline })
}

impl Annotations for Coco {
    fn read(&self, index: u64, with_masks: bool, cx: &mut Context) -> Result<Record> {
        let ((id, size, places), summary) = (self.index.image(index as usize), &self.index.summary);
        let mut objects = Objects { file: self.file.path().to_path_buf(), size, ..Objects::default() };
        let (mut rows, mut areas, mut captions) = (Vec::new(), Vec::new(), Vec::new());
        for [offset, len] in places {
            let text = |file: &Region, _: &mut Context| {
                Ok(self.recoded.as_ref().unwrap_or(file).get(offset, len)?.into_owned())
            };
            let text = self.file.with(cx, text).map_err(|error| error.in_file(&objects.file))?;
            let own: Annotation =
                serde_json::from_slice(&text).map_err(|error| Error::damaged(error).in_file(&objects.file))?;
            let entry = own
                .id
                .as_ref()
                .map_or_else(|| format!("the annotation at byte {offset}"), |id| format!("annotation {id}"));
            captions.extend(filled(own.caption).map(str::to_owned));
            let category = own.category_id.clone().unwrap_or(Id::of("null"));
            let fault = match (self.labels.get(&category), object(&own, &entry, with_masks)) {
                _ if index as usize >= summary.images => format!("names the image {id}, which is not listed"),
                (None, Err(_)) if own.caption.is_some() => continue,
                (None, _) => format!("names the category {category}, which is not listed"),
                (Some(None), _) => format!("names the category {category}, which classes= lacks"),
                (_, Err(fault)) => fault.to_owned(),
                (Some(Some(label)), Ok(object)) => {
                    let number = |value| filled(value).and_then(numbers).and_then(|all| all.first().copied());
                    let [x1, y1, x2, y2] = object.corners;
                    rows.push([*label, number(own.iscrowd).unwrap_or(0.0) as i64, category.number().unwrap_or(0)]);
                    areas.push(number(own.area).unwrap_or((x2 - x1) * (y2 - y1)) as f32);
                    objects.all.push(object);
                    continue;
                }
            };
            objects.faults.push(format!("{entry} {fault}"));
        }
        let image_id = match id.number().filter(|_| !summary.has_text_ids) {
            Some(number) => Value::scalar(DType::I64, &number.to_ne_bytes())?,
            None => Value::Text(id.to_string()),
        };
        let values = vec![
            ("image_id", image_id),
            ("area", Value::Array(Array::of(DType::F32, &[areas.len()], &areas)?)),
            ("captions", Value::Json(format!("[{}]", captions.join(",")))),
            ("masks", Value::Text(String::new())),
        ];
        let mut record = Record { objects, values };
        for (column, name) in ["labels", "iscrowd", "category_id"].into_iter().enumerate() {
            record.integers(name, &rows.iter().map(|row| row[column]).collect::<Vec<_>>())?;
        }
        Ok(record)
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        self.file.fingerprint(fingerprint);
        Ok(())
    }
}
