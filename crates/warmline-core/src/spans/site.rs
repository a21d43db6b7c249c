//! Call sites of start-up spans.
//!
//! `tracing::span!` asks the subscriber's filters first, and `RUST_LOG=warn` would answer no. So
//! these spans are made from their metadata directly.

use tracing::field::Value;
use tracing::subscriber::NoSubscriber;
use tracing::{Metadata, Span};

use crate::tracker::is_in_an_observer;

/// A `&'static Metadata` whose first field is `$marker`.
#[doc(hidden)]
#[macro_export]
macro_rules! __startup_site {
    ($name:expr, $target:expr, $level:expr, [$marker:expr $(, $field:expr)*]) => {{
        use $crate::__macro::{tracing, tracing_core};
        static __CALLSITE: tracing_core::callsite::DefaultCallsite =
            tracing_core::callsite::DefaultCallsite::new(&__METADATA);
        static __METADATA: tracing::Metadata<'static> = tracing_core::metadata! {
            name: $name,
            target: $target,
            level: $level,
            fields: &[$marker $(, $field)*, $crate::spans::GUARD_FIELD],
            callsite: &__CALLSITE,
            kind: tracing::metadata::Kind::SPAN,
        };
        &__METADATA
    }};
}

/// The fields that `Span::record` can set on a guard's span are those that we interpret.
pub(super) static GUARD_PHASE: &Metadata<'static> = __startup_site!(
    "phase",
    crate::SCOPE,
    tracing::Level::INFO,
    [super::PHASE_FIELD, "source", "bytes", "device", "cache"]
);

pub(super) static GUARD_LOAD: &Metadata<'static> = __startup_site!(
    crate::timeline::LOAD_SPAN,
    crate::SCOPE,
    tracing::Level::INFO,
    [super::LOAD_FIELD]
);

/// Where a new span goes in the tree.
#[derive(Clone, Debug)]
pub enum Parent {
    /// Under the span that is entered.
    Current,
    /// Under this span, or under none.
    Given(Option<tracing::Id>),
}

pub(super) fn new_span(site: &'static Metadata<'static>, marker: &str, parent: Parent) -> Span {
    let Some(field) = site.fields().iter().next().filter(|_| !is_in_an_observer()) else {
        return Span::none();
    };
    // The result of `enabled` is ignored, but per-layer filters make their decision during that
    // call.
    let has_a_subscriber = tracing::dispatcher::get_default(|dispatch| {
        dispatch.enabled(site);
        !dispatch.is::<NoSubscriber>()
    });
    // With no subscriber, `tracing` may write the span to the program's `log` logger.
    if !has_a_subscriber {
        return Span::none();
    }
    let values = [(&field, Some(&marker as &dyn Value))];
    let values = site.fields().value_set(&values);
    match parent {
        Parent::Current => Span::new(site, &values),
        Parent::Given(parent) => Span::child_of(parent, site, &values),
    }
}
