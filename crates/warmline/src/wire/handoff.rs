//! The value of `WARMLINE_HANDOFF`: a load, on its way from a launcher to the process that it starts.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use warmline_core::ids::{Ids, SpanId};
use warmline_core::timeline::{
    Attributes, Event, LOAD_SPAN, Outcome, Part, ROOT, Span, SpanIndex, Timeline,
};

pub(crate) const VARIABLE: &str = "WARMLINE_HANDOFF";
const VERSION: u32 = 1;
const MAX_BYTES: usize = 32 << 10;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Handoff {
    version: u32,
    model: String,
    traceparent: String,
    started_at: SystemTime,
    /// How far into the load the hand-off was.
    after: Duration,
    attributes: Attributes,
    phases: Vec<HandoffPhase>,
    launcher: u32,
    /// The folder of a file that only one process can remove. Variables are inherited by every
    /// descendant, and by every restart under a shell.
    ticket_in: Option<PathBuf>,
}

/// Times are in microseconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "PhaseRow")]
struct HandoffPhase {
    id: SpanId,
    parent: SpanIndex,
    name: String,
    phase: String,
    start: u64,
    end: u64,
    outcome: Outcome,
    attributes: Attributes,
}

/// A phase is written as an array, as the variable has little room. serde reads a struct from one.
type PhaseRow = (SpanId, SpanIndex, String, String, u64, u64, Outcome, Attributes);

impl From<HandoffPhase> for PhaseRow {
    fn from(
        HandoffPhase { id, parent, name, phase, start, end, outcome, attributes }: HandoffPhase,
    ) -> Self {
        (id, parent, name, phase, start, end, outcome, attributes)
    }
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

impl Handoff {
    /// Spans that are still open count as ending `after` the load's start.
    pub(crate) fn new(load: &Timeline, after: Duration) -> Self {
        let micros = |time: Duration| time.as_micros() as u64;
        let phases = load.spans().iter().filter_map(|span| {
            let (end, outcome) =
                span.end.map_or((after, Outcome::Ok), |end| (end, span.ending.outcome));
            Some(HandoffPhase {
                id: span.id,
                parent: span.parent?,
                name: span.name.clone(),
                phase: span.phase.clone()?,
                start: micros(span.start),
                end: micros(end),
                outcome,
                attributes: span.attributes.clone(),
            })
        });
        let mut handoff = Self {
            version: VERSION,
            model: load.model.clone(),
            traceparent: super::traceparent(load.ids()),
            started_at: load.started_at,
            after,
            attributes: load.root().attributes.clone(),
            phases: phases.collect(),
            launcher: std::process::id(),
            ticket_in: Some(std::env::temp_dir()),
        };
        let issued =
            handoff.ticket().is_some_and(|ticket| std::fs::File::create_new(ticket).is_ok());
        if !issued {
            handoff.ticket_in = None;
        }
        handoff
    }

    pub(crate) fn traceparent(&self) -> &str {
        &self.traceparent
    }

    fn ticket(&self) -> Option<PathBuf> {
        let span_id = super::parse_traceparent(&self.traceparent)?.span;
        Some(self.ticket_in.as_ref()?.join(format!("warmline-handoff-{span_id:016x}")))
    }

    pub(crate) fn cancel(&self) {
        let _ = self.ticket().map(std::fs::remove_file);
    }

    /// The variable's value, and how many phases did not fit. Attributes are the first to go.
    pub(crate) fn encode(&mut self) -> (String, usize) {
        let all = self.phases.len();
        let mut has_attributes = true;
        loop {
            let json = serde_json::to_string(self).unwrap_or_default();
            if json.len() <= MAX_BYTES || (!has_attributes && self.phases.is_empty()) {
                return (json, all - self.phases.len());
            }
            if !std::mem::take(&mut has_attributes) {
                self.phases.truncate(self.phases.len() * 3 / 4);
                continue;
            }
            for facts in self
                .phases
                .iter_mut()
                .map(|phase| &mut phase.attributes)
                .chain([&mut self.attributes])
            {
                facts.retain(|key| key == "cache");
            }
        }
    }

