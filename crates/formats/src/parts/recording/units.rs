//! The units that headers name.

use forebay_core::listed;

/// Units of what is no voltage. Such channels keep their stored values, as in MNE.
const OTHERS: [&str; 34] = [
    "%", "°c", "c", "degc", "deg c", "celsius", "k", "bpm", "1/min", "hz", "mmhg", "cmh2o", "mbar", "kpa", "pa", "l",
    "ml", "l/min", "l/s", "ml/s", "g", "mg", "n", "s", "ms", "us", "µs", "deg", "ohm", "kohm", "db", "aru", "boolean",
    "n/a",
];

/// The volts in one `unit`, if it is a voltage.
pub fn volts(unit: &str) -> Option<f64> {
    let unit = unit.trim().to_lowercase();
    match unit.strip_suffix("volts").or(unit.strip_suffix("volt")).or(unit.strip_suffix('v'))? {
        "" => Some(1.0),
        "m" | "milli" => Some(1e-3),
        // The micro sign, the Greek letter, and the bytes of that letter in Shift JIS.
        "u" | "µ" | "μ" | "micro" | "\u{83}ê" => Some(1e-6),
        "n" | "nano" => Some(1e-9),
        _ => None,
    }
}

/// Whether `unit` is known to be that of something else than a voltage.
pub fn is_other(unit: &str) -> bool {
    OTHERS.contains(&&*unit.trim().to_lowercase())
}

/// The warning for those of `channels`, given with their units, that may be voltages in a unit that is not known.
pub fn warning<'a>(channels: impl Iterator<Item = (&'a str, &'a str)>) -> Option<String> {
    let is_unknown = |unit: &str| volts(unit).is_none() && !is_other(unit);
    let unknown =
        listed(channels.filter(|(_, unit)| is_unknown(unit)).map(|(name, unit)| format!("{name:?} in {unit:?}")), 4);
    (!unknown.is_empty()).then(|| {
        format!(
            "some channels have an unknown unit, and keep their stored values instead of volts: {unknown}. \
             If they are voltages, bring them to volts with Pick and Scale."
        )
    })
}
