//! The text of headers and marker files: `key=value` lines under `[sections]`.

use forebay_core::storage::Region;
use forebay_core::{Error, Result, limits};

/// One `key=value` line. The section and the key are in lower case, and without blanks.
pub struct Setting {
    section: String,
    key: String,
    pub value: String,
    pub line: usize,
}

pub struct Settings(Vec<Setting>);

/// The format has two code pages, UTF-8 and ANSI, and as in MNE the bytes count for more than the field that names one.
pub fn text(bytes: &[u8]) -> String {
    let codepage = if str::from_utf8(bytes).is_ok() { encoding_rs::UTF_8 } else { encoding_rs::WINDOWS_1252 };
    codepage.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

fn plain(name: &str) -> String {
    name.chars().filter(|c| !c.is_whitespace()).flat_map(char::to_lowercase).collect()
}

impl Settings {
    pub fn read(file: &Region) -> Result<Self> {
        limits::HEADER_BYTES.check(file.size())?;
        let (mut section, mut settings) = (String::new(), Vec::new());
        for (text, line) in text(&file.head(u64::MAX)?).lines().map(str::trim).zip(1..) {
            if let Some((name, _)) = text.strip_prefix('[').and_then(|text| text.split_once(']')) {
                section = plain(name);
            } else if let Some((key, value)) = text.split_once('=').filter(|_| !text.starts_with(';')) {
                settings.push(Setting {
                    section: section.clone(),
                    key: plain(key),
                    value: value.trim().to_owned(),
                    line,
                });
            }
        }
        Ok(Self(settings))
    }

    pub fn get(&self, section: &str, key: &str) -> Option<&str> {
        let (section, key) = (plain(section), plain(key));
        let found = self.0.iter().find(|setting| setting.section == section && setting.key == key);
        found.map(|setting| setting.value.as_str()).filter(|value| !value.is_empty())
    }

    /// The value as `parse` reads it, if there is one. `wanted` says what `parse` accepts.
    pub fn parsed<T>(
        &self,
        (section, key): (&str, &str),
        wanted: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let wrong = |value| {
            Error::format(format!(
                "the header field \"{key}\" is {value:?}, and Forebay reads {wanted}. Correct it, or export the data again."
            ))
        };
        self.get(section, key).map(|value| parse(&value.to_ascii_uppercase()).ok_or_else(|| wrong(value))).transpose()
    }

    /// As [`parsed`](Self::parsed), for a field that must be there.
    pub fn required<T>(
        &self,
        (section, key): (&str, &str),
        wanted: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<T> {
        self.parsed((section, key), wanted, parse)?.ok_or_else(|| lacks(section, key))
    }

    /// The settings such as `Ch1` and `Ch2`, with their numbers.
    pub fn numbered(&self, section: &str, stem: &str) -> impl Iterator<Item = (usize, &Setting)> {
        let (section, stem) = (plain(section), plain(stem));
        let own = self.0.iter().filter(move |setting| setting.section == section);
        own.filter_map(move |setting| Some((setting.key.strip_prefix(&stem)?.parse().ok()?, setting)))
    }
}

impl Setting {
    /// The parts between its commas.
    pub fn parts(&self) -> Vec<String> {
        self.value.split(',').map(|part| part.replace("\\1", ",")).collect()
    }
}

pub fn lacks(section: &str, key: &str) -> Error {
    Error::damaged(format_args!("the header lacks the field \"{key}\" under [{section}]"))
}
