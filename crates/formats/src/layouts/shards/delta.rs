//! Table formats keep a log of which Parquet files hold their rows. Delta Lake's is replayed; the others are refused.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use forebay_core::storage::Location;
use forebay_core::{Collector, Context, Error, Nested, Result, Value, listed};
use serde_json::{Value as Json, json};

use crate::formats::Format;
use crate::parts::options::ReadOptions;
use crate::parts::shards::Shards;
use crate::wire::names::percent_decoded;

/// Features of a table that change nothing for a reader, or that are refused where they are used.
const HARMLESS: [&str; 5] = ["timestampNtz", "vacuumProtocolCheck", "typeWidening", "deletionVectors", "columnMapping"];
const REMEDY: &str = "Write its rows as plain Parquet files, or pass a list of the files that you want.";

/// The files that hold the rows of the table in `folder`, if it is one.
pub fn live_files(folder: &Location) -> Result<Option<HashSet<PathBuf>>> {
    let unread =
        |name| Err(Error::format(format!("this is {name} table, whose log is not read. {REMEDY}")).in_file(folder));
    let (log, metadata) = (folder.join("_delta_log"), folder.with_file_name("metadata"));
    if folder.join(".hoodie").is_folder()? {
        return unread("a Hudi");
    }
    if folder.ends_with("data")
        && metadata.is_folder()?
        && metadata.list()?.iter().any(|(name, _)| name.as_encoded_bytes().ends_with(b".metadata.json"))
    {
        return unread("an Iceberg");
    }
    if !log.is_folder()? {
        return Ok(None);
    }
    let mut table = Table::default();
    for path in log_files(&log).map_err(|error| error.in_file(&log))? {
        let is_commit = path.extension().is_some_and(|extension| extension == "json");
        let read = if is_commit { path.read().and_then(|text| table.commit(&text)) } else { table.checkpoint(&path) };
        read.map_err(|error| error.in_file(path))?;
    }
    let files = table.files().map_err(|error| error.in_file(folder))?;
    Ok(Some(files.into_iter().map(|name| folder.join(name).to_path_buf()).collect()))
}

/// The parts of the last whole checkpoint, and the commits after it.
fn log_files(log: &Location) -> Result<Vec<Location>> {
    let (mut commits, mut checkpoints) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    for (name, _) in log.list()?.iter() {
        let text = name.to_string_lossy();
        let parts: Vec<_> = text.split('.').collect();
        let Ok(version) = parts[0].parse::<u64>() else { continue };
        match parts[1..] {
            ["json"] => drop(commits.insert(version, log.join(name))),
            ["checkpoint", "parquet"] => checkpoints.entry((version, 1)).or_default().push(log.join(name)),
            ["checkpoint", _, count, "parquet"] => {
                checkpoints.entry((version, count.parse().unwrap_or(0))).or_default().push(log.join(name));
            }
            _ => {}
        }
    }
    let last = checkpoints.into_iter().rfind(|((_, count), parts)| parts.len() == *count);
    let (first, mut files) = last.map_or((0, Vec::new()), |((version, _), parts)| (version.saturating_add(1), parts));
    for (expected, (version, path)) in (first..=u64::MAX).zip(commits.split_off(&first)) {
        if version != expected {
            return Err(Error::format(format!("the Delta log lacks version {expected}. {REMEDY}")));
        }
        files.push(path);
    }
    Ok(files)
}

/// A table, after some of its log.
#[derive(Default)]
struct Table {
    /// Each file's path as logged, and what it uses that is not read.
    files: BTreeMap<Vec<u8>, Option<&'static str>>,
    features: Vec<String>,
    maps_columns: bool,
}

impl Table {
    /// Applies the JSON Lines of one commit.
    fn commit(&mut self, text: &[u8]) -> Result<()> {
        let actions = serde_json::Deserializer::from_slice(text).into_iter().collect::<Result<Vec<Json>, _>>();
        let actions =
            actions.map_err(|error| Error::damaged(format_args!("the Delta log cannot be read ({error})")))?;
        // One commit can remove a file and add it again, in either order.
        for path in actions.iter().filter_map(|action| action["remove"]["path"].as_str()) {
            self.files.remove(&percent_decoded(path.as_bytes()));
        }
        actions.iter().for_each(|action| self.apply(action));
        Ok(())
    }

