//! The loads that a log's report lines add up to.

use warmline::__private::report::Load;
use warmline::__private::timeline::{MAX_SPANS, Outcome};

use super::{LINE_START, ReportLine};

const MAX_LOADS: usize = 100;

#[derive(Debug, Default)]
pub(crate) struct Reported {
    pub(crate) loads: Vec<Load>,
    /// Whether `run` exports their spans itself.
    pub(crate) is_exported: bool,
}

impl Reported {
    pub(crate) fn is_line(text: &[u8]) -> bool {
        text.starts_with(LINE_START)
    }

    pub(crate) fn add(&mut self, text: &[u8]) {
        let Ok(line) = serde_json::from_slice::<ReportLine>(text) else { return };
        self.is_exported |= line.warmline_exports;
        for open in self.loads.iter_mut().filter(|load| load.outcome == Outcome::Incomplete) {
            open.spans.retain(|span| !line.gone.contains(&span.id));
        }
        for load in line.loads {
            let id = |load: &Load| load.spans.first().map(|root| root.id.clone());
            match self.loads.iter().position(|known| id(known) == id(&load)) {
                Some(known) => merge(&mut self.loads[known], load),
                None if self.loads.len() < MAX_LOADS => self.loads.push(load),
                None => {}
            }
        }
    }
}

fn merge(known: &mut Load, mut newer: Load) {
    if known.outcome != Outcome::Incomplete {
        return;
    }
    if newer.outcome == Outcome::Incomplete {
        // A parent stays ahead of its children.
        let mut spans = std::mem::take(&mut known.spans);
        for span in newer.spans {
            match spans.iter().position(|earlier| earlier.id == span.id) {
                Some(earlier) => spans[earlier] = span,
                None if spans.len() < MAX_SPANS => spans.push(span),
                None => {}
            }
        }
        newer.spans = spans;
    }
    *known = newer;
}
