//! BrainVision: a header of text that names a data file and a marker file.

mod data;
mod markers;
mod settings;

use crate::parts::spec::{FormatSpec, Reader};
use std::collections::HashMap;

use forebay_core::signal::{Axes, Channel, ChannelKind, Position, Timeline};
use forebay_core::storage::{Location, Mode, Region, StoredFile};
use forebay_core::{Error, Result};
use settings::{Setting, Settings, lacks};

use crate::parts::recording::{self, Calibration, Content, Notes, Opener, Parsed, Stored, kinds, units};
use crate::parts::stream::Stream;

pub const SPEC: FormatSpec =
    FormatSpec::new(("brainvision", &["vhdr"]), |head, _| recognises(head), Reader::Recording(parse));

const COMMON: &str = "Common Infos";
const CHANNELS: &str = "Channel Infos";
/// The radius in millimetres that stands for a head that was not measured.
const IDEAL_HEAD: f64 = 95.0;

fn recognises(head: &[u8]) -> bool {
    let line = head.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(head).split(|&byte| byte == b'\n').next().unwrap_or(head);
    line.starts_with(b"Brain") && line.windows(11).any(|words| words == b"Header File")
}

/// The file that `header` names. `$b` stands for its own name.
fn beside(header: &Location, name: &str) -> Result<Location> {
    recording::beside(header, &name.replace("$b", &header.file_stem().unwrap_or_default().to_string_lossy()))
}

/// From a radius, the degrees from the top, and those from the right ear.
fn position(place: &Setting) -> Option<Position> {
    let numbers = place.parts().iter().map(|part| part.trim().parse().ok()).collect::<Option<Vec<f64>>>()?;
    let &[radius, theta, phi] = &numbers[..] else { return None };
    let (metres, theta, phi) =
        (if radius == 1.0 { IDEAL_HEAD } else { radius } / 1e3, theta.to_radians(), phi.to_radians());
    Position::new([theta.sin() * phi.cos(), theta.sin() * phi.sin(), theta.cos()].map(|own| own * metres))
}

/// A channel, its calibration and its unit. `is_placed` says that nothing denies it a place on the head.
fn channel((number, setting): (usize, &Setting), is_placed: bool) -> Result<(Channel, Calibration, String)> {
    let parts = setting.parts();
    let part = |at: usize| parts.get(at).map(|part| part.trim()).filter(|part| !part.is_empty());
    let gain = part(2).map_or(Some(1.0), |text| text.parse().ok().filter(|gain: &f64| gain.is_finite()));
    // A decimal comma makes a resolution of 0 and a unit of digits.
    let unit = part(3).unwrap_or("µV").replace('Â', "");
    let gain = gain.filter(|_| unit.parse::<u64>().is_err()).ok_or_else(|| {
        let advice = "Write it as name,reference,resolution,unit, with a decimal point.";
        Error::format(format!(
            "the header field \"Ch{number}\" is {:?}, whose resolution is no number. {advice}",
            setting.value
        ))
    })?;
    let volts = units::volts(&unit);
    let kind = match &*parts[0] {
        "STI 014" => ChannelKind::STIM,
        name if let Some(kind) = kinds::of_label(name) => kind,
        _ if volts.is_some() && is_placed => ChannelKind::EEG,
        _ => ChannelKind::MISC,
    };
    // MNE gives conductance in siemens.
    let scale = volts.unwrap_or(if matches!(&*unit, "µS" | "uS") { 1e-6 } else { 1.0 });
    Ok((Channel::new(&parts[0], kind), Calibration::times(gain * scale), unit))
}

