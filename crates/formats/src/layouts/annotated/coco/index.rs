//! Where in a COCO file the annotations of each image lie. They are parsed when their sample is read.

use std::collections::{HashMap, HashSet};

use forebay_core::storage::{Names, Region};
use forebay_core::{Error, Result, limits};
use serde::{Deserialize, Serialize};

use super::entries::{Annotation, Category, Id, Image, filled};
use crate::parts::index_cache;
use crate::wire::json_stream::{JsonStream, leading};
use crate::wire::u64s;

/// What holds for the whole file.
#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    /// In the order of their ids.
    pub categories: Vec<Category>,
    /// The images that the file lists. After them come those that only annotations name.
    pub images: usize,
    pub annotations: usize,
    pub has_boxes: bool,
    pub has_masks: bool,
    pub has_captions: bool,
    pub has_text_ids: bool,
    /// The most keypoints of an object.
    pub points: usize,
    /// The category ids that are used and not listed.
    pub unlisted: Vec<Id>,
}

pub struct Index {
    pub summary: Summary,
    /// Each image's name and id in turn, with a zero after each.
    texts: Region,
    /// For each image: where its id begins in those, its height and width, and its first annotation. Then one more.
    images: Region,
    /// The offset and the length of each annotation, by image.
    annotations: Region,
}

/// What one pass over the file gathers. Images get a number when they are first named, since either list may come first.
#[derive(Default)]
struct Gathered {
    summary: Summary,
    numbers: HashMap<Id, u32>,
    /// In the file's order: the number, height and width.
    listed: Vec<[u64; 3]>,
    names: Names,
    /// The image's number, the length and the offset.
    annotations: Vec<(u32, u32, u64)>,
    used: HashSet<Id>,
    has_annotations: bool,
}

impl Gathered {
    fn number(&mut self, id: Id) -> u32 {
        let next = self.numbers.len() as u32;
        *self.numbers.entry(id).or_insert(next)
    }

    fn image(&mut self, stream: &mut JsonStream) -> Result<()> {
        let (image, _): (Image, _) = stream.value(|bytes| leading(bytes))?;
        let name = image.name().filter(|name| !name.is_empty() && !name.contains('\0'));
        let name = name.ok_or_else(|| Error::format(format!("image {} has no file_name. Add it.", image.id)))?;
        self.names.push(&[name.as_bytes()]);
        let side = |side: &Option<Id>| side.as_ref().and_then(Id::number).map_or(0, |len| len.max(0) as u64);
        let row = [self.number(image.id).into(), side(&image.height), side(&image.width)];
        limits::push(&mut self.listed, row)
    }

    fn annotation(&mut self, stream: &mut JsonStream) -> Result<()> {
        let glance = |bytes: &[u8]| {
            let (own, len): (Annotation, _) = leading(bytes)?;
            let points =
                filled(own.keypoints).map_or(0, |list| (memchr::memchr_iter(b',', list.as_bytes()).count() + 1) / 3);
            let has = [own.bbox, own.segmentation, own.caption].map(|value| filled(value).is_some());
            Ok(((own.image_id, own.category_id, has, points), len))
        };
        let offset = stream.offset();
        let ((image, category, [has_box, has_mask, has_caption], points), len) = stream.value(glance)?;
        let summary = &mut self.summary;
        summary.has_boxes |= has_box || has_mask || points > 0;
        summary.has_masks |= has_mask;
        summary.has_captions |= has_caption;
        summary.points = summary.points.max(points);
        self.used.extend(category);
        let row = (self.number(image.unwrap_or(Id::of("null"))), len as u32, offset);
        limits::push(&mut self.annotations, row)
    }

