//! The marker file: annotations, and where the recording was paused.

use forebay_core::signal::{Annotation, Axes, Segment, Timeline};
use forebay_core::storage::Region;
use forebay_core::{Error, Result};

use super::settings::Settings;

pub fn read(file: &Region, &Axes { sfreq, n_times, .. }: &Axes) -> Result<Timeline> {
    let (mut annotations, mut starts) = (Vec::new(), vec![0, n_times]);
    for (i, (_, marker)) in Settings::read(file)?.numbered("Marker Infos", "Mk").enumerate() {
        let parts = marker.parts();
        let number = |part: usize| parts.get(part)?.trim().parse::<i64>().ok();
        let position = number(2).ok_or_else(|| {
            let (line, advice) =
                (marker.line, "Write it as type,description,position,size,channel, and a comma in a text as \\1.");
            Error::format(format!("the marker on line {line} has no position. {advice}"))
        })?;
        let first = position.saturating_sub(1);
        let is_start = parts[0].trim_matches('"').split_whitespace().eq(["New", "Segment"]);
        if is_start {
            starts.push(first.clamp(0, n_times as i64) as u64);
        }
        // The first only gives the date.
        if i > 0 || !is_start {
            let (onset, duration) = (first as f64 / sfreq, number(3).unwrap_or(0) as f64 / sfreq);
            annotations.push(Annotation { onset, duration, description: format!("{}/{}", parts[0], parts[1]) });
        }
    }
    Ok(Timeline { segments: Segment::from_starts(starts), ..Timeline::new(annotations, n_times as f64 / sfreq) })
}
