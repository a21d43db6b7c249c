//! The units that we know, in OpenTelemetry's spelling and in TorchServe's.

pub use super::UNKNOWN_UNIT as UNKNOWN;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Size {
    Nanos(f64),
    Bytes(f64),
    /// A unit that converts to no other.
    Other,
}

struct Unit {
    /// OpenTelemetry's spelling.
    symbol: &'static str,
    /// What a Collector adds to a name on Prometheus.
    word: &'static str,
    size: Size,
    /// Other spellings of the same size. TorchServe's sizes go by 1,024.
    aliases: &'static [&'static str],
}

const fn unit(
    symbol: &'static str,
    word: &'static str,
    size: Size,
    aliases: &'static [&'static str],
) -> Unit {
    Unit { symbol, word, size, aliases }
}

const KI: f64 = 1024.0;

const UNITS: &[Unit] = &[
    unit("ns", "nanoseconds", Size::Nanos(1.0), &[]),
    unit("us", "microseconds", Size::Nanos(1e3), &[]),
    unit("ms", "milliseconds", Size::Nanos(1e6), &[]),
    unit("s", "seconds", Size::Nanos(1e9), &["sec"]),
    unit("min", "minutes", Size::Nanos(60e9), &[]),
    unit("h", "hours", Size::Nanos(3600e9), &[]),
    unit("d", "days", Size::Nanos(86_400e9), &[]),
    unit("By", "bytes", Size::Bytes(1.0), &["B", "Bytes"]),
    unit("KBy", "kilobytes", Size::Bytes(1e3), &["kBy"]),
    unit("MBy", "megabytes", Size::Bytes(1e6), &[]),
    unit("GBy", "gigabytes", Size::Bytes(1e9), &[]),
    unit("TBy", "terabytes", Size::Bytes(1e12), &[]),
    unit("KiBy", "kibibytes", Size::Bytes(KI), &["KiB", "kB", "KB", "Kilobytes"]),
    unit("MiBy", "mebibytes", Size::Bytes(KI * KI), &["MiB", "MB", "Megabytes"]),
    unit("GiBy", "gibibytes", Size::Bytes(KI * KI * KI), &["GiB", "GB", "Gigabytes"]),
    // The Collector's own spelling.
    unit("TiBy", "tibibytes", Size::Bytes(KI * KI * KI * KI), &["TiB", "TB", "Terabytes"]),
    unit("m", "meters", Size::Other, &[]),
    unit("V", "volts", Size::Other, &[]),
    unit("A", "amperes", Size::Other, &[]),
    unit("J", "joules", Size::Other, &[]),
    unit("W", "watts", Size::Other, &[]),
    unit("g", "grams", Size::Other, &[]),
    unit("Cel", "celsius", Size::Other, &[]),
    unit("Hz", "hertz", Size::Other, &[]),
    unit("%", "percent", Size::Other, &[]),
    unit("1", "", Size::Other, &[]),
];

impl Unit {
    /// Letter case tells sizes apart, as in `MB` and `Mb`, but not times.
    fn is_spelled(&self, given: &str) -> bool {
        let mut spellings = [&self.symbol, &self.word].into_iter().chain(self.aliases);
        match self.size {
            Size::Nanos(_) => spellings.any(|spelling| spelling.eq_ignore_ascii_case(given)),
            _ => spellings.any(|spelling| *spelling == given),
        }
    }
}

fn size_of(given: &str) -> Size {
    UNITS.iter().find(|unit| unit.is_spelled(given)).map_or(Size::Other, |unit| unit.size)
}

/// How many nanoseconds make one of `unit`, if it is a unit of time. With no unit, times are seconds.
pub fn nanos_in(unit: &str) -> Option<f64> {
    match size_of(if unit == UNKNOWN { "s" } else { unit }) {
        Size::Nanos(nanos) => Some(nanos),
        _ => None,
    }
}

/// How many bytes make one of a metric's `unit`, if it is a unit of size.
pub fn bytes_in(unit: &str) -> Option<f64> {
    match size_of(unit) {
        Size::Bytes(bytes) => Some(bytes),
        _ => None,
    }
}

/// As [`bytes_in`], for a unit in a server's log: in any letter case, and binary only with an `i`.
pub fn bytes_in_log(unit: &str) -> Option<f64> {
    let prefix = unit.strip_suffix(['b', 'B']).unwrap_or(unit);
    let symbol = format!("{prefix}By");
    bytes_in(UNITS.iter().find(|unit| unit.symbol.eq_ignore_ascii_case(&symbol))?.symbol)
}

/// The sizes of two units in a common measure, or `None` if they measure different things. Units
/// that we don't know are taken to be the same.
pub fn sizes(from: &str, to: &str) -> Option<(f64, f64)> {
    match (size_of(from), size_of(to)) {
        (Size::Nanos(from), Size::Nanos(to)) | (Size::Bytes(from), Size::Bytes(to)) => {
            Some((from, to))
        }
        (Size::Other, _) | (_, Size::Other) => Some((1.0, 1.0)),
        _ => None,
    }
}

/// Whether a number means the same in both units, as far as we know.
pub fn are_alike(one: &str, other: &str) -> bool {
    sizes(one, other).is_some_and(|(one, other)| one == other)
}

/// What a unit adds to a name on Prometheus.
pub(crate) fn word(symbol: &str) -> &str {
    UNITS.iter().find(|unit| unit.symbol == symbol).map_or(symbol, |unit| unit.word)
}

/// OpenTelemetry's spelling of a word such as `seconds`.
pub fn symbol(word: &str) -> Option<&'static str> {
    UNITS.iter().find(|unit| unit.word == word).map(|unit| unit.symbol)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_size_that_names_a_metric_is_also_converted() {
        for unit in UNITS.iter().filter(|unit| unit.word.ends_with("bytes")) {
            assert!(bytes_in(unit.symbol).is_some(), "{}", unit.symbol);
        }
        assert_eq!(sizes("GBy", "MBy"), Some((1e9, 1e6)));
        assert_eq!(sizes("Megabytes", "MBy"), Some((1_048_576.0, 1e6)));
        assert_eq!(sizes("MBy", "Milliseconds"), None);
    }

    #[test]
    fn sizes_in_logs_are_binary_only_with_an_i() {
        let sizes = ["", "b", "kB", "M", "MiB", "gi", "cats"].map(bytes_in_log);
        let expected = [1.0, 1.0, 1e3, 1e6, KI * KI, KI * KI * KI].map(Some);
        assert_eq!((&sizes[..6], sizes[6]), (&expected[..], None));
    }
}
