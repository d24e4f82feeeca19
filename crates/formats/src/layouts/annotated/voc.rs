//! Pascal VOC: an XML file for each image, and lists of the images in each split.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use forebay_core::objects::Object;
use forebay_core::words::Word;
use forebay_core::{Context, Error, Fingerprint, Result, Value, parallel};
use roxmltree::{Document, Node};
use serde::{Deserialize, Serialize};

use super::{
    Annotations, Files, Record, Sidecars, choose_split, insert_once, integers, key_of, numbered, object_fields, roles,
};
use crate::formats::Format;
use crate::layouts::{Built, Classes, Evidence, Inventory, Labels, Ledger, Plan, Planned, Reading, Request};
use crate::listing::Tree;
use crate::parts::manifest::CellEncoding;
use crate::parts::members::Role;
use crate::parts::opened::Opened;
use crate::wire::names::{split_extension, text_of};
use crate::wire::text::{self, composed};

/// The role of the file in which each object's pixels have its number.
const OBJECTS: &str = "objects";

#[derive(Serialize, Deserialize)]
pub struct Description {
    /// The classes of the annotations that are not among the samples, so that all splits number them alike.
    other_classes: BTreeSet<String>,
}

/// What lies around the folder called `word` in `name`, without the extension.
fn key(name: &[u8], word: &str) -> Option<(String, String)> {
    let name = key_of(name);
    let parts: Vec<_> = name.split('/').collect();
    let at = parts[..parts.len() - 1].iter().rposition(|part| part.eq_ignore_ascii_case(word))?;
    Some((parts[..at].join("/"), parts[at + 1..].join("/")))
}

type Keyed = BTreeMap<(usize, (String, String)), usize>;

/// Those of `files` that lie in a folder called one of `words`. Without words, all.
fn keyed(tree: &dyn Tree, files: &[usize], words: &[&str]) -> Result<Keyed> {
    let mut all = Keyed::new();
    for &file in files {
        let anywhere = words.is_empty().then(|| (String::new(), key_of(tree.name(file))));
        if let Some(key) = words.iter().find_map(|word| key(tree.name(file), word)).or(anywhere) {
            insert_once(&mut all, (tree.shard(file), key), file, |file| text_of(tree.name(file)))?;
        }
    }
    Ok(all)
}

fn read_text(tree: &dyn Tree, file: usize) -> Result<String> {
    text::decode(&tree.peek(file)?.head(u64::MAX)?).map_err(|error| error.in_file(tree.path(file)))
}

/// The samples that the lists of the split `told` name, in their order.
fn of_split(tree: &dyn Tree, lists: &Keyed, told: &str, ledger: &mut Ledger) -> Result<Vec<(usize, (String, String))>> {
    let is_called = |own: &str, name: &str| own.eq_ignore_ascii_case(name);
    let names = [told.to_owned(), format!("Main/{told}"), format!("Segmentation/{told}")];
    let Some(name) = names.iter().find(|name| lists.keys().any(|(_, (_, own))| is_called(own, name))) else {
        let is_whole =
            |own: &&String| !own.contains('_') || Word::Split.is(own.rsplit(['/', '_']).nth(1).unwrap_or_default());
        let splits: BTreeSet<_> = lists.keys().map(|(_, (_, own))| own).filter(is_whole).collect();
        return Err(choose_split(&format!("ImageSets has no list {told:?}"), splits.into_iter(), ""));
    };
    let mut samples = Vec::new();
    for ((shard, (top, _)), &file) in lists.iter().filter(|((_, (_, own)), _)| is_called(own, name)) {
        ledger.take([file]);
        for line in read_text(tree, file)?.lines().map(str::trim).filter(|line| !line.is_empty()) {
            // The list of one class marks the images without it by -1.
            let (id, mark) =
                line.rsplit_once([' ', '\t']).filter(|(_, mark)| ["-1", "0", "1"].contains(mark)).unwrap_or((line, ""));
            let id = if Format::of_extension(split_extension(id.as_bytes()).1) == Some(Format::Folder) {
                key_of(id.as_bytes())
            } else {
                composed(id.trim().into()).into_owned()
            };
            samples.extend((mark != "-1").then(|| (*shard, (top.clone(), id))));
        }
    }
    Ok(samples)
}

