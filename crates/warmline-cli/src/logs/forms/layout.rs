//! What only many lines together can tell: their order, and columns that look like any other words.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::bytes::Regex;
use warmline::__private::text::without_escapes;

use crate::judge::{Scale, Stamp};
use crate::logs::clock::Calendar;
use crate::logs::envelope::{self, Line, Time, labels};
use crate::logs::timestamp::Timestamp;
use crate::profile::Candidates;

const MAX_SAMPLE_LINES: usize = 2000;
const ENOUGH_CHANGES_OF_TIME: usize = 100;

/// Names before each line, with nothing around them to show what they are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum NameColumns {
    /// `NAMESPACE POD CONTAINER`, from stern.
    NamespacedPod,
    /// `POD CONTAINER`, from stern.
    Pod,
    /// `TIME STREAM`, from `aws logs tail`.
    Stream,
}

struct LayoutRow<'a> {
    source: String,
    time: Option<&'a [u8]>,
    text: &'a [u8],
}

impl NameColumns {
    /// The columns that nearly all of these lines have.
    pub(super) fn of(head: &[u8]) -> Option<Self> {
        let lines: Vec<_> = sample(head).map(without_escapes).collect();
        // stern announces each container with `+ POD › CONTAINER`.
        let lines: Vec<_> = lines.iter().filter(|line| !line.starts_with(b"+ ")).collect();
        // The journal's lines begin as those of `aws logs tail` do.
        if lines.iter().any(|line| envelope::is_from_the_journal(line)) {
            return None;
        }
        let fits = |columns: &Self| {
            let rows = lines.iter().filter_map(|line| columns.row(line));
            let rows = Vec::from_iter(rows.filter(LayoutRow::is_as_tools_write_it));
            // A pod's or stream's name is on many lines, which a message's first word is not.
            let sources: HashSet<_> = rows.iter().map(|row| &row.source).collect();
            rows.len() >= 3 * sources.len().max(1) && rows.len() * 10 >= lines.len() * 8
        };
        [Self::NamespacedPod, Self::Pod, Self::Stream].into_iter().find(fits)
    }

    fn row(self, line: &[u8]) -> Option<LayoutRow<'_>> {
        static PODS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            let pod = r"([a-z][a-z0-9.]*-[a-z0-9.-]+) ([a-z][a-z0-9-]*)(?: |$)";
            [format!(r"(?-u)^[a-z][a-z0-9-]* {pod}"), format!(r"(?-u)^{pod}")]
                .map(|pattern| Regex::new(&pattern).expect("the pattern is fixed"))
        });
        if self == Self::Stream {
            let (_, rest) = Timestamp::at_start_of(line)?;
            let mut words = rest.strip_prefix(b" ")?.splitn(2, |&byte| byte == b' ');
            let source = String::from_utf8_lossy(words.next()?).into();
            let time = Some(&line[..line.len() - rest.len()]);
            return Some(LayoutRow { source, time, text: words.next().unwrap_or_default() });
        }
        let (whole, names) = PODS[self as usize].captures(line)?.extract();
        let [pod, container] = names.map(String::from_utf8_lossy);
        Some(LayoutRow {
            source: labels::pod_source(&pod, Some(&container)),
            time: None,
            text: &line[whole.len()..],
        })
    }

    /// Takes the columns off a line. One that has none belongs to the `source` of the line before.
    pub(super) fn split<'a>(self, line: &'a [u8], source: &'a mut String) -> Line<'a> {
        let Some(row) = self.row(line) else {
            return Line { text: line, source: source.as_bytes(), ..Line::default() };
        };
        *source = row.source;
        Line {
            text: row.text,
            source: source.as_bytes(),
            time: row.time.map(Time::Written),
            ..Line::default()
        }
    }
}

impl LayoutRow<'_> {
    /// `aws logs tail` writes `+00:00`, and its streams have names such as `ecs/chat/0a1b`.
    fn is_as_tools_write_it(&self) -> bool {
        let is_a_name = self.source.contains(['/', '.', '_', '-']) && !self.source.contains(':');
        self.time.is_none_or(|time| time.ends_with(b"+00:00") && is_a_name)
    }
}

/// Whether time mostly falls from each line to the next.
pub(super) fn is_newest_first(head: &[u8], candidates: &Candidates, calendar: &Calendar) -> bool {
    let mut profile = None;
    let _ = sample(head).find(|&text| {
        envelope::open(Line { text, ..Line::default() }, &mut |line| {
            profile = profile.take().or_else(|| candidates.recognise(line.text));
        });
        profile.is_some()
    });
    let (mut rises, mut falls) = (0, 0);
    // Only times on one clock can be compared.
    let mut latest = HashMap::new();
    let mut last_time_of_day = None;
    for text in sample(head) {
        let mut stamp: Option<Stamp> = None;
        envelope::open(Line { text, ..Line::default() }, &mut |line| {
            stamp = stamp.or_else(|| match line.time {
                Some(Time::Written(time)) => calendar.wrapper_stamp(time, None),
                _ => calendar
                    .own_stamp(&profile.as_ref()?.prefix.search(line.text)?, last_time_of_day),
            });
        });
        let Some(now) = stamp else { continue };
        last_time_of_day =
            Some(now).filter(|now| now.scale == Scale::TimeOfDay).or(last_time_of_day);
        let Some(before) = latest.insert((now.writer, now.scale), now.at) else { continue };
        rises += usize::from(now.at > before);
        falls += usize::from(now.at < before);
        if rises + falls >= ENOUGH_CHANGES_OF_TIME {
            break;
        }
    }
    falls > 2 * rises
}

fn sample(head: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = head.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end);
    lines.filter(|line| !line.is_empty()).take(MAX_SAMPLE_LINES)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::profile::Profile;

    fn is_reversed(log: &str) -> bool {
        let yaml = r"{name: t, start: starting, ready: ready, prefix: ['^(?<hour>\d\d):(?<minute>\d\d):(?<second>\d\d)', '^(?<minute>\d+)\.(?<second>\d\d)']}";
        let profile = Candidates::Chosen(Arc::new(Profile::parse(yaml.as_bytes()).0.unwrap()));
        is_newest_first(log.as_bytes(), &profile, &Calendar::of_process())
    }

    #[test]
    fn a_change_of_clock_says_nothing_of_the_order() {
        let record = r#"{"log":"11:30:00 loading\n","time":"2026-03-14T11:30:00Z"}"#;
        assert!(!is_reversed(&format!("{record}\n{record}\n11:30:00 loading")));
        assert!(!is_reversed("11:30:00 starting\n0.00.120.345 I loading\n"));
        assert!(is_reversed("0.09.120.345 I ready\n0.00.120.345 I loading\n11:30:00 starting\n"));
    }

    #[test]
    fn midnight_says_nothing_of_the_order() {
        assert!(!is_reversed("23:59:59 loading\n00:00:04 ready\n"));
        assert!(is_reversed(
            "00:00:04 ready\n23:59:59 loading\n23:59:50 starting\n23:59:40 early\n23:59:30 first\n"
        ));
    }

    #[test]
    fn a_messages_first_word_is_no_streams_name() {
        let log = |words: [&str; 3]| {
            words.map(|word| format!("2026-03-14T09:00:00+00:00 {word} a\n")).concat()
        };
        assert_eq!(NameColumns::of(log(["ecs/a"; 3]).as_bytes()), Some(NameColumns::Stream));
        assert_eq!(NameColumns::of(log(["0.00.1", "0.00.2", "0.00.3"]).as_bytes()), None);
    }
}
