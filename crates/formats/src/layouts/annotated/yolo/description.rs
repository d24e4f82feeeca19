//! What a YOLO dataset says of itself: in `data.yaml`, or in a list of names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use forebay_core::words::Word;
use forebay_core::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::listing::Places;
use crate::wire::text;

/// More classes than this are taken for a mistake.
pub const MOST_CLASSES: usize = 1 << 20;
/// A description is looked for this many folders above `images`.
const LEVELS: usize = 3;

#[derive(Default, Serialize, Deserialize)]
pub struct Description {
    pub file: Option<String>,
    pub names: Option<Vec<String>>,
    /// The keypoints of an object, and the numbers for each.
    pub points: Option<(usize, usize)>,
    /// What the paths of the splits start from.
    pub path: Option<String>,
    /// The folders or lists of images of each.
    pub splits: BTreeMap<String, Vec<String>>,
}

pub fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case("yaml") || own.eq_ignore_ascii_case("yml"))
}

/// Whether a file is called as those are that list the classes.
pub fn is_list_of_names(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.ends_with(".names") || ["classes.txt", "_darknet.labels"].contains(&&*name)
}

fn plain(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn names_in(value: &Json) -> Result<Option<Vec<String>>> {
    let by_number = match value {
        Json::Array(names) => return Ok(Some(names.iter().map(plain).collect())),
        Json::Object(by_number) => by_number,
        _ => return Ok(None),
    };
    let number = |key: &str| key.trim().parse::<usize>().ok().filter(|&number| number < MOST_CLASSES);
    let names: Option<BTreeMap<_, _>> = by_number.iter().map(|(key, name)| Some((number(key)?, plain(name)))).collect();
    let names =
        names.ok_or_else(|| Error::format("its names are not numbered from 0. Write them as in \"0: person\"."))?;
    let count = names.last_key_value().map_or(0, |(last, _)| last + 1);
    Ok(Some((0..count).map(|number| names.get(&number).cloned().unwrap_or(number.to_string())).collect()))
}

impl Description {
    /// Reads YAML. `None` if it says nothing of classes.
    pub fn parse(bytes: &[u8], path: &Path) -> Result<Option<Self>> {
        let invalid = |error: serde_saphyr::Error| {
            let why = error.to_string();
            Error::format(format!("this is not valid YAML: {}. Mend it.", why.lines().next().unwrap_or_default()))
        };
        // In YAML 1.1, a class called "no" or "y" would be a truth value.
        let options = serde_saphyr::options! { strict_booleans: true };
        let document: Json = serde_saphyr::from_str_with_options(&text::decode(bytes)?, options).map_err(invalid)?;
        let Some(entries) = document.as_object() else { return Ok(None) };
        let entries: BTreeMap<_, _> = entries.iter().map(|(key, value)| (key.to_lowercase(), value)).collect();
        let get = |key: &str| entries.get(key).copied().unwrap_or(&Json::Null);
        let whole = |value: &Json| plain(value).parse::<usize>().ok().filter(|&count| count <= MOST_CLASSES);
        let (names, count) = (names_in(get("names"))?, whole(get("nc")));
        if let Some((names, count)) = names.as_ref().zip(count).filter(|(names, count)| names.len() != *count) {
            return Err(Error::format(format!("it has {} names, and nc is {count}. Make them agree.", names.len())));
        }
        let Some(names) = names.or(count.map(|count| (0..count).map(|class| class.to_string()).collect())) else {
            return Ok(None);
        };
        let points = whole(&get("kpt_shape")[0]).zip(whole(&get("kpt_shape")[1]));
        if !get("kpt_shape").is_null() && !matches!(points, Some((1.., 2 | 3))) {
            return Err(Error::format("its kpt_shape is not as in [17, 3]. Mend it."));
        }
        let paths = |value: &Json| {
            let all =
                value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Json::as_str);
            all.filter(|path| !path.trim().is_empty()).map(|path| path.trim().replace('\\', "/")).collect::<Vec<_>>()
        };
        let splits = entries.iter().filter(|(key, _)| Word::Split.is_in(key) || key.ends_with("val"));
        let splits =
            splits.map(|(key, value)| (key.clone(), paths(value))).filter(|(_, paths)| !paths.is_empty()).collect();
        let file = Some(path.display().to_string());
        Ok(Some(Self { file, names: Some(names), points, path: paths(get("path")).pop(), splits }))
    }

    /// The description in the first of `near`, or else of the folders above the last, that has one.
    pub fn find(places: &dyn Places, near: [PathBuf; 2]) -> Result<Self> {
        for folder in [&*near[0]].into_iter().chain(near[1].ancestors().take(LEVELS)) {
            let (mut described, mut listed) = (Vec::new(), Vec::new());
            for (path, _) in places.entries(folder).into_iter().filter(|(_, is_folder)| !is_folder) {
                if is_yaml(&path) {
                    let bytes = places.read(&path)?;
                    let is_meant =
                        ["names", "nc:"].iter().any(|word| encoding_rs::UTF_8.decode(&bytes).0.contains(word));
                    let own = if is_meant { Self::parse(&bytes, &path) } else { Ok(None) };
                    described.extend(own.map_err(|error| error.in_file(&path))?);
                } else if is_list_of_names(&path) {
                    let text = text::decode(&places.read(&path)?).map_err(|error| error.in_file(&path))?;
                    let names =
                        text.lines().map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect();
                    listed.push(Self { file: Some(path.display().to_string()), names: Some(names), ..Self::default() });
                }
            }
            let mut found = if described.is_empty() { listed } else { described };
            found.dedup_by(|a, b| (&a.names, a.points) == (&b.names, b.points));
            if let [a, b, ..] = &found[..] {
                let [a, b] = [a, b].map(|own| own.file.as_deref().unwrap_or_default());
                return Err(Error::format(format!(
                    "{a} and {b} differ in the classes. Open the YAML file that is meant."
                )));
            } else if let Some(found) = found.pop() {
                return Ok(found);
            }
        }
        Ok(Self::default())
    }
}
