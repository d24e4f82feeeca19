//! WebDataset: files whose names share a key are one sample, and the rest of a name says which field.

use std::collections::HashMap;

use forebay_core::storage::Location;
use forebay_core::words::Word;
use forebay_core::{Error, Result, listed};

use super::{Built, Evidence, Inventory, Ledger, Reading, plan};
use crate::formats::Format;
use crate::listing::Tree;
use crate::parts::manifest::{self, CellEncoding, Manifest};
use crate::parts::members::{Role, role_of};
use crate::wire::names::{split_extension, split_folder, text_of};

/// A sample has no more fields than this.
const MOST_ROLES: usize = 1024;

/// Samples, each with a place for a file of every role.
pub struct Grouped {
    pub roles: Vec<Role>,
    pub files: Vec<Option<usize>>,
    /// Files of no role that may well be data, with whether each has the key of a sample.
    pub strays: Vec<(usize, bool)>,
}

/// A way to cut a name into its key and its suffix.
type Cut = fn(&[u8]) -> (&[u8], &[u8]);

fn at_first_dot(name: &[u8]) -> (&[u8], &[u8]) {
    let own = split_folder(name).1;
    let dot = own.iter().position(|&byte| byte == b'.');
    dot.map_or((name, &[]), |dot| (&name[..name.len() - own.len() + dot], &own[dot + 1..]))
}

pub fn detect<'a>(inventory: &'a Inventory<'a>) -> Result<Vec<Reading<'a>>> {
    let Inventory { tree, request, others, .. } = inventory;
    let (is_told, in_archive) = (inventory.told == Some(Format::WebDataset), tree.archive().is_some());
    let (packed, loose) = (inventory.most(true), inventory.most(false));
    // An archive of files that have no format of their own still has a sample for each key.
    let is_bare = in_archive && loose == 0 && inventory.told.is_none();
    let has_suffixes = || {
        others.len() + usize::from(in_archive) > 1
            || inventory.by_format.len() > 1
            || (0..tree.count()).any(|file| split_folder(split_extension(tree.name(file)).0).1.contains(&b'.'))
    };
    let grouped = if is_told || (is_bare && (packed <= others.len() || group(*tree, false)?.is_some())) {
        group(*tree, true)?
    } else if inventory.may_group() && (in_archive || packed < loose.max(1)) && has_suffixes() {
        group(*tree, false)?
    } else {
        None
    };
    let Some(grouped) = grouped else {
        let unfit = Error::format("no suffix recurs among the files here. Leave out format= to see what there is.");
        return if is_told { Err(unfit) } else { Ok(Vec::new()) };
    };
    let sample =
        format!("a sample for each key, whose files give {}", listed(grouped.roles.iter().map(|role| &role.name), 10));
    let build = move |ledger: &mut Ledger| {
        if tree.archive() == Some(Format::Tar) && request.format.is_none() {
            refuse_repeated_keys(*tree, &grouped)?;
        }
        // One that has no key of a sample would be a sample itself.
        let is_wanted = |&&(file, has_sample): &&(usize, bool)| !has_sample || tree.name(file).ends_with(b".cls");
        if let Some(&(file, _)) = grouped.strays.iter().find(is_wanted).filter(|_| request.format.is_none()) {
            return Err(Error::format("this is none of the files that most samples have, and may be a sample or a label. Remove it, or choose:\n  \
fb.open(source, format=\"webdataset\")  # every file that shares a key with a sample").in_file(tree.path(file)));
        }
        let planned = plan::of_groups(Format::WebDataset, grouped, request, ledger)?;
        for (format, files) in inventory
            .by_format
            .iter()
            .filter(|(format, _)| request.format.is_none() && (format.is_packed() || format.is_recording()))
        {
            let files: Vec<_> = files.iter().copied().filter(|&file| !ledger.is_settled(file)).collect();
            ledger.leave_out_aloud(&files, &format!("{format} files beside files that share keys"), "");
        }
        Ok(Built::Files(planned))
    };
    Ok(vec![Reading {
        evidence: Evidence::Names,
        sample,
        choice: Some("format=\"webdataset\"".to_owned()),
        build: Box::new(build),
    }])
}

