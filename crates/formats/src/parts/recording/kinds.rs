//! What the name of a channel says of its type, in formats that keep no type or are mostly written without.

use forebay_core::signal::ChannelKind;

/// A type, and the words that say so at the start of a label, as EDF+ has them.
const PREFIXES: [(&str, &str); 9] = [
    ("seeg", "seeg"),
    ("ecog", "ecog"),
    ("dbs", "dbs"),
    ("bio", "bio sao2"),
    ("resp", "resp"),
    ("temperature", "temp"),
    ("stim", "stim"),
    ("mag", "meg"),
    ("misc", "misc erg mcg light sound event"),
];
/// A type, and the names of sensors of that type. No electrode on the head is called so.
const SENSORS: [(&str, &str); 6] = [
    ("eog", "loc roc"),
    ("emg", "chin leg"),
    ("resp", "resp airflow flow thor thorax chest abd abdo abdomen nasal"),
    ("bio", "sao2 spo2 pulse pleth ppg"),
    ("gsr", "gsr eda"),
    ("misc", "photic ibi bursts suppr marker event events snore vns dc"),
];

fn look_up(table: &[(&str, &str)], word: &str) -> Option<ChannelKind> {
    ChannelKind::named(table.iter().find(|(_, words)| words.split(' ').any(|own| own == word))?.0)
}

/// The type that `label` shows, if that is not EEG. The prefix `EEG` shows nothing, since some systems give it to all.
pub fn of_label(label: &str) -> Option<ChannelKind> {
    let label = label.to_lowercase();
    if let Some(kind) = label.split_once(' ').and_then(|(first, _)| look_up(&PREFIXES, first)) {
        return Some(kind);
    }
    let of_word = |word: &str| {
        let within = [("ecg", "ecg"), ("ekg", "ecg"), ("eog", "eog"), ("emg", "emg")]
            .into_iter()
            .find(|(part, _)| word.contains(part));
        // With a number, these are contacts in the left or right occipital lobe.
        let bare =
            Some(word.trim_end_matches(|c: char| c.is_ascii_digit())).filter(|bare| !matches!(*bare, "loc" | "roc"));
        within
            .and_then(|(_, kind)| ChannelKind::named(kind))
            .or(look_up(&SENSORS, word))
            .or_else(|| look_up(&SENSORS, bare?))
    };
    let mut words = label.split(|c: char| !c.is_alphanumeric()).filter(|word| !matches!(*word, "" | "eeg" | "pol"));
    words.next().and_then(of_word).or_else(|| label.split([' ', '_']).skip(1).find_map(of_word))
}

/// What to multiply `points` by for metres, from the size that a head has.
pub fn to_metres(points: impl Iterator<Item = [f64; 3]>) -> f64 {
    let radii: Vec<_> = points.map(|[x, y, z]| x.hypot(y).hypot(z)).filter(|radius| *radius > 0.0).collect();
    let mean = radii.iter().sum::<f64>() / radii.len() as f64;
    [1.0, 0.1, 0.01].into_iter().find(|unit| mean * unit < 0.25).unwrap_or(0.001)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_show_what_is_no_eeg() {
        let kinds = [
            ("EEG EKG1-REF", Some("ecg")),
            ("EOG horizontal", Some("eog")),
            ("VEOGb", Some("eog")),
            ("EEG LOC-REF", Some("eog")),
            ("Left Leg", Some("emg")),
            ("SpO2", Some("bio")),
            ("Temp rectal", Some("temperature")),
            ("ECoG G1", Some("ecog")),
            ("POL DC01", Some("misc")),
            ("EEG Fpz-Cz", None),
            ("LOC3", None),
            ("Temp1", None),
            ("PO3", None),
        ];
        kinds.into_iter().for_each(|(label, kind)| assert_eq!(of_label(label).map(ChannelKind::name), kind, "{label}"));
    }
}
