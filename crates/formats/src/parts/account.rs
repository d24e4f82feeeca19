//! The record of an opening: what was taken for what, on which evidence, and what was left out.

use std::fmt::Write;

use forebay_core::listed;
use serde::{Deserialize, Serialize};

/// The names that are kept of the files that one reason leaves out.
const EXAMPLES: usize = 20;

/// Files that are left out for one reason.
#[derive(Clone, Serialize, Deserialize)]
struct LeftOut {
    reason: String,
    count: usize,
    examples: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Account {
    pub format: String,
    /// What a sample is, and why. For archives, first what the folder is and then what they hold.
    pub readings: Vec<String>,
    /// Where the labels are from.
    pub labels: Vec<String>,
    /// The paths of the tables that were matched to the samples.
    pub tables: Vec<String>,
    /// Whether a column has become the label.
    pub has_chosen_label: bool,
    /// The files that are read, an archive and its members alike.
    pub used: usize,
    left_out: Vec<LeftOut>,
    /// What the user should hear of without asking.
    pub warnings: Vec<String>,
}

impl Account {
    pub fn leave_out(&mut self, name: impl FnOnce() -> String, reason: &str) {
        let place = self.left_out.iter().position(|own| own.reason == reason).unwrap_or(self.left_out.len());
        if place == self.left_out.len() {
            self.left_out.push(LeftOut { reason: reason.to_owned(), count: 0, examples: Vec::new() });
        }
        let LeftOut { count, examples, .. } = &mut self.left_out[place];
        *count += 1;
        examples.extend((*count <= EXAMPLES).then(name));
    }

    /// Adds the account of what its files hold.
    pub fn add(&mut self, inner: Self) {
        self.format = if inner.format.is_empty() { std::mem::take(&mut self.format) } else { inner.format };
        self.readings.extend(inner.readings);
        self.labels.extend(inner.labels);
        self.has_chosen_label |= inner.has_chosen_label;
        self.tables.extend(inner.tables);
        self.used += inner.used;
        self.left_out.extend(inner.left_out);
        self.warnings.extend(inner.warnings);
    }

    /// A line for each fact. `fields` are the stored ones that are not read.
    pub fn describe(&self, samples: u64, fields: &[String], warnings: &[String]) -> String {
        let mut lines = vec![("format", self.format.clone()), ("samples", samples.to_string())];
        lines.extend(self.readings.iter().map(|reading| ("reading", reading.clone())));
        lines.extend(self.labels.iter().map(|labels| ("labels", labels.clone())));
        lines.extend(self.labels.is_empty().then(|| ("labels", "none from a table or from folders".to_owned())));
        let left_out: usize = self.left_out.iter().map(|own| own.count).sum();
        lines.push(("files", format!("{} used, {left_out} left out", self.used)));
        for LeftOut { reason, count, examples } in &self.left_out {
            let more = if *count > examples.len() { ", ..." } else { "" };
            lines.push(("left out", format!("{count} ({reason}): {}{more}", examples.join(", "))));
        }
        lines.extend((!fields.is_empty()).then(|| ("left out", format!("the fields {}", listed(fields, EXAMPLES)))));
        lines.extend(warnings.iter().map(|warning| ("warning", warning.clone())));
        lines.into_iter().fold(String::new(), |mut text, (topic, fact)| {
            let _ = writeln!(text, "{topic}: {}", forebay_core::printable(fact));
            text
        })
    }
}