/// Groups the files of `tree`, if they share keys. When `told`, it also does where that is in doubt.
fn group(tree: &dyn Tree, told: bool) -> Result<Option<Grouped>> {
    let first = Census::take(tree, at_first_dot, told);
    // Names such as "photo.v2.jpg" and "photo.v2.txt" have their keys up to the last dot.
    let has_dots = || (0..tree.count()).any(|file| at_first_dot(tree.name(file)).1.contains(&b'.'));
    let last = (first.strays > 0 && has_dots()).then(|| Census::take(tree, split_extension, told));
    let census = match last {
        Some(last) if (last.shares_keys, first.strays) > (first.shares_keys, last.strays) => last,
        _ => first,
    };
    if census.shares_keys || (told && census.suffixes.iter().any(|suffix| suffix.is_usual)) {
        return census.group(tree, told).map(Some);
    }
    Ok(None)
}

struct Suffix {
    role: Role,
    /// Whether most keys of some shard have it.
    is_usual: bool,
    shards: Vec<usize>,
}

/// Which suffixes there are, and how often.
struct Census {
    cut: Cut,
    suffixes: Vec<Suffix>,
    /// Each file that may belong to a sample, with its suffix and the number of its key.
    files: Vec<(usize, usize, usize)>,
    strays: usize,
    shares_keys: bool,
}

impl Census {
    fn take(tree: &dyn Tree, cut: Cut, told: bool) -> Self {
        let mut census = Self { cut, suffixes: Vec::new(), files: Vec::new(), strays: 0, shares_keys: false };
        let (mut numbers, mut key_count) = (HashMap::<Vec<u8>, usize>::new(), 0);
        let all: Vec<_> = (0..tree.count()).filter(|&file| !tree.is_beside(file)).collect();
        // Files that were named one by one are each a shard of their own, yet belong together.
        let shard_of = |file| if tree.is_listed() { 0 } else { tree.shard(file) };
        for shard in all.chunk_by(|&a, &b| shard_of(a) == shard_of(b)) {
            let (mut keys, mut sizes, mut own) = (HashMap::with_capacity(shard.len()), Vec::<usize>::new(), Vec::new());
            for &file in shard {
                let (key, suffix @ [_, ..]) = cut(tree.name(file)) else { continue };
                let (name, encoding) = role_of(suffix);
                let suffix = numbers.get(&*name).copied().unwrap_or_else(|| {
                    let role = Role::new(text_of(&name), encoding);
                    census.suffixes.push(Suffix { role, is_usual: false, shards: Vec::new() });
                    *numbers.entry(name.into_owned()).or_insert(census.suffixes.len() - 1)
                });
                let number = *keys.entry(key).or_insert(sizes.len());
                sizes.resize(sizes.len().max(number + 1), 0);
                sizes[number] += 1;
                own.push((file, suffix, number));
            }
            let is_about = |&(file, suffix, key): &(usize, usize, usize)| {
                let name = split_folder(cut(tree.name(file)).0).1;
                sizes[key] == 1
                    && census.suffixes[suffix].role.encoding != CellEncoding::Image
                    && str::from_utf8(name).is_ok_and(|name| {
                        [Word::Notice, Word::Table, Word::Label].iter().any(|word| word.is(name))
                            || Word::Summary.is(name)
                    })
            };
            let keys = sizes.len() - own.extract_if(.., |file| is_about(file)).count();
            let mut counts = HashMap::<usize, usize>::new();
            own.iter().for_each(|(_, suffix, _)| *counts.entry(*suffix).or_default() += 1);
            // In "cat.0.jpg" and "dog.0.jpg" the number is no field, but beside "cat.cls" it is that of a view.
            let is_number =
                |suffix: &Suffix| suffix.role.name.split('.').next().is_some_and(|stem| stem.parse::<u64>().is_ok());
            let has_named =
                counts.iter().any(|(&suffix, count)| count * 2 > keys && !is_number(&census.suffixes[suffix]));
            for (suffix, count) in counts {
                let suffix = &mut census.suffixes[suffix];
                suffix.is_usual |= count * 2 > keys && (told || has_named);
                suffix.shards.push(shard_of(shard[0]));
            }
            census.files.extend(own.into_iter().map(|(file, suffix, key)| (file, suffix, key_count + key)));
            key_count += sizes.len();
        }
        let usual: Vec<_> = census.suffixes.iter().filter(|suffix| suffix.is_usual).collect();
        let is_tensor = |suffix: &&Suffix| {
            Format::of_extension(suffix.role.name.as_bytes())
                .is_some_and(|format| !format.is_recording() && !format.spec().is_secondary)
        };
        let mut sharing = vec![0u8; key_count];
        for &(_, suffix, key) in &census.files {
            sharing[key] = sharing[key].saturating_add(u8::from(census.suffixes[suffix].is_usual));
        }
        census.strays = census.files.iter().filter(|(_, suffix, _)| !census.suffixes[*suffix].is_usual).count();
        let enough = if tree.archive().is_none() { 2 } else { 1 };
        // The same tensor in two formats is no sample of two fields.
        census.shares_keys = (2..=MOST_ROLES).contains(&usual.len())
            && !usual.iter().all(is_tensor)
            && sharing.iter().filter(|&&count| count > 1).count() >= enough;
        census
    }

