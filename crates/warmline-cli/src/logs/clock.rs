//! What time it is in a log.
//!
//! Reading a timestamp costs far more than passing a line by, and only a marker's is needed. So
//! lines are put aside, and read from the last backwards when someone asks.

use std::ops::Range;
use std::time::Duration;

use jiff::civil::{self, DateTime};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::envelope::{Line, Time};
use super::timestamp::Timestamp as Written;
use crate::judge::{Scale, Stamp, StampAuthor};
use crate::profile::{PatternMatch, Patterns};

const MAX_UNREAD_LINES: usize = 128;
/// How far into a line its timestamp may be.
const HEAD_BYTES: usize = 192;
const DAY: Duration = Duration::from_secs(24 * 3600);
/// Lines of one start are no further apart than this.
const NEARBY: Duration = Duration::from_secs(7 * 24 * 3600);
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// Whether a stamp is from a wrapper that counts whole seconds, which the server's own would better.
pub(super) fn is_stopgap(stamp: Stamp) -> bool {
    stamp.writer == StampAuthor::Wrapper && stamp.resolution.as_secs() > 0
}

fn has_zone(stamp: Stamp) -> bool {
    matches!(stamp.scale, Scale::Dated { has_zone: true, .. })
}

/// A stamp that names no year, moved to that of a later `neighbour` which does.
pub(super) fn in_year_of(stamp: Stamp, neighbour: Stamp) -> Option<Stamp> {
    let (Scale::Dated { has_year: false, has_zone }, Scale::Dated { has_year: true, .. }) =
        (stamp.scale, neighbour.scale)
    else {
        return None;
    };
    let (assumed, year) = (in_utc(stamp.at)?, in_utc(neighbour.at)?.year());
    let in_year = |year| {
        since_1970(TimeZone::UTC.to_timestamp(assumed.with().year(year).build().ok()?).ok()?)
    };
    let at = [year, year - 1]
        .into_iter()
        .filter_map(in_year)
        .find(|at| at.abs_diff(neighbour.at) < NEARBY)?;
    Some(Stamp { at, scale: Scale::Dated { has_year: true, has_zone }, ..stamp })
}

fn in_utc(since_1970: Duration) -> Option<DateTime> {
    Some(TimeZone::UTC.to_datetime(Timestamp::UNIX_EPOCH.checked_add(since_1970).ok()?))
}

/// What stands in for the parts of a date that a log leaves out.
#[derive(Clone, Debug)]
pub(crate) struct Calendar {
    pub(crate) today: Timestamp,
    pub(crate) zone: TimeZone,
}

impl Calendar {
    /// Containers log in UTC wherever their reader sits, so only `TZ` chooses another zone.
    pub(crate) fn of_process() -> Self {
        let zone = std::env::var_os("TZ").map_or(TimeZone::UTC, |_| TimeZone::system());
        Self { today: Timestamp::now(), zone }
    }

    /// A date, or a count of seconds or of their thousandths, millionths or billionths since 1970.
    pub(super) fn wrapper_stamp(&self, text: &[u8], previous: Option<Stamp>) -> Option<Stamp> {
        let as_date = || self.stamp(&Written::at_start_of(text)?.0, previous);
        Some(Stamp { writer: StampAuthor::Wrapper, ..unix_time(text).or_else(as_date)? })
    }

    /// The time in a line's `prefix`.
    pub(super) fn own_stamp(
        &self,
        prefix: &PatternMatch<'_>,
        previous: Option<Stamp>,
    ) -> Option<Stamp> {
        let [year, month, day, hour, minute, second, fraction, zone] =
            ["year", "month", "day", "hour", "minute", "second", "fraction", "zone"]
                .map(|name| prefix.group(name));
        self.stamp(&Written { year, month, day, hour, minute, second, fraction, zone }, previous)
    }

    fn stamp(&self, written: &Written<'_>, previous: Option<Stamp>) -> Option<Stamp> {
        let &Written { year, month, day, hour, minute, second, fraction, zone } = written;
        let text = |part| {
            str::from_utf8(Option::unwrap_or_default(part)).ok().filter(|text| !text.is_empty())
        };
        let number = |part| text(part)?.trim().parse::<u32>().ok().map(u64::from);
        let digits = text(fraction).unwrap_or_default().bytes().filter(u8::is_ascii_digit);
        let (nanos, resolution) = digits.take(9).fold((0, 1_000_000_000), |(sum, unit), digit| {
            (sum + u64::from(digit - b'0') * (unit / 10), unit / 10)
        });
        let minutes = number(hour).unwrap_or(0) * 60 + number(minute).unwrap_or(0);
        let time =
            Duration::from_secs(minutes * 60 + number(second)?) + Duration::from_nanos(nanos);

        let (at, scale) = match (number(day), number(hour)) {
            (Some(day), _) => {
                let zone = text(zone).and_then(parse_zone);
                let month = text(month).and_then(parse_month)?;
                let in_year = |year: i16| {
                    let date = civil::Date::new(year, month, day.try_into().ok()?).ok()?;
                    let local = DateTime::from(date).checked_add(time).ok()?;
                    let at = zone.as_ref().unwrap_or(&self.zone).to_timestamp(local).ok()?;
                    since_1970(at)
                };
                let at = match number(year) {
                    Some(year @ ..100) => in_year(2000 + year as i16)?,
                    Some(year) => in_year(year.try_into().ok()?)?,
                    None => self.in_likeliest_year(in_year, previous)?,
                };
                (at, Scale::Dated { has_year: number(year).is_some(), has_zone: zone.is_some() })
            }
            (None, Some(_)) => {
                let behind = previous.map_or(Duration::ZERO, |stamp| stamp.at.saturating_sub(time));
                (time + DAY * behind.div_duration_f64(DAY).round() as u32, Scale::TimeOfDay)
            }
            (None, None) => (time, Scale::Uptime),
        };
        let resolution = Duration::from_nanos(resolution);
        Some(Stamp { at, resolution, scale, writer: StampAuthor::Server, is_stale: false })
    }