/// A folder or an archive of `JPEGImages` and `Annotations`.
pub fn in_listing<'a>(inventory: &'a Inventory<'a>) -> Result<Vec<Reading<'a>>> {
    let (tree, request) = (inventory.tree, inventory.request);
    let is_told = request.format == Some(Format::Voc);
    let (Some(pictures), true) =
        (inventory.by_format.get(&Format::Folder), is_told || inventory.may_group() && request.labels == Labels::Find)
    else {
        return Ok(Vec::new());
    };
    let of_kind = |extension: &[u8]| {
        let fits = |&file: &usize| split_extension(tree.name(file)).1.eq_ignore_ascii_case(extension);
        inventory.others.iter().copied().filter(fits).collect::<Vec<_>>()
    };
    let documents = of_kind(b"xml");
    let mut annotations = keyed(tree, &documents, &["Annotations"])?;
    // Unless the user says so, XML beside an image is just one of its files.
    let are_beside = annotations.is_empty() && is_told;
    if are_beside {
        annotations = keyed(tree, &documents, &[])?;
    }
    let Some(&first) = annotations.values().next() else { return Ok(Vec::new()) };
    let images = keyed(tree, pictures, if are_beside { &[] } else { &["JPEGImages", "images"] })?;
    if !annotations.keys().any(|key| images.contains_key(key))
        || !(is_told || encoding_rs::UTF_8.decode(&tree.peek(first)?.head(4096)?).0.contains("<annotation"))
    {
        return Ok(Vec::new());
    }
    let lists = keyed(tree, &of_kind(b"txt"), &["ImageSets"])?;
    let build = move |ledger: &mut Ledger| {
        let samples = match request.split.as_deref().filter(|&told| told != ".") {
            Some(told) => of_split(tree, &lists, told, ledger)?,
            None => {
                let mut keys: HashMap<_, _> = images.iter().map(|(key, &file)| (file, key)).collect();
                let mut files: Vec<_> = images.values().copied().collect();
                tree.sort_naturally(&mut files);
                let strays = annotations.keys().filter(|key| !images.contains_key(key));
                files.iter().filter_map(|file| keys.remove(file)).chain(strays).cloned().collect()
            }
        };
        if let Some((_, (_, id))) =
            samples.iter().find(|key| !images.contains_key(key) && !annotations.contains_key(key))
        {
            return Err(Error::format(format!(
                "ImageSets names {id:?}, and there is no such image. Add it, or remove the line."
            )));
        }
        let (mut roles, mut columns) = (roles(), vec![images, annotations]);
        let (objects, classes) =
            (keyed(tree, pictures, &["SegmentationObject"])?, keyed(tree, pictures, &["SegmentationClass"])?);
        if samples.iter().any(|key| objects.contains_key(key)) {
            roles.push(Role::new(OBJECTS, CellEncoding::Image));
            columns.push(objects);
        }
        // A PNG's type of colour is its 26th byte.
        let head =
            classes.values().next().map(|&file| Ok::<_, Error>(tree.peek(file)?.head(26)?.into_owned())).transpose()?;
        if head.is_some_and(|head| head.starts_with(b"\x89PNG") && matches!(head.get(25), Some(2 | 6))) {
            ledger.leave_out(classes.into_values(), "masks that store colours, and no classes");
        } else if samples.iter().all(|key| classes.contains_key(key)) {
            roles.push(Role { is_mask: true, ..Role::new("mask", CellEncoding::Image) });
            columns.push(classes);
        } else {
            ledger.leave_out(
                classes.into_values(),
                "masks that not all images have; root=\"Segmentation/train\" gives them",
            );
        }
        let files: Vec<_> =
            samples.iter().flat_map(|key| columns.iter().map(move |column| column.get(key).copied())).collect();
        ledger.take(files.iter().flatten().copied());
        let others: Vec<_> = columns[1].values().copied().filter(|&file| !ledger.is_settled(file)).collect();
        let classes_of = |file| Ok(classes_in(&encoding_rs::UTF_8.decode(&tree.peek(file)?.head(u64::MAX)?).0));
        let other_classes = parallel::map(others, classes_of)?.into_iter().flatten().collect();
        ledger.leave_out(columns.into_iter().flat_map(Keyed::into_values), "another split");
        let plan = Plan::annotated(Format::Voc, roles, Sidecars::Voc(Description { other_classes }));
        Ok(Built::Files(Planned { plan, files, columns: Vec::new() }))
    };
    let sample = "a sample for each image, with the objects in the XML file of its name".to_owned();
    Ok(vec![Reading {
        evidence: Evidence::Annotations,
        sample,
        choice: Some("format=\"voc\"".to_owned()),
        build: Box::new(build),
    }])
}