    fn apply(&mut self, action: &Json) {
        let add = &action["add"];
        if let Some(path) = add["path"].as_str() {
            let is_partitioned = add["partitionValues"].as_object().is_some_and(|values| !values.is_empty());
            let unread = match () {
                () if !add["deletionVector"].is_null() => Some("deletion vectors"),
                () if path.starts_with('/') || path.contains(":/") => Some("files of another table"),
                () if is_partitioned && !percent_decoded(path.as_bytes()).contains(&b'=') => {
                    Some("partitions that its folders do not name")
                }
                () => None,
            };
            self.files.insert(percent_decoded(path.as_bytes()), unread);
        }
        if action["protocol"].is_object() {
            self.features = serde_json::from_value(action["protocol"]["readerFeatures"].clone()).unwrap_or_default();
        }
        if action["metaData"].is_object() {
            let mode = action["metaData"]["configuration"]["delta.columnMapping.mode"].as_str();
            self.maps_columns = mode.is_some_and(|mode| mode != "none");
        }
    }

    /// Applies one file of a checkpoint, which has an action in each row.
    fn checkpoint(&mut self, path: &Location) -> Result<()> {
        let names = [
            "add/path",
            "add/deletionVector/storageType",
            "add/partitionValues/key",
            "protocol/readerFeatures",
            "metaData/configuration/key",
            "metaData/configuration/value",
            "sidecar/path",
        ];
        let fields = Some(names.map(|name| (name.to_owned(), name.to_owned())).into());
        let source =
            Format::Parquet.rows(&Shards::lone(path), &ReadOptions { fields, ..ReadOptions::default() })?.0.source;
        let (schema, mut cx) = (source.schema()?, Context::default());
        schema.position(names[0])?;
        let places = names.map(|name| schema.names().position(|own| own == name));
        for row in 0..source.count() {
            let values = Collector::read(&*source, row, &mut cx)?;
            let [path, vector, partitions, features, keys, settings, sidecar] =
                places.map(|place| place.map_or(Vec::new(), |place| texts(&values[place])));
            let map = |keys: Vec<String>, values: Vec<String>| keys.into_iter().zip(values).collect::<BTreeMap<_, _>>();
            self.features.extend(features.into_iter().chain(sidecar.first().map(|_| "v2Checkpoint".to_owned())));
            self.apply(&json!({
                "add": {"path": path.first(), "deletionVector": vector.first(), "partitionValues": map(partitions.clone(), partitions)},
                "metaData": (!keys.is_empty()).then(|| json!({"configuration": map(keys, settings)})),
            }));
        }
        Ok(())
    }

    /// The paths of its files within its folder.
    fn files(self) -> Result<Vec<OsString>> {
        let features = self.features.iter().map(String::as_str).filter(|feature| !HARMLESS.contains(feature));
        let mut unread: Vec<_> = features.chain(self.files.values().find_map(|&unread| unread)).collect();
        unread.extend(self.maps_columns.then_some("column mapping"));
        if !unread.is_empty() {
            return Err(Error::format(format!(
                "this Delta table uses {}, which is not read. {REMEDY}",
                listed(unread, 5)
            )));
        }
        Ok(self.files.into_keys().map(OsString::from_vec).collect())
    }
}

/// A string, or those of a list.
fn texts(value: &Value) -> Vec<String> {
    let list = if let Value::Object(object) = value {
        object.downcast_ref::<Nested>().and_then(Nested::as_array)
    } else {
        None
    };
    let own = if let Value::Text(text) = value { Some(text.as_str()) } else { None };
    own.into_iter()
        .chain(list.into_iter().flatten().map(|item| item.as_str().unwrap_or_default()))
        .map(str::to_owned)
        .collect()
}
