//! What the start waits for from outside the server: the probe, and then the request.

use std::time::{Duration, Instant};

use warmline::__private::ids::new_span_id;
use warmline::__private::timeline::{
    Attribute, Attributes, Ending, Event, FIRST_REQUEST, Outcome, Part,
};

use super::Loads;
use crate::judge::{Gate, Observation, Turn};

const SECOND_REQUEST_SECONDS: &str = "second_request_seconds";

/// Where `--request` stands.
#[derive(Default)]
pub(super) struct RequestState {
    /// Parts of the request's body and headers, which the server may quote in an error.
    pub(super) private: Vec<String>,
    /// When the first request was answered. Set only while the second is out.
    pub(super) answered: Option<Instant>,
}

impl Loads {
    pub(crate) fn expect_request(&mut self) {
        self.request = Some(RequestState::default());
    }

    /// Says whether another server, which was up before the child, is answering the probe.
    pub(crate) fn distrust_probe(&mut self, is_distrusted: bool) {
        if self.judge.gate().is_probing() {
            self.judge.set_gate(if is_distrusted {
                Gate::AnsweredByAnother
            } else {
                Gate::Probing
            });
        }
    }

    pub(crate) fn probe_succeeded(&mut self, at: Instant) {
        if self.judge.gate().is_probing() {
            let at = self.uptime(at);
            let gate = if self.request.is_some() {
                Gate::RequestDue { since: at }
            } else {
                Gate::Passed { at }
            };
            self.judge.set_gate(gate);
            self.settle();
        }
    }

    /// Begins `first_request` if its turn has come. No reason will quote the `private` texts.
    pub(crate) fn begin_request(&mut self, private: &[String]) -> Turn {
        self.settle();
        let at = self.now();
        let turn = self.judge.begin_request(self.uptime(at));
        self.follow_judge();
        if matches!(turn, Turn::Now) {
            self.request = Some(RequestState { private: private.into(), answered: None });
            for index in self.at_gate() {
                let span = *self.open[index].request.insert(new_span_id());
                let (name, phase) = (FIRST_REQUEST.into(), FIRST_REQUEST.into());
                let attributes = Attributes::default();
                self.record_own_step(
                    index,
                    Event::Begin { span, parent: Part::Load, name, phase, at, attributes },
                );
            }
        }
        turn
    }

    pub(crate) fn request_failed(&mut self, at: Instant, reason: &str) {
        let at = self.uptime(at);
        for load in self.judge.loads_at_gate() {
            self.judge.report(
                load,
                Observation::GaveUp(Ending::because(Outcome::Error, reason)),
                at,
            );
        }
        self.judge.set_gate(Gate::Passed { at });
        self.settle();
    }

    pub(crate) fn request_answered(&mut self, answered: Instant) {
        self.request.get_or_insert_default().answered = Some(answered);
    }

    /// When the first request had its answer, if the second is out.
    pub(super) fn repeating_since(&self) -> Option<Instant> {
        self.request.as_ref()?.answered
    }

    /// Takes the second request's time, or why there is none.
    pub(crate) fn request_repeated(&mut self, second: Result<Duration, String>) {
        let Some(answered) = self.request.as_mut().and_then(|request| request.answered.take())
        else {
            return;
        };
        // A line is timed when it is read, which can be a moment after the answer.
        let at = answered.max(self.began + self.judge.last_step_at_gate());
        self.judge.set_gate(Gate::Passed { at: self.uptime(at) });
        for index in self.at_gate() {
            let Some(span) = self.open[index].request.take() else { continue };
            let key = self.open[index].key;
            let mut attributes = Attributes::default();
            match &second {
                Ok(time) => {
                    attributes.set(SECOND_REQUEST_SECONDS, Attribute::Float(time.as_secs_f64()))
                }
                Err(why) => _ = self.record(key, Event::Note(format!("The second request {why}."))),
            }
            let (part, ending) = (Part::Span(span), Outcome::Ok.into());
            self.record(key, Event::End { part, began: None, at, ending, attributes });
        }
        self.settle();
    }

    /// The indices of the open loads that the gate holds.
    fn at_gate(&self) -> Vec<usize> {
        self.judge.loads_at_gate().into_iter().filter_map(|id| self.index_of(id)).collect()
    }
}
