//! TuSimple: road frames, with their lanes in JSON Lines or their masks in a list.

mod find;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use find::{LabelFiles, is_image};
use forebay_core::storage::{FileList, Names};
use forebay_core::{Color, Context, DType, Error, Field, Fingerprint, Output, Result, Schema, Source};
use serde::Deserialize;
use serde_json::Value as Json;

use super::Request;
use crate::formats::Format;
use crate::listing::Sources;
use crate::parts::column::{Column, WithColumns};
use crate::parts::manifest::CellEncoding;
use crate::parts::members::{Role, Samples};
use crate::parts::opened::{EncodedField, Lines, Opened};
use crate::parts::options::ReadOptions;
use crate::wire::text;

/// The height and width of the benchmark's frames.
const SIZE: (usize, usize) = (720, 1280);
/// That of LaneNet's masks.
const THICKNESS: f32 = 5.0;

#[derive(Deserialize)]
struct Frame {
    raw_file: String,
    /// For each lane, its x at each of the rows below. A negative one is no point.
    lanes: Vec<Vec<f64>>,
    h_samples: Vec<f64>,
}

fn frames(text: &str) -> Result<Vec<Frame>> {
    let mut frames = Vec::new();
    for document in crate::wire::nesting::json_documents(text)? {
        let document =
            document.map_err(|error| Error::format(format!("this is not valid JSON: {error}. Mend that place.")))?;
        for record in if let Json::Array(records) = document { records } else { vec![document] } {
            let bad = |why| Error::format(format!("record {}: {why}. Mend it, or remove it.", frames.len() + 1));
            let frame: Frame = serde_json::from_value(record).map_err(|error| bad(error.to_string()))?;
            if let Some(lane) = frame.lanes.iter().find(|lane| lane.len() != frame.h_samples.len()) {
                return Err(bad(format!("a lane has {} points for {} h_samples", lane.len(), frame.h_samples.len())));
            }
            frames.push(frame);
        }
    }
    Ok(frames)
}

/// Each line's image, mask and flags.
fn listed(text: &str) -> Result<Vec<([String; 2], Vec<i64>)>> {
    let entry = |(line, number): (&str, usize)| {
        // A path ends at its extension, so it may have spaces.
        let (mut paths, mut start, mut end) = (Vec::new(), 0, 0);
        for word in line.split([' ', '\t', ',']) {
            end += word.len() + 1;
            if is_image(word) {
                paths.push(line[start..end - 1].trim_start_matches([' ', '\t', ',']).to_owned());
                start = end - 1;
            }
        }
        let flags = line[start..].split([' ', '\t', ',']).filter(|word| !word.is_empty()).map(str::parse).collect();
        match (paths.try_into(), flags) {
            (Ok(paths), Ok(flags)) => Ok((paths, flags)),
            _ => Err(Error::format(format!("line {number} is not an image's path, a mask's path and flags. Mend it."))),
        }
    };
    text.split('\n')
        .flat_map(|line| line.trim_end_matches('\r').split('\r'))
        .map(str::trim)
        .zip(1..)
        .filter(|(line, _)| !line.is_empty())
        .map(entry)
        .collect()
}

fn read<T>(files: &LabelFiles, parse: fn(&str) -> Result<Vec<T>>) -> Result<Vec<T>> {
    let mut all = Vec::new();
    for path in &files.paths {
        all.extend(text::decode(&path.read()?).and_then(|text| parse(&text)).map_err(|error| error.in_file(path))?);
    }
    if all.is_empty() { Err(Error::damaged("no frame is labelled")) } else { Ok(all) }
}

/// Opens the image files that labels name, `roles.len()` for each sample. Also returns whether they are there.
fn frames_at<'a>(
    paths: impl Iterator<Item = &'a String>,
    roles: &[(&str, Color)],
    (files, root): (&LabelFiles, Option<&str>),
    options: &ReadOptions,
) -> Result<(Opened, bool)> {
    let mut names = Names::default();
    for path in paths.map(|path| path.replace('\\', "/")) {
        // The lists begin their paths with a slash, and still mean the dataset's folder.
        let name = if path.starts_with('/') && files.paths[0].at(&path).is_file()? {
            &path
        } else {
            path.trim_start_matches('/')
        };
        names.push(&[if name.is_empty() { b"." } else { name.as_bytes() }]);
    }
    let examples = names.iter().step_by(names.len().div_ceil(16)).map(|name| Path::new(OsStr::from_bytes(name)));
    let (root, are_there) = files.root(root, examples)?;
    let warnings =
        (!are_there).then(|| format!("The frames are not below {}. Pass their folder as root=.", root.display()));
    let members = Arc::new(FileList::open(root, names, options.mode)?);
    let samples = Samples::new(
        members,
        &roles.iter().map(|(name, _)| Role::new(*name, CellEncoding::Image)).collect::<Vec<_>>(),
    )?;
    let mut opened = Opened::new(Arc::new(samples), "each file of a sample is opened and read");
    opened.encoded =
        roles.iter().map(|&(name, color)| EncodedField { name: name.to_owned(), color, described: None }).collect();
    opened.warnings.extend(warnings.filter(|_| options.keeps("image")));
    Ok((opened, are_there))
}

