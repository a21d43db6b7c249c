//! Trace and span ids.

use std::hash::{BuildHasher, RandomState};

/// A span's id, which is unique in its trace.
pub type SpanId = u64;

/// A span, and the trace that it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ids {
    pub trace: u128,
    pub span: SpanId,
}

impl Ids {
    /// The root of a new trace.
    pub fn random() -> Self {
        let trace = (u128::from(new_span_id()) << 64) | u128::from(new_span_id());
        Self { trace, span: new_span_id() }
    }
}

/// A random span id, never zero.
pub fn new_span_id() -> SpanId {
    // Each `RandomState` has keys of its own, seeded by the system.
    RandomState::new().hash_one(()).max(1)
}

/// A sampled span, as W3C Trace Context writes it.
pub fn traceparent(Ids { trace, span }: Ids) -> String {
    format!("00-{trace:032x}-{span:016x}-01")
}

pub fn parse_traceparent(text: &str) -> Option<Ids> {
    let mut parts = text.split('-').skip(1);
    let trace = u128::from_str_radix(parts.next()?, 16).ok()?;
    let span = u64::from_str_radix(parts.next()?, 16).ok()?;
    (trace != 0 && span != 0).then_some(Ids { trace, span })
}