    fn group(mut self, tree: &dyn Tree, told: bool) -> Result<Grouped> {
        self.part_images(tree);
        let mut is_sample = vec![false; self.files.iter().map(|(_, _, key)| key + 1).max().unwrap_or(0)];
        self.files.iter().for_each(|&(_, suffix, key)| is_sample[key] |= self.suffixes[suffix].is_usual);
        let mut is_role: Vec<_> = self.suffixes.iter().map(|suffix| suffix.is_usual).collect();
        self.files.iter().for_each(|&(_, suffix, key)| is_role[suffix] |= told && is_sample[key]);
        // The same fields in the same order, however the files are stored.
        let mut order: Vec<_> = (0..is_role.len()).filter(|&suffix| is_role[suffix]).collect();
        order.sort_by_key(|&suffix| {
            (self.suffixes[suffix].role.encoding != CellEncoding::Image, &self.suffixes[suffix].role.name)
        });
        if order.len() > MOST_ROLES {
            return Err(Error::format("the names have too many suffixes to be those of fields. Leave out format=."));
        }
        let mut places = vec![None; is_role.len()];
        order.iter().enumerate().for_each(|(place, &suffix)| places[suffix] = Some(place));

        let (width, mut starts, mut last_key) = (order.len(), vec![None; is_sample.len()], None);
        let (mut files, mut strays, mut shards) = (Vec::new(), Vec::new(), Vec::<(usize, usize)>::new());
        for &(file, suffix, key) in &self.files {
            let Some(place) = places[suffix].filter(|_| is_sample[key]) else {
                let encoding = self.suffixes[suffix].role.encoding;
                strays.extend(
                    (is_sample[key] || matches!(encoding, CellEncoding::Image | CellEncoding::Npy))
                        .then_some((file, is_sample[key])),
                );
                continue;
            };
            let taken = starts[key].and_then(|start: usize| files[start + place]);
            if let Some(other) = taken.filter(|_| last_key == Some(key) || tree.archive() != Some(Format::Tar)) {
                let (other, field) = (String::from_utf8_lossy(tree.name(other)), &self.suffixes[suffix].role.name);
                let message = format!("this and {other} are both {field:?} of one sample. Remove or rename one.");
                return Err(Error::format(message).in_file(tree.path(file)));
            }
            // A key that comes round again, further on in an archive, is another sample.
            let start = starts[key].filter(|_| taken.is_none()).unwrap_or(files.len());
            files.resize(files.len().max(start + width), None);
            (files[start + place], starts[key], last_key) = (Some(file), Some(start), Some(key));
            if !tree.is_listed() && shards.last().is_none_or(|(shard, _)| *shard != tree.shard(file)) {
                shards.push((tree.shard(file), file));
            }
        }
        let role = |&suffix: &usize| {
            let Suffix { role, is_usual, shards: with } = &self.suffixes[suffix];
            let lacking = shards.iter().find(|(shard, _)| *is_usual && with.binary_search(shard).is_err());
            let lacking_in = lacking.map(|&(_, file)| tree.path(file).to_string_lossy().into_owned());
            Role { is_optional: !is_usual, lacking_in, ..role.clone() }
        };
        Ok(Grouped { roles: order.iter().map(role).collect(), files, strays })
    }

    /// Where keys have two bare images, such as a JPEG and a PNG mask, each goes by its extension.
    fn part_images(&mut self, tree: &dyn Tree) {
        let Some(image) = self.suffixes.iter().position(|suffix| suffix.role.name == "image") else { return };
        let mut keys: Vec<_> = self.files.iter().filter(|file| file.1 == image).map(|file| file.2).collect();
        let (encoded, first_new) = (keys.len(), self.suffixes.len());
        keys.sort_unstable();
        keys.dedup();
        let extension = |file| String::from_utf8_lossy((self.cut)(tree.name(file)).1).to_lowercase();
        let own = || self.files.iter().filter(|file| file.1 == image).map(|file| extension(file.0));
        if encoded * 2 <= keys.len() * 3 || own().all(|other| Some(other) == own().next()) {
            return;
        }
        for (file, suffix, _) in self.files.iter_mut().filter(|file| file.1 == image) {
            let name = extension(*file);
            *suffix = (first_new..self.suffixes.len())
                .find(|&new| self.suffixes[new].role.name == name)
                .unwrap_or_else(|| {
                    let shards = self.suffixes[image].shards.clone();
                    self.suffixes.push(Suffix { role: Role::new(name, CellEncoding::Image), is_usual: true, shards });
                    self.suffixes.len() - 1
                });
        }
        self.suffixes[image].is_usual = false;
    }
}

