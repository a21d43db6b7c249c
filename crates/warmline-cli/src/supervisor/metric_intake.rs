//! `[METRICS]` lines into the cache. A series is matched to its declaration once, and then found by
//! its own text.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::{BuildHasher, Hasher};
use std::sync::{Arc, Mutex};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use warmline::__private::console;
use warmline::__private::drops::Reason;
use warmline::__private::inputs::Inputs;
use warmline::__private::store::{Registry, Series};
use warmline::__private::sync::lock;
use warmline::__private::text::shorten;
use warmline::__private::timeline::kept;
use warmline::__private::torchserve::metric_line::{self, Header, Split};

use super::matching::{self, RejectedLine, SeriesMatch};

const MAX_KNOWN_BYTES: usize = 8 << 20;
/// The memory that a known series takes beside its text.
const OVERHEAD_BYTES: usize = 128;
const MAX_WARNINGS: usize = 100;
const UNQUOTED: &str = "a [METRICS] line fits no declaration; it is not quoted, as the server printed none while it started and so it may be a user's text";

pub(super) struct MetricIntake {
    inputs: Arc<Inputs>,
    hasher: RandomState,
    known: HashTable<KnownSeries>,
    known_bytes: usize,
    /// The cache's revision when `known` was last emptied.
    revision: usize,
    /// Whether the lines may be text that a server's users sent, which no warning quotes.
    pub(super) may_be_users_text: bool,
}

struct KnownSeries {
    text: [Box<[u8]>; 2],
    target: LineTarget,
}

enum LineTarget {
    Series {
        series: Arc<Series>,
        units: (f64, f64),
    },
    Refused(Reason),
    /// The value is how many lines a client has dropped.
    ClientDrops,
}

impl fmt::Debug for MetricIntake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MetricIntake").field("known", &self.known.len()).finish_non_exhaustive()
    }
}

fn hash(hasher: &RandomState, text: [&[u8]; 2]) -> u64 {
    let mut hasher = hasher.build_hasher();
    text.into_iter().for_each(|part| hasher.write(part));
    hasher.finish()
}

impl MetricIntake {
    pub(super) fn new(inputs: Arc<Inputs>) -> Self {
        Self {
            inputs,
            hasher: RandomState::default(),
            known: HashTable::new(),
            known_bytes: 0,
            revision: 0,
            may_be_users_text: false,
        }
    }

    pub(super) fn record(&mut self, line: &[u8]) {
        let Some(split) = metric_line::split(line) else {
            return self.refuse_unreadable(line);
        };
        let revision = self.inputs.cache.revision();
        if revision != self.revision || self.known_bytes > MAX_KNOWN_BYTES {
            self.known = HashTable::new();
            self.known_bytes = 0;
            self.revision = revision;
        }
        let hashed = hash(&self.hasher, split.series);
        let is_same = |known: &KnownSeries| {
            *known.text[0] == *split.series[0] && *known.text[1] == *split.series[1]
        };
        match self.known.find(hashed, is_same) {
            Some(known) => self.deliver(&known.target, &split),
            None => self.learn(line, hashed, &split),
        }
    }

    #[inline]
    fn deliver(&self, target: &LineTarget, line: &Split<'_>) {
        let drops = self.inputs.cache.drops();
        match (target, metric_line::number(line.value)) {
            (LineTarget::Series { series, units: (from, to) }, Some(value)) => {
                series.record_for(if from == to { value } else { value * from / to }, line.request);
            }
            (LineTarget::Series { series, .. }, None) => {
                let value = || kept(&String::from_utf8_lossy(line.value), 60);
                let message = || self.quoting(format!("`{}` is not a number", value()));
                series.profile.report(Reason::BadValue, message)
            }
            (LineTarget::Refused(reason), _) => drops.count(*reason, 1),
            (LineTarget::ClientDrops, lines) => {
                let message = || "a worker dropped metric lines while we were not reading";
                drops.report(Reason::ClientDropped, lines.unwrap_or(1.0) as usize, message);
            }
        }
    }

    #[cold]
    fn learn(&mut self, line: &[u8], hashed: u64, split: &Split<'_>) {
        let Some(header) = Header::parse(split.series) else {
            return self.refuse_unreadable(line);
        };
        let target = self.target(&header);
        self.deliver(&target, split);
        // An overflow is looked up again each time, so that each is counted.
        if !matches!(&target, LineTarget::Series { series, .. } if series.is_overflow()) {
            self.known_bytes += line.len() + OVERHEAD_BYTES;
            let rehash = |known: &KnownSeries| hash(&self.hasher, [&known.text[0], &known.text[1]]);
            self.known.insert_unique(
                hashed,
                KnownSeries { text: split.series.map(Box::from), target },
                rehash,
            );
        }
    }

    fn target(&self, header: &Header) -> LineTarget {
        if header.dropped && !self.may_be_users_text {
            return LineTarget::ClientDrops;
        }
        match matching::fit(&self.inputs.cache, header) {
            Ok(SeriesMatch { binding, values, units, caveat }) => {
                if let Some(caveat) = caveat {
                    self.warn(Reason::WrongDimensions, caveat);
                }
                let values: Vec<_> = values.iter().map(String::as_str).collect();
                LineTarget::Series { series: binding.series(&values), units }
            }
            Err(RejectedLine { reason, message }) => {
                self.warn(reason, message);
                LineTarget::Refused(reason)
            }
        }
    }

    /// TorchServe's worker reports its own errors under the same prefix, so the text is worth showing.
    #[cold]
    fn refuse_unreadable(&self, line: &[u8]) {
        let start = || kept(&String::from_utf8_lossy(line), 200);
        let message = || self.quoting(format!("not a metric line: [METRICS]{}", start()));
        self.inputs.cache.drops().report(Reason::BadLine, 1, message);
    }

    fn quoting(&self, message: String) -> String {
        if self.may_be_users_text { UNQUOTED.into() } else { message }
    }

    /// Warns of each problem once, and of any beyond the first hundred at most once a minute.
    fn warn(&self, reason: Reason, message: String) {
        // For the whole process, as a hundred workers make the same mistake.
        static WARNED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        let message = shorten(self.quoting(message), 500);
        let mut warned = lock(&WARNED);
        if warned.len() >= MAX_WARNINGS {
            self.inputs.cache.drops().report(reason, 0, || message);
        } else if warned.insert(message.clone()) {
            console::warn(message);
        }
    }
}