    pub(crate) fn parse(json: &str, now: SystemTime) -> Result<Self, String> {
        if json.len() > MAX_BYTES {
            return Err(damaged(&"over 32 KiB"));
        }
        match serde_json::from_str(json).map_err(|error| damaged(&error))? {
            Versioned { version: VERSION } => {}
            Versioned { version } => {
                return Err(format!("it has version {version}, and this build reads {VERSION}"));
            }
        }
        let handoff: Self = serde_json::from_str(json).map_err(|error| damaged(&error))?;
        let age = now.duration_since(handoff.started_at).ok();
        if age.is_none_or(|age| handoff.after.saturating_sub(age) > Duration::from_secs(1)) {
            return Err("its times are in the future".into());
        }
        Ok(handoff)
    }

    /// Takes the load over. Returns it, and how far into it the hand-off was.
    pub(crate) fn claim(json: &str, now: SystemTime) -> Result<(Timeline, Duration), String> {
        let handoff = Self::parse(json, now)?;
        let is_ours = match handoff.ticket().map(std::fs::remove_file) {
            Some(Ok(())) => true,
            Some(Err(error)) if error.kind() == std::io::ErrorKind::NotFound => false,
            _ => is_child_of(handoff.launcher),
        };
        if !is_ours {
            return Err("another process has taken that load".into());
        }
        let after = handoff.after;
        Ok((handoff.into_timeline().ok_or_else(|| damaged(&"its ids don't fit together"))?, after))
    }

    pub(crate) fn into_timeline(self) -> Option<Timeline> {
        let Ids { trace: trace_id, span: id } = super::parse_traceparent(&self.traceparent)?;
        let root = Span { attributes: self.attributes, ..Span::new(id, LOAD_SPAN, Duration::ZERO) };
        let mut load = Timeline::new(self.model, trace_id, self.started_at, root);
        let time = |micros| Duration::from_micros(micros).min(self.after);
        for HandoffPhase { id, parent, name, phase, start, end, outcome, attributes } in self.phases
        {
            let parent =
                if parent == ROOT { Part::Load } else { Part::Span(load.spans().get(parent)?.id) };
            load.apply(Event::Begin { span: id, parent, name, phase, at: time(start), attributes })
                .ok()?;
            load.apply(Event::end(Part::Span(id), time(end), outcome.into())).ok()?;
        }
        Some(load)
    }
}

fn damaged(why: &dyn std::fmt::Display) -> String {
    format!("it is damaged: {why}")
}

#[cfg(unix)]
fn is_child_of(process: u32) -> bool {
    std::os::unix::process::parent_id() == process
}

#[cfg(not(unix))]
fn is_child_of(_: u32) -> bool {
    true
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use warmline_core::timeline::fixtures::{attributes, ms};

    use super::*;

    fn launched(phases: u64) -> Timeline {
        let root = Span::new(warmline_core::ids::new_span_id(), LOAD_SPAN, ms(0));
        let mut load = Timeline::new("m".into(), 7, SystemTime::UNIX_EPOCH, root);
        for nth in 0..phases {
            let span = load.open(ROOT, "download", nth);
            load.stated(span, attributes(json!({"cache": "miss", "file": "x".repeat(200)})));
            load.ended(span, ms(nth + 1), Outcome::Ok.into());
        }
        load
    }

    fn claim(json: &str) -> Result<Timeline, String> {
        Handoff::claim(json, SystemTime::UNIX_EPOCH + ms(60_000)).map(|(load, _)| load)
    }

    #[test]
    fn a_load_arrives_whole_and_only_once() {
        let load = launched(3);
        let (json, left_out) = Handoff::new(&load, ms(3)).encode();
        assert_eq!((claim(&json), left_out), (Ok(load), 0));
        assert_eq!(claim(&json).unwrap_err(), "another process has taken that load");
    }

    #[test]
    fn a_large_load_gives_up_attributes_before_phases() {
        for (phases, fits) in [(300, true), (3000, false)] {
            let (json, left_out) = Handoff::new(&launched(phases), ms(phases)).encode();
            let load = claim(&json).unwrap();
            assert_eq!(
                (load.cache(), left_out == 0, json.len() <= MAX_BYTES),
                ("miss", fits, true)
            );
            assert_eq!(load.spans().len() - 1 + left_out, phases as usize);
        }
    }

    #[test]
    fn a_damaged_value_is_refused_with_its_reason() {
        let mut late = Handoff::new(&launched(1), ms(3_600_000));
        late.cancel();
        for (json, reason) in
            [("{", "damaged"), (r#"{"version":9}"#, "version 9"), (&late.encode().0, "future")]
        {
            assert!(claim(json).unwrap_err().contains(reason), "{json}");
        }
    }
}
