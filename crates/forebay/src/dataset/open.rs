//! Opening: a format's samples, with their images and sounds decoded and their fields chosen.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use forebay_core::storage::{Ahead, Mode, StorageOptions, Wanted};
use forebay_core::{Bytes, Codec, Color, Context, Error, Field, Fingerprint, Kind, Result, Value, digest, guarded};
use forebay_formats::{EncodedField, Labels, Lines, Locate, Opened, Options, Origin, PerField};
use forebay_remote::{Stores, traffic, without_secrets};
use forebay_vision::{Decode, DrawLines, PlaceObjects};

use super::signal::Signals;
use super::{Dataset, Lineage, Remote, Summary};

/// Images whose type depends on the file are described from this many.
const EXAMPLES: u64 = 8;

/// An opening that has fetched this much is worth a warning.
const SCANNED: u64 = 1 << 30;

/// Opens a file, a folder, a glob or a brace range, in place. Each may be a URL.
pub fn open(source: impl AsRef<Path>) -> Result<Dataset> {
    open_with(&[source], &Options::default()).map(|(dataset, _)| dataset)
}

/// Opens `sources` as one dataset. Also returns warnings, such as of files that were left out.
pub fn open_with(sources: &[impl AsRef<Path>], options: &Options) -> Result<(Dataset, Vec<String>)> {
    open_origin(&Origin::Paths(sources.iter().map(|path| path.as_ref().to_owned()).collect(), false), options)
}

/// As [`open_with`], also for a folder for each field or for a frame.
pub fn open_origin(origin: &Origin, options: &Options) -> Result<(Dataset, Vec<String>)> {
    open_in(&Stores::for_reading(&options.storage), origin, options)
}

/// As [`open_origin`], where `stores` have been told of the URLs' roots already.
pub(crate) fn open_in(stores: &Arc<Stores>, origin: &Origin, options: &Options) -> Result<(Dataset, Vec<String>)> {
    let before = traffic().bytes;
    let (mut dataset, mut warnings) = open_through(&|path| stores.locate(path), origin, options)?;
    stores.settle();
    let Some(cache) = stores.cache().filter(|_| options.mode != Mode::Eager) else { return Ok((dataset, warnings)) };
    dataset.lineage.remote = Some(Remote { cache: cache.clone(), bytes: stores.open_bytes(), samples: dataset.len() });
    if let fetched @ SCANNED.. = traffic().bytes - before
        && ["tar", "webdataset", "tfrecord"]
            .iter()
            .any(|name| dataset.explain().starts_with(&format!("format: {name}")))
    {
        warnings.push(format!(
            "Opening fetched {:.1} GB to find the samples in these shards, as it will on each new machine. Run \
             \"forebay index\" on them once to spare that.",
            fetched as f64 / 1e9
        ));
    }
    Ok((dataset, warnings))
}

/// As [`open_origin`], in any store.
pub fn open_through(locate: Locate, origin: &Origin, options: &Options) -> Result<(Dataset, Vec<String>)> {
    guarded(|| decoded(forebay_formats::open(origin, options, locate)?, options))
}

/// Writes an index beside each TAR or TFRecord file in `sources`, and returns those files.
pub fn index(sources: &[PathBuf], storage: &StorageOptions) -> Result<Vec<PathBuf>> {
    let stores = Stores::for_reading(storage);
    guarded(|| forebay_formats::index(sources, &|path| stores.locate(path)))
}

