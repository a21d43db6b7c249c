//! `[METRICS]` lines, after their prefix.
//!
//! TorchServe's is `Name.Unit:value|#K:v,K:v|#type:GAUGE|#hostname:h,epoch[,request]`. It has no
//! escapes, so our client writes `{json}<tab>value[<tab>request]` instead.
//!
//! A line is split into the part that names its series, which repeats and is understood once, and
//! the part that changes.

use memchr::{memchr, memrchr};
use serde::Deserialize;
use warmline_declarations::Kind;

const HOSTNAME: &str = "|#hostname:";
const TYPE: &str = "|#type:";

#[derive(Debug, PartialEq)]
pub struct Split<'a> {
    /// What stands before the value, and after it.
    pub series: [&'a [u8]; 2],
    pub value: &'a [u8],
    pub request: Option<&'a [u8]>,
}

#[inline]
pub fn split(line: &[u8]) -> Option<Split<'_>> {
    if line.first() == Some(&b'{') {
        let (series, rest) = cut(line, b'\t')?;
        let (value, request) =
            cut(rest, b'\t').map_or((rest, None), |(value, request)| (value, Some(request)));
        return Some(Split { series: [series, &[]], value, request });
    }
    let bar = memchr(b'|', line)?;
    let colon = memrchr(b':', &line[..bar])?;
    // From the right, as a dimension's value can hold anything.
    let host =
        memchr::memrchr_iter(b'|', line).find(|&at| line[at..].starts_with(HOSTNAME.as_bytes()))?;
    let end = memchr(b',', &line[host..]).map_or(line.len(), |comma| host + comma);
    let request =
        line.get(end + 1..).and_then(|rest| cut(rest, b',')).map(|(_epoch, request)| request);
    Some(Split { series: [&line[..colon], &line[bar..end]], value: &line[colon + 1..bar], request })
}

fn cut(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    memchr(separator, bytes).map(|at| (&bytes[..at], &bytes[at + 1..]))
}

/// Any number that Python prints.
#[inline]
pub fn number(value: &[u8]) -> Option<f64> {
    match std::str::from_utf8(value).ok()? {
        "True" => Some(1.0),
        "False" => Some(0.0),
        text => text.parse().or_else(|_| text.trim().parse()).ok(),
    }
}

/// What a line says of its series.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Header {
    pub name: String,
    pub unit: String,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub dimensions: Vec<(String, String)>,
    pub hostname: Option<String>,
    /// Whether the line is from a client's handle, which knows nothing of TorchServe's `Hostname`.
    pub plain: bool,
    /// Set on the line whose value is how many lines the client had to drop.
    pub dropped: bool,
}

impl Header {
    pub fn parse([before, after]: [&[u8]; 2]) -> Option<Self> {
        if after.is_empty() {
            return serde_json::from_slice(before).ok();
        }
        let (before, after) = (String::from_utf8_lossy(before), String::from_utf8_lossy(after));
        let (name, unit) = before.rsplit_once('.')?;
        let (rest, hostname) = after.rsplit_once(HOSTNAME)?;
        let (dimensions, kind) =
            rest.rsplit_once(TYPE).map_or((rest, None), |(rest, kind)| (rest, Some(kind)));
        Some(Self {
            name: name.trim().into(),
            unit: unit.trim().into(),
            kind: kind.map(String::from),
            dimensions: parse_dimensions(dimensions.strip_prefix("|#").unwrap_or(dimensions))?,
            hostname: Some(hostname.into()),
            ..Self::default()
        })
    }

    /// The line's type, or `Err` with a word that names none.
    pub fn kind(&self) -> Result<Option<Kind>, &str> {
        let named =
            |word: &str| Kind::ALL.into_iter().find(|kind| kind.key().eq_ignore_ascii_case(word));
        self.kind.as_deref().map(|word| named(word).ok_or(word)).transpose()
    }
}

/// A comma begins a new dimension only where a name and a colon follow it.
fn parse_dimensions(list: &str) -> Option<Vec<(String, String)>> {
    let is_name = |text: &str| {
        !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c))
    };
    let mut dimensions: Vec<(String, String)> = Vec::new();
    if list.is_empty() {
        return Some(dimensions);
    }
    for piece in list.split(',') {
        match piece.split_once(':').filter(|(name, _)| dimensions.is_empty() || is_name(name)) {
            Some((name, value)) => dimensions.push((name.into(), value.into())),
            None => dimensions.last_mut()?.1.extend([",", piece]),
        }
    }
    Some(dimensions)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Option<(Header, Option<f64>, Option<&str>)> {
        let Split { series, value, request } = split(line.as_bytes())?;
        Some((
            Header::parse(series)?,
            number(value),
            request.map(|id| std::str::from_utf8(id).unwrap()),
        ))
    }

    #[test]
    fn torchserves_line_is_read_wherever_it_is_not_ambiguous() {
        let (header, value, request) = read(
            "a.b:c.tokens/s:1e+16|#U:http://h:1/a,b|c, d:e,E:|#type:gauge|#hostname:h,17,r1,r2",
        )
        .unwrap();
        assert_eq!(
            (&*header.name, &*header.unit, header.kind(), value, request),
            ("a.b:c", "tokens/s", Ok(Some(Kind::Gauge)), Some(1e16), Some("r1,r2"))
        );
        assert_eq!(
            header.dimensions,
            [("U".into(), "http://h:1/a,b|c, d:e".into()), ("E".into(), String::new())]
        );

        let (header, value, request) = read("Old.Count:True|#|#hostname:h,yesterday").unwrap();
        assert_eq!(
            (header.kind(), header.dimensions.len(), value, request),
            (Ok(None), 0, Some(1.0), None)
        );
        assert_eq!(read("Failed to update metric with name:Events and value: -3.5"), None);
    }
}