pub fn detect(sources: &Sources, request: &Request) -> Result<Option<Opened>> {
    let Some(files) = find::find(&sources.found, request)? else { return Ok(None) };
    let mut opened = open(&files, request.read.root.as_deref(), &request.read)?;
    let (names, account) =
        (forebay_core::listed(files.paths.iter().map(|path| path.display()), 5), &mut opened.account);
    account.format = Format::TuSimple.to_string();
    account.readings.push("a sample for each frame that the label files name; no other file is looked at".to_owned());
    account.labels.push(format!("the lanes or masks in {names}"));
    account.used = files.paths.len() + opened.source.count() as usize * opened.encoded.len();
    Ok(Some(opened))
}

fn open(files: &LabelFiles, root: Option<&str>, options: &ReadOptions) -> Result<Opened> {
    if files.are_lists {
        let lines = read(files, listed)?;
        let roles = [("image", Color::Rgb), ("mask", Color::Mask)];
        let (mut opened, _) = frames_at(lines.iter().flat_map(|(paths, _)| paths), &roles, (files, root), options)?;
        let count = lines[0].1.len();
        if let Some(odd) = lines.iter().position(|(_, flags)| flags.len() != count) {
            return Err(Error::format(format!(
                "entry {} has other flags than the {count} of the first. Mend it.",
                odd + 1
            )));
        }
        let flags: Vec<_> = lines.iter().map(|(_, flags)| Some(bytemuck::cast_slice::<_, u8>(flags))).collect();
        let mut column = Column::numbers("exists", DType::I64, &[count], &flags);
        // They name the lanes from left to right, which a flip or a crop changes.
        column.field.is_coordinates = true;
        opened.source = WithColumns::join(opened.source, (count > 0).then_some(column).into_iter().collect(), None)?;
        return Ok(opened);
    }
    let frames = read(files, frames)?;
    let (mut opened, are_there) =
        frames_at(frames.iter().map(|frame| &frame.raw_file), &[("image", Color::Rgb)], (files, root), options)?;
    opened.source = Arc::new(Lanes::new(opened.source, frames)?);
    opened.lines = Some(Lines { name: "mask", over: are_there.then_some("image"), size: SIZE, thickness: THICKNESS });
    Ok(opened)
}

/// Adds to the frames their lanes: as lines to be drawn, and as they are stored.
struct Lanes {
    encoded: Arc<dyn Source>,
    frames: Vec<Frame>,
    /// `int64`, unless some number has a fraction.
    dtype: DType,
    schema: Schema,
}

impl Lanes {
    fn new(encoded: Arc<dyn Source>, frames: Vec<Frame>) -> Result<Self> {
        let mut numbers = frames.iter().flat_map(|frame| frame.lanes.iter().flatten().chain(&frame.h_samples));
        let dtype = if numbers.all(|number| number.fract() == 0.0) { DType::I64 } else { DType::F64 };
        let rows =
            Some(frames[0].h_samples.len()).filter(|&rows| frames.iter().all(|frame| frame.h_samples.len() == rows));
        let coordinates = |name, shape| {
            let mut field = Field::varying(name, dtype, shape);
            field.is_coordinates = true;
            field
        };
        let own = [
            Field::varying("mask", DType::F32, vec![None, Some(3)]),
            coordinates("lanes", vec![None, rows]),
            coordinates("h_samples", vec![rows]),
        ];
        Ok(Self { schema: Schema::new([encoded.schema()?, &own[..]].concat())?, encoded, frames, dtype })
    }
}

impl Source for Lanes {
    fn count(&self) -> u64 {
        self.frames.len() as u64
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        self.encoded.read(index, out, cx)?;
        let Frame { lanes, h_samples, .. } = &self.frames[index as usize];
        if out.wants(1) {
            let points = |(lane, value): (&'_ Vec<f64>, u8)| {
                lane.iter()
                    .zip(h_samples)
                    .filter(|(x, _)| **x >= 0.0)
                    .map(|(&x, &y)| [value.into(), x as f32, y as f32])
                    .collect::<Vec<[f32; 3]>>()
            };
            let points: Vec<_> = lanes.iter().zip(1..=255).flat_map(points).collect();
            forebay_core::Blob::Memory(bytemuck::cast_slice(&points)).deliver_as(
                (DType::F32, &[points.len(), 3]),
                1,
                out,
                cx,
            )?;
        }
        let stored = [
            (2, &lanes[..], &[lanes.len(), h_samples.len()][..]),
            (3, std::slice::from_ref(h_samples), &[h_samples.len()]),
        ];
        for (field, rows, shape) in stored {
            if out.wants(field) {
                out.fill(field, (self.dtype, shape), cx, |to, _| {
                    let bytes = |&number: &f64| {
                        if self.dtype == DType::I64 { (number as i64).to_ne_bytes() } else { number.to_ne_bytes() }
                    };
                    to.as_chunks_mut()
                        .0
                        .iter_mut()
                        .zip(rows.iter().flatten())
                        .for_each(|(to, number)| *to = bytes(number));
                    Ok(())
                })?;
            }
        }
        Ok(())
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        for Frame { lanes, h_samples, .. } in &self.frames {
            fingerprint.content(
                lanes.iter().chain([h_samples]).map(|row| bytemuck::cast_slice::<_, u8>(row)).collect::<Vec<_>>(),
            );
        }
        self.encoded.fingerprint(fingerprint)
    }

    fn below(&self, index: u64) -> Option<(&dyn Source, u64)> {
        Some((&*self.encoded, index))
    }
}