fn channels(settings: &Settings, warnings: &mut Vec<String>) -> Result<(Vec<Channel>, Vec<Calibration>)> {
    let positive = |text: &str| text.parse::<usize>().ok().filter(|&count| count > 0);
    let count = settings.required((COMMON, "NumberOfChannels"), "a positive whole number", positive)?;
    let mut described = HashMap::new();
    for (number, setting) in settings.numbered(CHANNELS, "Ch") {
        if number > count || described.insert(number, setting).is_some_and(|earlier| earlier.value != setting.value) {
            return Err(Error::damaged(format_args!(
                "the header field \"Ch{number}\" comes twice, or is beyond a \"NumberOfChannels\" of {count}"
            )));
        }
    }
    let has_radius = |(number, place): (usize, &Setting)| (number, place.parts()[0].trim().parse() != Ok(0.0));
    let placed: HashMap<_, _> = settings.numbered("Coordinates", "Ch").map(has_radius).collect();
    // Where no channel has a place, the coordinates say nothing.
    let is_placed = |number| placed.get(&number) != Some(&false) || placed.values().all(|placed| !placed);
    let one = |number| {
        channel(
            (number, *described.get(&number).ok_or_else(|| lacks(CHANNELS, &format!("Ch{number}")))?),
            is_placed(number),
        )
    };
    let mut all = (1..=count).map(one).collect::<Result<Vec<_>>>()?;
    for (number, place) in settings.numbered("Coordinates", "Ch").filter(|(number, _)| (1..=count).contains(number)) {
        all[number - 1].0.position = position(place);
    }
    warnings.extend(units::warning(all.iter().map(|(channel, _, unit)| (&*channel.name, &**unit))));
    Ok(all.into_iter().map(|(channel, calibration, _)| (channel, calibration)).unzip())
}

/// The marker file that the header names or, if that is missing, the one that is named like the header.
fn marker_file(header: &Location, settings: &Settings, warnings: &mut Vec<String>) -> Result<Option<Location>> {
    let Some(name) = settings.get(COMMON, "MarkerFile") else { return Ok(None) };
    let named = beside(header, name)?;
    let found = Location::first([named.clone(), header.with_extension("vmrk")], Location::is_file)?;
    if found.as_deref() != Some(&named) {
        let outcome =
            found.as_ref().map_or("there are no annotations".to_owned(), |path| format!("{} is read", path.display()));
        warnings.push(format!("its marker file {} is missing, so {outcome}.", named.display()));
    }
    Ok(found)
}

fn parse(header: StoredFile, bytes: &Region, opener: &Opener) -> Result<Parsed> {
    let (settings, mut warnings) = (Settings::read(bytes)?, Vec::new());
    settings.parsed((COMMON, "DataType"), "only TIMEDOMAIN", |name| (name == "TIMEDOMAIN").then_some(()))?;
    let rate = |text: &str| {
        text.parse().ok().map(|interval: f64| 1e6 / interval).filter(|rate| *rate > 0.0 && rate.is_finite())
    };
    let sfreq = settings.required((COMMON, "SamplingInterval"), "a positive number of microseconds", rate)?;
    let (channels, calibrations) = channels(&settings, &mut warnings)?;
    let mut axes = Axes { channels: opener.channels(channels, &mut warnings), sfreq, n_times: 0 };

    let data = beside(header.path(), settings.get(COMMON, "DataFile").ok_or_else(|| lacks(COMMON, "DataFile"))?)?;
    if !data.is_file()? {
        return Err(Error::format(format!(
            "the header field \"DataFile\" names {}, which is missing. Put it there or, if the files were renamed, correct that field.",
            data.display()
        )));
    }
    let mut files = vec![StoredFile::open(&data, opener.mode)?];
    let layout = data::layout((&settings, &files[0]), (&mut axes, &calibrations), &mut warnings)?;
    let mut timeline = Timeline::default();
    if let Some(path) = marker_file(header.path(), &settings, &mut warnings)? {
        let file = StoredFile::open(&path, Mode::Lazy)?;
        timeline = markers::read(&file.for_scanning()?, &axes).map_err(|error| error.in_file(path))?;
        files.push(file);
    }
    let companions = files.iter().map(|file| file.path().to_path_buf()).collect();
    let files = files.into_iter().chain([header]).map(Stream::plain).collect();
    let stored = Stored::new(axes, (files, calibrations.into()), layout, Notes::Known(timeline));
    Ok(Parsed { companions, ..Parsed::new(Content::Recording(stored.into()), warnings) })
}