    /// The year that puts a date right after `previous`, else the latest that isn't in the future.
    fn in_likeliest_year(
        &self,
        in_year: impl Fn(i16) -> Option<Duration>,
        previous: Option<Stamp>,
    ) -> Option<Duration> {
        let beside_previous = previous.and_then(|previous| {
            let year = in_utc(previous.at)?.year();
            let mut dates = [year, year + 1, year - 1].into_iter().filter_map(&in_year);
            dates.find(|at| previous.at.abs_diff(*at) < NEARBY)
        });
        beside_previous.or_else(|| {
            // A day's grace, for a log from a zone that is ahead.
            let latest = self.today.checked_add(SignedDuration::from_hours(24)).ok()?;
            let this_year = TimeZone::UTC.to_datetime(latest).year();
            // Eight years reach a 29 February.
            let mut latest_first = (this_year - 8..=this_year).rev().filter_map(&in_year);
            latest_first.find(|&at| Some(at) <= since_1970(latest))
        })
    }
}

fn unix_time(text: &[u8]) -> Option<Stamp> {
    let text = str::from_utf8(text).ok()?;
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    // Seconds have had ten digits since 2001.
    if ![10, 13, 16, 19].contains(&whole.len()) || !whole.bytes().all(|byte| byte.is_ascii_digit())
    {
        return None;
    }
    let digits = format!("{whole}{fraction}");
    let nanos = format!("{digits:0<19.19}").parse().ok()?;
    Some(Stamp {
        at: Duration::from_nanos(nanos),
        resolution: Duration::from_nanos(10u64.pow(19 - digits.len().min(19) as u32)),
        scale: Scale::Dated { has_year: true, has_zone: true },
        writer: StampAuthor::Wrapper,
        is_stale: false,
    })
}

fn since_1970(time: Timestamp) -> Option<Duration> {
    time.duration_since(Timestamp::UNIX_EPOCH).try_into().ok()
}

fn parse_month(text: &str) -> Option<i8> {
    let by_name = |name| MONTHS.iter().position(|month| month.eq_ignore_ascii_case(name));
    text.parse().ok().or_else(|| Some(by_name(text.get(..3)?)? as i8 + 1))
}

/// `Z`, `UTC`, `+01`, `+0100` or `+01:00`.
fn parse_zone(text: &str) -> Option<TimeZone> {
    if matches!(text, "Z" | "UTC" | "GMT") {
        return Some(TimeZone::UTC);
    }
    let digits = i32::from(format!("{:0<5}", text.replace(':', "")).parse::<i16>().ok()?);
    Some(Offset::from_seconds(digits / 100 * 3600 + digits % 100 * 60).ok()?.to_time_zone())
}

#[derive(Debug)]
pub(crate) struct LogClock {
    pub(super) calendar: Calendar,
    /// The profile's `prefix` patterns that capture a time.
    prefix: Patterns,
    own: Unread,
    wrapper: Unread,
    /// The line of `own`'s latest time, up to the byte after its prefix. A busy server's next line begins alike.
    latest_head: Vec<u8>,
    /// Whose times count, once the server's markers have shown which they carry.
    chosen: Option<StampAuthor>,
}

/// Texts that may hold a timestamp, and the latest that was read before them.
#[derive(Debug, Default)]
struct Unread {
    bytes: Vec<u8>,
    texts: Vec<Range<usize>>,
    latest: Option<Stamp>,
}

impl Unread {
    fn push(&mut self, text: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&text[..text.len().min(HEAD_BYTES)]);
        self.texts.push(start..self.bytes.len());
    }

    fn read(
        &mut self,
        mut parse: impl FnMut(&[u8], Option<Stamp>) -> Option<Stamp>,
    ) -> Option<Stamp> {
        if self.texts.is_empty() {
            return self.latest;
        }
        let mut newest_first = self.texts.drain(..).rev().enumerate();
        let found = newest_first.find_map(|(age, text)| {
            Some(Stamp { is_stale: age > 0, ..parse(&self.bytes[text], self.latest)? })
        });
        self.bytes.clear();
        self.latest = found.or(self.latest.map(|stamp| Stamp { is_stale: true, ..stamp }));
        self.latest
    }

    fn is_in_use(&self) -> bool {
        self.latest.is_some() || !self.texts.is_empty()
    }
}

