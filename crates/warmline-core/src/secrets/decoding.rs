//! A text with its escapes undone, and the way back from each byte to where it was printed.

use std::ops::Range;

/// A URL in a URL in JSON has three layers.
const MAX_LAYERS: usize = 3;

/// Reads the escape that begins a text: its character, and how many bytes it takes.
type Unescape = fn(&str) -> Option<(char, usize)>;

/// Each encoding, after the character that all its escapes have.
const ENCODINGS: [(char, Unescape); 4] =
    [('\\', backslash), ('%', percent), ('&', entity), ('\'', shell_quote)];

pub(super) struct Decoded {
    pub(super) text: String,
    /// For each byte of `text`, and for its end, the offset in the printed text.
    sources: Vec<usize>,
}

impl Decoded {
    pub(super) fn source_of(&self, range: Range<usize>) -> Range<usize> {
        self.sources[range.start]..self.sources[range.end]
    }

    /// Undoes one encoding. Returns `None` if the text has none of its escapes.
    fn of(text: &str, source_at: impl Fn(usize) -> usize, unescape: Unescape) -> Option<Self> {
        let mut decoded = Self { text: String::new(), sources: Vec::new() };
        let mut at = 0;
        while let Some(next) = text[at..].chars().next() {
            let (character, length) = unescape(&text[at..]).unwrap_or((next, next.len_utf8()));
            decoded.text.push(character);
            decoded.sources.resize(decoded.text.len(), source_at(at));
            at += length;
        }
        decoded.sources.push(source_at(at));
        (decoded.text.len() < text.len()).then_some(decoded)
    }
}

/// Every other text that `printed` can stand for. Each encoding is undone by itself, as a secret may
/// hold what looks like another's escape.
pub(super) fn all(printed: &str) -> Vec<Decoded> {
    let mut all: Vec<_> = one_layer(printed, |at| at).collect();
    let mut layer = 0..all.len();
    for _ in 1..MAX_LAYERS {
        for index in layer.clone() {
            let outer = &all[index];
            let inner: Vec<_> = one_layer(&outer.text, |at| outer.sources[at]).collect();
            for decoded in inner {
                if all.iter().all(|other| other.text != decoded.text) {
                    all.push(decoded);
                }
            }
        }
        layer = layer.end..all.len();
    }
    all
}

fn one_layer(
    text: &str,
    source_at: impl Fn(usize) -> usize + Copy,
) -> impl Iterator<Item = Decoded> {
    let present = ENCODINGS.into_iter().filter(|(sign, _)| text.contains(*sign));
    present.filter_map(move |(_, unescape)| Decoded::of(text, source_at, unescape))
}

fn hex(digits: &str) -> Option<u32> {
    u32::from_str_radix(digits, 16).ok()
}

/// A backslash escape of JSON, Python, Go or Rust.
fn backslash(text: &str) -> Option<(char, usize)> {
    let escape = text.strip_prefix('\\')?;
    match escape.chars().next()? {
        'x' => bytes_in_hex(text, "\\x"),
        'U' => Some((char::from_u32(hex(escape.get(1..9)?)?)?, 10)),
        'u' if escape.starts_with("u{") => {
            let end = escape.bytes().take(9).position(|byte| byte == b'}')?;
            Some((char::from_u32(hex(&escape[2..end])?)?, end + 2))
        }
        'u' => {
            let unit = |at| hex(text.get(at..at + 6)?.strip_prefix("\\u")?).map(|unit| unit as u16);
            let character = char::decode_utf16([0, 6].into_iter().map_while(unit)).next()?.ok()?;
            Some((character, 6 * character.len_utf16()))
        }
        'n' => Some(('\n', 2)),
        'r' => Some(('\r', 2)),
        't' => Some(('\t', 2)),
        other => (other.is_ascii_punctuation() || other == ' ').then_some((other, 2)),
    }
}

fn percent(text: &str) -> Option<(char, usize)> {
    bytes_in_hex(text, "%")
}

/// One character, written as bytes that each have `prefix` and two hex digits. The bytes are UTF-8,
/// or else Latin-1.
fn bytes_in_hex(text: &str, prefix: &str) -> Option<(char, usize)> {
    let width = prefix.len() + 2;
    let byte = |nth: usize| hex(text.get(nth * width..(nth + 1) * width)?.strip_prefix(prefix)?);
    let bytes: Vec<u8> = (0..4).map_while(byte).map(|byte| byte as u8).collect();
    Some(match bytes.utf8_chunks().next()?.valid().chars().next() {
        Some(character) => (character, character.len_utf8() * width),
        None => (bytes[0].into(), width),
    })
}

/// An entity of XML or HTML, such as `&amp;`.
fn entity(text: &str) -> Option<(char, usize)> {
    let end = text.strip_prefix('&')?.bytes().take(10).position(|byte| byte == b';')? + 1;
    let character = match &text[1..end] {
        "amp" => '&',
        "lt" => '<',
        "gt" => '>',
        "quot" => '"',
        "apos" => '\'',
        name => {
            let number = name.strip_prefix('#')?;
            char::from_u32(number.strip_prefix(['x', 'X']).map_or(number.parse().ok(), hex)?)?
        }
    };
    Some((character, end + 1))
}

/// A quote inside a shell's quotes.
fn shell_quote(text: &str) -> Option<(char, usize)> {
    let escape = [r"'\''", r#"'"'"'"#].into_iter().find(|escape| text.starts_with(escape))?;
    Some(('\'', escape.len()))
}