fn decoded(opened: Opened, options: &Options) -> Result<(Dataset, Vec<String>)> {
    let (format, access, source) = (opened.format().to_owned(), access(&opened), opened.source.clone());
    let summarise = move || {
        let mut fingerprint = Fingerprint::default();
        source.fingerprint(&mut fingerprint)?;
        Ok(Summary {
            format: format.clone(),
            files: fingerprint.files,
            bytes: fingerprint.bytes,
            access: access.clone(),
        })
    };
    // The mode never changes a value.
    let mut deciding = options.clone();
    deciding.mode = Mode::Auto;
    // Nor does the signature of a URL.
    let label_file = if let Labels::File(path) = &mut deciding.labels { Some(path) } else { None };
    for path in label_file.into_iter().chain(&mut deciding.files) {
        *path = without_secrets(path)?;
    }
    let lineage = Lineage {
        explanation: Some(opened.explain().into()),
        classes: opened.classes.map(Into::into),
        summarise: Some(Arc::new(summarise)),
        compressed: opened.compressed,
        signals: if opened.are_recordings { Signals::Recordings } else { Signals::None },
        opened_with: digest(format!("{deciding:?}")),
        ..Lineage::default()
    };
    let mut dataset = Dataset { source: opened.source, lineage };

    let examples = |field| if options.decode { examples(&dataset, field, options) } else { Ok(Vec::new()) };
    let encoded = opened.encoded.iter().map(|field| Ok((field, examples(field)?))).collect::<Result<Vec<_>>>()?;
    let (sounds, images): (Vec<_>, Vec<_>) = encoded.into_iter().partition(|(field, own)| is_sound(field, own));
    if images.is_empty() && !matches!(options.color, PerField::Unset) {
        return Err(Error::usage("color= is for encoded images, and there are none here. Leave it out."));
    }
    if opened.has_mixed_rates {
        dataset = dataset.map_signal(forebay_signal::Step::OneRate)?;
    }
    if let Some(names) = opened.channel_order {
        dataset = dataset.map_signal(forebay_signal::Step::Pick(names))?;
    }
    if let Some(Lines { name, over, size, thickness }) = opened.lines {
        dataset = dataset.map_on(DrawLines { size, thickness }, &[name].into_iter().chain(over).collect::<Vec<_>>())?;
    }
    if !opened.objects.is_empty() {
        dataset = dataset.map_on(PlaceObjects, &opened.objects)?;
    }
    for (image, examples) in images.into_iter().filter(|_| options.decode) {
        dataset = dataset.map_on(decoder(image, examples, options).scaled(options.scaled), &[&image.name])?;
    }
    for (sound, examples) in sounds.into_iter().filter(|_| options.decode) {
        let (decoder, on) = (forebay_audio::Decode::new(examples.into_iter()), [&sound.name]);
        dataset = dataset.map_on(forebay_audio::ReadRate, &on)?.map_on(decoder, &on)?;
        dataset.lineage.has_sound = true;
    }
    if let Some(fields) = &options.fields {
        dataset = dataset.renamed(fields.iter().map(|(new, stored)| (new.as_str(), stored.as_str())))?;
    }
    Ok((dataset.rooted(opened.origin.as_deref()), opened.warnings.into_iter().map(forebay_core::printable).collect()))
}

/// What reading one sample takes.
fn access(Opened { access, compressed, source, .. }: &Opened) -> String {
    let factor = compressed.waste(source.count(), 0);
    if factor < 3.0 {
        return (*access).to_owned();
    }
    let megabytes = compressed.bytes as f64 / 1e6;
    format!(
        "{access}; some fields are unpacked {factor:.0} samples at a time, so unless their {megabytes:.1} MB fit in \
         memory, use shuffle=\"blocks\""
    )
}

fn is_sound(field: &EncodedField, examples: &[Bytes]) -> bool {
    let sniffed = || examples.iter().find_map(|bytes| Codec::sniff(bytes)).map(Codec::kind);
    let kind = field.described.as_ref().map(|field| field.kind).or_else(sniffed);
    kind.map_or(field.name == "audio", |kind| kind == Kind::Audio)
}

/// What `image` is decoded to, and the field that this gives if the file says.
fn color<'a>(image: &'a EncodedField, options: &Options) -> (Color, Option<&'a Field>) {
    // A colour for all images is not meant for their masks.
    let applies = image.color != Color::Mask || !options.color.is_for_all();
    let color = options.setting(&options.color, &image.name).filter(|_| applies).copied().unwrap_or(image.color);
    (color, image.described.as_ref().filter(|field| color == image.color && field.kind != Kind::Audio))
}

pub(super) fn decoder(image: &EncodedField, examples: Vec<Bytes>, options: &Options) -> Decode {
    match color(image, options) {
        (color, Some(field)) => Decode::described(color, field.clone()),
        (color, None) => Decode::new(color, examples.into_iter()),
    }
}

/// A few of the files in `field`, unless it is described without them.
pub(super) fn examples(dataset: &Dataset, field: &EncodedField, options: &Options) -> Result<Vec<Bytes>> {
    if color(field, options).1.is_some() {
        return Ok(Vec::new());
    }
    let (encoded, count) = (dataset.select(&[&field.name])?, dataset.len().min(EXAMPLES));
    let indices: Vec<_> = (0..count).map(|i| i * encoded.len() / count).collect();
    Ahead::remote(0, &indices, |index, ahead| encoded.source.byte_ranges(index, Wanted::ALL, ahead));
    let example = |&index: &u64| match encoded.values(index.into(), &mut Context::default()).ok()?.pop() {
        Some(Value::Bytes(bytes)) => Some(bytes),
        _ => None,
    };
    Ok(indices.iter().filter_map(example).collect())
}