fn children<'a>(node: Node<'a, 'a>, tag: &'static str) -> impl Iterator<Item = Node<'a, 'a>> {
    node.children().filter(move |own| own.tag_name().name().eq_ignore_ascii_case(tag))
}

fn text_in<'a>(node: Node<'a, 'a>, tag: &'static str) -> Option<&'a str> {
    children(node, tag).next()?.text().map(str::trim).filter(|text| !text.is_empty())
}

fn number_in(node: Node, tag: &'static str) -> Option<f64> {
    text_in(node, tag)?.replace(',', ".").parse().ok()
}

fn class_of(object: Node) -> Option<String> {
    text_in(object, "name").map(|name| composed(name.into()).into_owned())
}

fn parse(text: &str) -> std::result::Result<Document<'_>, String> {
    Document::parse(text.trim_start()).map_err(|error| format!("this is not valid XML: {error}"))
}

fn classes_in(text: &str) -> Vec<String> {
    parse(text)
        .map_or(Vec::new(), |document| children(document.root_element(), "object").filter_map(class_of).collect())
}

struct Voc {
    files: Files,
    labels: HashMap<String, i64>,
    has_masks: bool,
}

pub(super) fn open(description: Description, files: Files, roles: &[Role], request: &Request) -> Result<Opened> {
    let mut names = description.other_classes;
    if !matches!(request.classes, Classes::Fixed(_)) {
        names.extend(files.scan(1, classes_in)?.into_iter().flatten());
    }
    let (classes, labels) = numbered(names.into_iter().collect(), request);
    let has_masks = roles.iter().any(|role| role.name == OBJECTS);
    let fields = [object_fields(has_masks, 0), vec![integers("difficult")]].concat();
    let (warnings, bare, members) = (files.warnings(), files.bare(), files.all.clone());
    let mut opened = super::open((members, roles), (Voc { files, labels, has_masks }, fields), false, request)?;
    opened.account.labels.push(format!("VOC's XML files; {bare} images have none, and so no objects"));
    Ok(Opened { classes: Some(classes), warnings, ..opened })
}

impl Voc {
    /// The label and the box of an object, or what is wrong with it.
    fn object(&self, node: Node) -> std::result::Result<(i64, [f64; 4]), String> {
        let name = class_of(node).ok_or("has no name")?;
        let label = *self.labels.get(&name).ok_or(format!("is a {name:?}, which is none of the classes"))?;
        let sides =
            children(node, "bndbox").next().map(|own| ["xmin", "ymin", "xmax", "ymax"].map(|tag| number_in(own, tag)));
        let Some([Some(x1), Some(y1), Some(x2), Some(y2)]) = sides else {
            return Err("has no bndbox of four numbers".to_owned());
        };
        Ok((label, [x1, y1, x2, y2]))
    }
}

impl Annotations for Voc {
    fn read(&self, index: u64, with_masks: bool, cx: &mut Context) -> Result<Record> {
        let (text, mut objects) = self.files.read(index as usize, cx)?;
        let document =
            text.as_deref().map(parse).transpose().map_err(|fault| objects.faults.push(fault)).unwrap_or_default();
        let (root, mut labels, mut difficult) = (document.as_ref().map(Document::root_element), Vec::new(), Vec::new());
        let size = root.and_then(|root| children(root, "size").next());
        let side = |tag| size.and_then(|size| number_in(size, tag)).filter(|&len| len >= 1.0).map(|len| len as usize);
        objects.size = side("height").zip(side("width"));
        for (node, number) in root.into_iter().flat_map(|root| children(root, "object")).zip(1..) {
            match self.object(node) {
                Ok((label, corners)) => {
                    labels.push(label);
                    difficult.push(
                        text_in(node, "difficult")
                            .is_some_and(|own| own == "1" || own.eq_ignore_ascii_case("true"))
                            .into(),
                    );
                    objects.all.push(Object { entry: format!("object {number}"), corners, ..Object::default() });
                }
                Err(fault) => objects.faults.push(format!("object {number} {fault}")),
            }
        }
        let (mut record, file) = (Record { objects, values: Vec::new() }, index as usize * self.files.width + 2);
        if with_masks && self.has_masks && self.files.all.has(file) {
            record.values.push(("masks", Value::Bytes(self.files.all.region(file, 16 << 10, cx)?.into_bytes()?)));
        }
        record.integers("labels", &labels)?;
        record.integers("difficult", &difficult).map(|()| record)
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.content(self.labels.iter().collect::<BTreeMap<_, _>>());
        Ok(())
    }
}