impl LogClock {
    pub(super) fn new(calendar: Calendar, prefix: &Patterns) -> Self {
        let prefix = prefix.capturing("second");
        Self {
            calendar,
            prefix,
            own: Unread::default(),
            wrapper: Unread::default(),
            latest_head: Vec::new(),
            chosen: None,
        }
    }

    pub(super) fn pass(&mut self, line: &Line<'_>) {
        match line.time {
            Some(Time::Written(text)) => self.wrapper.push(text),
            Some(Time::Seen(at)) => self.wrapper.latest = Some(Stamp::seen(at)),
            None if self.wrapper.is_in_use() => self.wrapper.push(b""),
            None => {}
        }
        self.own.push(line.text);
        if self.own.texts.len() >= MAX_UNREAD_LINES {
            self.now();
        }
    }

    /// The time of the latest line that has one.
    pub(super) fn now(&mut self) -> Option<Stamp> {
        let (calendar, prefix) = (&self.calendar, &self.prefix);
        let wrapper = self.wrapper.read(|text, last| calendar.wrapper_stamp(text, last));
        // A time that is on some lines only is another program's, and wraps nothing.
        let wraps = wrapper.is_some_and(|stamp| !stamp.is_stale && !is_stopgap(stamp));
        if self.chosen.map_or(wraps, |writer| writer == StampAuthor::Wrapper) {
            self.own.read(|_, _| None);
            return wrapper;
        }
        let head = &mut self.latest_head;
        let own = self.own.read(|text, last| {
            if last.is_some() && !head.is_empty() && text.starts_with(head) {
                return last;
            }
            let found = prefix.search(text)?;
            let stamp = calendar.own_stamp(&found, last)?;
            text.get(..=found.range().end).unwrap_or_default().clone_into(head);
            Some(stamp)
        });
        let Some(own) = own else { return wrapper };
        // A child that logs in JSON can fill the gaps, if no zone is in doubt.
        let fills_a_gap = |other: &Stamp| {
            own.is_stale
                && !other.is_stale
                && has_zone(own)
                && has_zone(*other)
                && other.at > own.at
        };
        Some(wrapper.filter(fills_a_gap).map_or(own, |other| Stamp { writer: own.writer, ..other }))
    }

    /// A load has to stay on the clock that its first step was timed by.
    pub(super) fn keep_to(&mut self, writer: StampAuthor) {
        self.chosen.get_or_insert(writer);
    }

    /// Forgets the time, which an unstamped line of another process must not inherit.
    pub(super) fn reset(&mut self) {
        (self.own, self.wrapper, self.chosen) = Default::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The stamps of these wrappers' times, read one after another on `today`.
    fn dates(today: &str, times: &[&str]) -> Vec<String> {
        let mut clock = LogClock::new(
            Calendar { today: today.parse().unwrap(), zone: TimeZone::UTC },
            &Patterns::default(),
        );
        let date = |time: &&str| {
            let line = Line { time: Some(Time::Written(time.as_bytes())), ..Line::default() };
            clock.pass(&line);
            let at = clock.now().unwrap().at;
            Timestamp::UNIX_EPOCH.checked_add(at).unwrap().to_string()
        };
        times.iter().map(date).collect()
    }

    #[test]
    fn a_missing_year_turns_at_new_year() {
        let times = ["12-31 23:59:59", "01-01 00:00:01", "12-31 23:59:58"];
        let expected = ["2025-12-31T23:59:59Z", "2026-01-01T00:00:01Z", "2025-12-31T23:59:58Z"];
        assert_eq!(dates("2026-03-01T00:00Z", &times), expected);
    }

    #[test]
    fn a_missing_year_is_never_in_the_future_and_holds_through_a_load() {
        let times = ["Mar  1 23:59:59", "Mar  2 00:00:01", "Jan  5 00:00:00", "Feb 29 00:00:00"];
        let years = dates("2027-03-01T00:00Z", &times).into_iter().map(|date| date[..4].to_owned());
        assert_eq!(Vec::from_iter(years), ["2027", "2027", "2027", "2024"]);
    }

    #[test]
    fn a_count_since_1970_is_read_in_any_unit() {
        let times = ["1773478800.25", "1773478800250", "1773478800250000", "1773478800250000000"];
        assert_eq!(dates("2026-03-01T00:00Z", &times), ["2026-03-14T09:00:00.25Z"; 4]);
    }

    #[test]
    fn zones_and_fractions_count() {
        let times = ["2026-01-02T03:04:05.25-03:30", "2026-01-02 03:04:05,5+0100"];
        let expected = ["2026-01-02T06:34:05.25Z", "2026-01-02T02:04:05.5Z"];
        assert_eq!(dates("2026-03-01T00:00Z", &times), expected);
    }
}