    fn into_sections(mut self) -> Result<Vec<Vec<u8>>> {
        let mut ids = vec![&Id::Number(0); self.numbers.len()];
        self.numbers.iter().for_each(|(id, &number)| ids[number as usize] = id);
        let mut places = vec![u32::MAX; ids.len()];
        for (place, &[number, ..]) in self.listed.iter().enumerate() {
            if std::mem::replace(&mut places[number as usize], place as u32) != u32::MAX {
                return Err(Error::format(format!(
                    "two images have the id {}. Give each its own.",
                    ids[number as usize]
                )));
            }
        }
        self.summary.images = self.listed.len();
        self.summary.has_text_ids = self.listed.iter().any(|row| ids[row[0] as usize].number().is_none());
        for (number, place) in places.iter_mut().enumerate().filter(|(_, place)| **place == u32::MAX) {
            *place = self.listed.len() as u32;
            self.listed.push([number as u64, 0, 0]);
            self.names.push(&[]);
        }
        self.annotations.sort_unstable_by_key(|&(image, _, offset)| (places[image as usize], offset));
        let (mut texts, mut images, mut first) = (Vec::new(), Vec::new(), 0);
        for (&[number, height, width], name) in self.listed.iter().zip(self.names.iter()) {
            texts.extend(name.iter().chain(&[0]));
            images.extend([texts.len() as u64, height, width, first as u64]);
            texts.extend(ids[number as usize].to_string().bytes().filter(|&byte| byte != 0).chain([0]));
            first += self.annotations[first..].iter().take_while(|own| u64::from(own.0) == number).count();
        }
        images.extend([0, 0, 0, first as u64]);
        let summary = &mut self.summary;
        summary.annotations = first;
        summary.has_boxes |= self.has_annotations && first == 0;
        summary.categories.sort_by(|a, b| a.id.cmp(&b.id));
        summary.categories.dedup_by(|a, b| (&a.id, &a.name) == (&b.id, &b.name));
        if let Some(pair) = summary.categories.windows(2).find(|pair| pair[0].id == pair[1].id) {
            return Err(Error::format(format!("two categories have the id {}. Give each its own.", pair[0].id)));
        }
        summary.categories.iter().for_each(|category| _ = self.used.remove(&category.id));
        summary.unlisted = self.used.into_iter().collect();
        summary.unlisted.sort_unstable();
        let annotations = u64s::pack(self.annotations.into_iter().flat_map(|(_, len, offset)| [offset, len.into()]));
        Ok(vec![index_cache::to_json(summary), texts, u64s::pack(images), annotations])
    }
}

/// The sections of the index of `file`. There are none if it lists no images, or if its annotations are only labels.
pub fn build(file: &Region, is_told: bool) -> Result<Vec<Vec<u8>>> {
    let (mut all, mut stream) = (Gathered::default(), JsonStream::new(file)?);
    let read = stream.entries(|key, stream| match key {
        _ if stream.peek()? != Some(b'[') => stream.skip(),
        "images" => stream.items(|stream| all.image(stream)),
        "annotations" => {
            all.has_annotations = true;
            stream.items(|stream| all.annotation(stream))
        }
        "categories" => {
            stream.items(|stream| limits::push(&mut all.summary.categories, stream.value(|bytes| leading(bytes))?.0))
        }
        _ => stream.skip(),
    });
    let (Summary { has_boxes, has_captions, categories, .. }, has_images) = (&all.summary, !all.listed.is_empty());
    let is_coco =
        *has_boxes || *has_captions || (all.annotations.is_empty() && (all.has_annotations || !categories.is_empty()));
    match read {
        Err(error) if is_told || has_images || *has_boxes && !all.used.is_empty() => Err(error),
        Ok(()) if has_images && (is_coco || is_told) && stream.peek()?.is_none() => all.into_sections(),
        _ => Ok(Vec::new()),
    }
}

impl Index {
    pub fn new(sections: &[Region]) -> Result<Self> {
        let [summary, texts, images, annotations] = sections else { return Err(index_cache::unsound()) };
        let summary = index_cache::from_json(summary)?;
        Ok(Self { summary, texts: texts.clone(), images: images.clone(), annotations: annotations.clone() })
    }

    fn texts(&self, from: u64) -> impl Iterator<Item = &[u8]> + Clone {
        self.texts.resident().unwrap_or_default()[from as usize..].split(|&byte| byte == 0)
    }

    /// Each image's name, which is empty for one that is not listed.
    pub fn names(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.texts(0).step_by(2).take(self.images.size() as usize / 32 - 1)
    }

    /// The id of image `index`, its height and width if it has both, and the offset and length of each annotation.
    pub fn image(&self, index: usize) -> (Id, Option<(usize, usize)>, impl Iterator<Item = [u64; 2]>) {
        let [id, height, width, first, _, _, _, end] = u64s::at(&self.images, 4 * index);
        let id = Id::of(&String::from_utf8_lossy(self.texts(id).next().unwrap_or_default()));
        let size = (height > 0 && width > 0).then_some((height as usize, width as usize));
        (id, size, (first..end).map(|annotation| u64s::at(&self.annotations, 2 * annotation as usize)))
    }
}
