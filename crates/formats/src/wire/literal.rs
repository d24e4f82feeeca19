//! The Python literals that an `.npy` header is written in.

use forebay_core::limits;

/// A parsed literal. Tuples and lists are not told apart.
#[derive(Debug, PartialEq)]
pub enum Literal {
    Text(String),
    Number(usize),
    Bool(bool),
    List(Vec<Literal>),
    Dict(Vec<(Literal, Literal)>),
}

impl Literal {
    /// Parses `text`, which holds one literal.
    pub fn parse(text: &str) -> Option<Self> {
        let mut rest = text;
        value(&mut rest, 0).filter(|_| rest.trim_matches([' ', '\n', '\r', '\0']).is_empty())
    }

    /// The value of `key`, if this is a dict that has it.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Dict(pairs) = self else { return None };
        pairs.iter().find(|(name, _)| matches!(name, Self::Text(name) if name == key)).map(|(_, value)| value)
    }

    /// A tuple of numbers, or one number.
    pub fn as_shape(&self) -> Option<Vec<usize>> {
        let number = |item: &Self| if let Self::Number(n) = *item { Some(n) } else { None };
        match self {
            Self::List(items) if items.len() <= 64 => items.iter().map(number).collect(),
            other => Some(vec![number(other)?]),
        }
    }
}

fn eat(rest: &mut &str, token: &str) -> bool {
    rest.trim_start().strip_prefix(token).map(|after| *rest = after).is_some()
}

/// The comma-separated items up to `close`.
fn items<T>(rest: &mut &str, close: &str, mut item: impl FnMut(&mut &str) -> Option<T>) -> Option<Vec<T>> {
    let mut items = Vec::new();
    while !eat(rest, close) {
        items.push(item(rest)?);
        if !eat(rest, ",") {
            return eat(rest, close).then_some(items);
        }
    }
    Some(items)
}

/// The string up to `quote`, with the escapes that `repr` writes.
fn text(rest: &mut &str, quote: char) -> Option<String> {
    let (mut text, mut chars) = (String::new(), rest.chars());
    loop {
        text.push(match chars.next()? {
            '\\' => match chars.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                kind @ ('x' | 'u' | 'U') => {
                    let digits = if kind == 'x' {
                        2
                    } else if kind == 'u' {
                        4
                    } else {
                        8
                    };
                    char::from_u32((0..digits).try_fold(0, |code, _| Some(code << 4 | chars.next()?.to_digit(16)?))?)?
                }
                other => other,
            },
            other if other == quote => break,
            other => other,
        });
    }
    *rest = chars.as_str();
    Some(text)
}

fn value(rest: &mut &str, depth: usize) -> Option<Literal> {
    let inner = |rest: &mut &str| value(rest, depth + 1);
    if limits::NESTING.check(depth as u64).is_err() {
        None
    } else if eat(rest, "{") {
        items(rest, "}", |rest| Some((inner(rest)?, eat(rest, ":").then(|| inner(rest))??))).map(Literal::Dict)
    } else if eat(rest, "(") {
        items(rest, ")", inner).map(Literal::List)
    } else if eat(rest, "[") {
        items(rest, "]", inner).map(Literal::List)
    } else if let Some(word) = ["True", "False"].into_iter().find(|word| eat(rest, word)) {
        Some(Literal::Bool(word == "True"))
    } else if let Some(quote) = ["'", "\"", "u'"].into_iter().find(|quote| eat(rest, quote)) {
        text(rest, quote.chars().last()?).map(Literal::Text)
    } else {
        let start = rest.trim_start();
        let (digits, after) = start.split_at(start.bytes().take_while(u8::is_ascii_digit).count());
        // Python 2 wrote long integers with an L.
        *rest = after.strip_prefix('L').unwrap_or(after);
        digits.parse().ok().map(Literal::Number)
    }
}
