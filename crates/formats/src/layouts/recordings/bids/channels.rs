//! `channels.tsv` and `electrodes.tsv`: the types, bad marks and positions of channels.

use forebay_core::signal::{Channel, ChannelKind, Finder, Position};
use forebay_core::{Error, Result};
use serde_json::Value as Json;

use crate::layouts::labels::is_blank;
use crate::parts::recording::kinds;
use crate::wire::text;

/// `None` leaves the type that the file has: it knows its MEG and NIRS sensors better.
fn kind(name: &str) -> Option<ChannelKind> {
    let name = name.to_lowercase();
    let own = match name.as_str() {
        _ if is_blank(&name) || name == "hlu" || name.starts_with("meg") || name.starts_with("nirs") => return None,
        "trig" => "stim",
        "veog" | "heog" => "eog",
        "ekg" => "ecg",
        "temp" => "temperature",
        name => name,
    };
    Some(ChannelKind::named(own).unwrap_or(ChannelKind::MISC))
}

/// Gives `channels` the types and the bad marks in a `channels.tsv`.
pub fn describe(channels: &mut [Channel], bytes: &[u8]) -> Result<()> {
    let ((table, names), before) = (super::table(bytes, "name")?, channels.to_vec());
    let (finder, mut has_row, mut spare) = (Finder::new(&before), vec![false; channels.len()], None);
    let (kinds, states) = (table.position("type"), table.position("status"));
    for (number, &row) in table.rows.iter().enumerate() {
        let cell = |column: Option<usize>| column.map_or("", |column| table.text(row, column));
        let (name, kind) = (table.text(row, names), kind(cell(kinds)));
        let is_bad = match cell(states).to_lowercase().as_str() {
            "bad" => Some(true),
            "good" => Some(false),
            state if is_blank(state) => None,
            state => {
                return Err(Error::format(format!(
                    "the status on line {} is {state:?}. Write good, bad or n/a.",
                    row.line
                )));
            }
        };
        // Channels of one name have been numbered, and only the order tells them apart.
        let is_in_place = before.get(number).and_then(|own| own.name.strip_prefix(name)).is_some_and(|rest| {
            rest.is_empty()
                || (rest.strip_prefix('-').is_some_and(|own| own.parse::<u32>().is_ok())
                    && table.rows.len() == before.len())
        });
        let Some(own) = (if is_in_place { Some(number) } else { finder.find(name)? }) else {
            spare =
                spare.or((is_bad == Some(true) || kind.is_some_and(|kind| kind != ChannelKind::EEG)).then_some(name));
            continue;
        };
        (channels[own].kind, channels[own].is_bad) =
            (kind.unwrap_or(before[own].kind), is_bad.unwrap_or(before[own].is_bad));
        has_row[own] = true;
    }
    let unknown = (0..before.len()).find(|&own| !has_row[own] && before[own].kind != ChannelKind::STIM);
    spare.zip(unknown).map_or(Ok(()), |(name, own)| {
        Err(Error::format(format!(
            "it marks {name:?} as bad or as no EEG, and the recording has no such channel, but has others, such as {:?}. \
             Write the names as the recording has them.",
            before[own].name
        )))
    })
}

/// How the positions of electrodes are given.
pub struct Frame {
    /// Whether the first axis runs to the nose and the second to the left, and not to the right and to the nose.
    is_nose_first: bool,
    metres: Option<f64>,
}

impl Frame {
    /// From a `coordsystem.json`. `None` if that does not say where its axes point.
    pub fn parse(bytes: &[u8]) -> Result<Option<Self>> {
        let document: Json = serde_json::from_str(&text::decode(bytes)?)
            .map_err(|error| Error::format(format!("it is not JSON ({error}). Correct it.")))?;
        let field = |name| {
            ["EEG", "iEEG"]
                .iter()
                .find_map(|own| document[format!("{own}{name}")].as_str())
                .unwrap_or("")
                .to_lowercase()
        };
        let is_nose_first = match field("CoordinateSystem").as_str() {
            "" | "n/a" | "other" | "pixels" => return Ok(None),
            system => matches!(system, "ctf" | "4dbti" | "kityokogawa" | "eeglab" | "eeglab-hj"),
        };
        let units = field("CoordinateUnits");
        let metres = [("m", 1.0), ("cm", 0.01), ("mm", 0.001)].into_iter().find(|(name, _)| *name == units);
        Ok(Some(Self { is_nose_first, metres: metres.map(|(_, metres)| metres) }))
    }

    /// Gives `channels` the positions in an `electrodes.tsv`.
    pub fn place(&self, channels: &mut [Channel], bytes: &[u8]) -> Result<()> {
        let ((table, names), before) = (super::table(bytes, "name")?, channels.to_vec());
        let ([x, y, z], mut points) = (["x", "y", "z"].map(|name| table.position(name)), Vec::new());
        for &row in &table.rows {
            if let (Some(x), Some(y), Some(z)) =
                (table.quantity(row, x)?, table.quantity(row, y)?, table.quantity(row, z)?)
            {
                points.push((table.text(row, names), if self.is_nose_first { [-y, x, z] } else { [x, y, z] }));
            }
        }
        let unit = self.metres.unwrap_or_else(|| kinds::to_metres(points.iter().map(|(_, point)| *point)));
        let finder = Finder::new(&before);
        for (name, point) in points {
            if let Some(own) = finder.find(name)? {
                channels[own].position = Position::new(point.map(|own| own * unit));
            }
        }
        Ok(())
    }
}