/// To `tar`, a key that is written again whole is a correction. To WebDataset's library it is another sample.
fn refuse_repeated_keys(tree: &dyn Tree, Grouped { roles, files, .. }: &Grouped) -> Result<()> {
    let mut samples = files.chunks(roles.len().max(1)).map(|sample| sample.iter().flatten());
    let repeated = samples.find(|sample| sample.clone().all(|&file| tree.is_rewritten(file)));
    let Some(&file) = repeated.and_then(|mut sample| sample.next()) else { return Ok(()) };
    let message = "the archive holds this sample's key more than once. Choose one:\n  \
fb.open(source, format=\"webdataset\")  # a sample for each time\n  \
fb.open(source, format=\"tar\")  # the last, as extracting would give";
    Err(Error::format(message).in_file(tree.path(file)))
}

/// Groups the members that Forebay wrote, whose keys are the numbers of their samples. Also returns one note for all.
pub fn group_noted<'a>(
    tree: &dyn Tree,
    notes: impl Iterator<Item = (&'a Manifest, &'a Location)>,
) -> Result<(Grouped, Manifest)> {
    let notes: Vec<_> = notes.collect();
    let (mut all, mut starts) = (notes[0].0.clone(), vec![0usize]);
    all.origin = Manifest::origin_of(notes.iter().map(|(note, _)| *note));
    for (note, path) in &notes {
        let names = |note: &Manifest| {
            note.fields
                .iter()
                .map(|e| (e.name.clone(), e.stored.clone(), e.encoding, e.color.clone(), e.dtype()))
                .collect::<Vec<_>>()
        };
        if (names(note), &note.classes) != (names(&all), &all.classes) || note.fields.is_empty() {
            let message =
                format!("its fields or classes differ from those of {}. Open them apart.", notes[0].1.display());
            return Err(Error::format(message).in_file(path));
        }
        for (entry, own) in all.fields.iter_mut().zip(&note.fields) {
            entry.missing |= own.missing;
            entry.shape.iter_mut().zip(&own.shape).filter(|(a, b)| a != b).for_each(|(axis, _)| *axis = None);
        }
        starts.push(starts[starts.len() - 1].saturating_add(note.samples as usize));
    }
    let (width, count) = (all.fields.len(), starts[notes.len()]);
    forebay_core::limits::BUFFER_BYTES.check((count as u64).saturating_mul(width as u64 * 32))?;
    let (mut files, mut strays) = (vec![None; count * width], Vec::new());
    let places: HashMap<_, _> = all.fields.iter().map(|entry| entry.stored.as_bytes()).zip(0..).collect();
    for file in 0..tree.count() {
        let ((key, suffix), shard) = (at_first_dot(tree.name(file)), tree.shard(file));
        let note = notes[shard].0;
        let number = str::from_utf8(key).ok().and_then(|key| key.parse::<u64>().ok()?.checked_sub(note.first));
        match number.filter(|&number| number < note.samples).zip(places.get(&*role_of(suffix).0)) {
            Some((number, place)) => files[(starts[shard] + number as usize) * width + place] = Some(file),
            None => strays.push((file, false)),
        }
    }
    for (shard, (note, path)) in
        notes.iter().enumerate().filter(|(_, (note, _))| note.fields.iter().any(|e| !e.missing))
    {
        let mut samples = files[starts[shard] * width..starts[shard + 1] * width].chunks(width);
        if let Some(gone) = samples.position(|sample| sample.iter().all(Option::is_none)) {
            return Err(Error::damaged(format_args!("sample {} is missing", note.first + gone as u64)).in_file(path));
        }
    }
    let role =
        |entry: &manifest::Entry| Role { is_optional: entry.missing, ..Role::new(&entry.stored, entry.encoding) };
    Ok((Grouped { roles: all.fields.iter().map(role).collect(), files, strays }, all))
}
