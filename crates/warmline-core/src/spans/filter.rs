//! Lets start-up spans through to our layer, and changes nothing for the program's own.

use tracing::level_filters::LevelFilter;
use tracing::subscriber::Interest;
use tracing::{Level, Metadata};
use tracing_subscriber::layer::{Context, Filter};

use super::{LOAD_FIELD, PHASE_FIELD};

/// Whether this is a start-up span, or an event that can say that one failed.
pub fn is_start_up(site: &Metadata<'_>) -> bool {
    let has = |name| site.fields().field(name).is_some();
    if site.is_span() {
        has(PHASE_FIELD) || has(LOAD_FIELD)
    } else {
        *site.level() == Level::ERROR && has("error")
    }
}

/// Whether a layer of the subscriber `S` may have a filter of its own.
///
/// The subscriber from `tracing_subscriber::fmt()` panics on a per-layer filter, and can be
/// recognised only by its type's name.
pub fn takes_filters<S>() -> bool {
    !std::any::type_name::<S>().contains("tracing_subscriber::fmt::Subscriber")
}

#[derive(Debug)]
pub struct StartUpFilter;

impl<S> Filter<S> for StartUpFilter {
    fn enabled(&self, site: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        is_start_up(site)
    }

    fn callsite_enabled(&self, site: &'static Metadata<'static>) -> Interest {
        if is_start_up(site) { Interest::always() } else { Interest::never() }
    }

    /// Guards make their spans at any level. A higher hint would become the `log` crate's level
    /// too, and have every dependency format its `trace!` lines.
    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::OFF)
    }
}
