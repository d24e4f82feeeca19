//! Bounding how deeply a text nests, before a parser recurses into it.

use forebay_core::{Result, limits};
use serde_json::de::StrRead;
use serde_json::{Deserializer, StreamDeserializer, Value};

/// Fails if the brackets outside strings nest too deeply. `quotes` are what a string may begin and end with.
pub fn check(text: &[u8], quotes: &[u8]) -> Result<()> {
    let opens = |byte: &u8| matches!(byte, b'[' | b'{' | b'(');
    if text.iter().filter(|byte| opens(byte)).count() as u64 <= limits::NESTING.most() {
        return Ok(());
    }
    let (mut depth, mut deepest, mut bytes) = (0u64, 0, text.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            _ if opens(byte) => (depth, deepest) = (depth + 1, deepest.max(depth + 1)),
            b']' | b'}' | b')' => depth = depth.saturating_sub(1),
            quote if quotes.contains(quote) => {
                while let Some(byte) = bytes.next().filter(|&byte| byte != quote) {
                    if *byte == b'\\' {
                        bytes.next();
                    }
                }
            }
            _ => {}
        }
    }
    limits::NESTING.check(deepest)
}

/// As [`check`], for JSON.
pub fn check_json(text: &[u8]) -> Result<()> {
    check(text, b"\"")
}

/// The JSON documents in `text`, to the depth that the limit allows.
pub fn json_documents(text: &str) -> Result<StreamDeserializer<'_, StrRead<'_>, Value>> {
    check_json(text.as_bytes())?;
    let mut parser = Deserializer::from_str(text);
    parser.disable_recursion_limit();
    Ok(parser.into_iter())
}
