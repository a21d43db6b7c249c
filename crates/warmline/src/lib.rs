//! OpenTelemetry for model servers: start-up explained step by step, and metrics that cost almost
//! nothing to record.
//!
//! ```no_run
//! # struct Files;
//! #[tokio::main]
//! async fn main() -> anyhow::Result<()> {
//!     let _telemetry = warmline::init("embedder")?; // reads the environment; flushes on drop
//!     start("all-MiniLM-L6-v2").await
//! }
//!
//! #[warmline::instrument(load = model)] // one load of one model: a trace, and a waterfall
//! async fn start(model: &str) -> anyhow::Result<()> {
//!     let files = download(model).await?;
//!     // …
//! #   Ok(())
//! }
//!
//! #[warmline::instrument(phase = "download", fields(source = "hub"))]
//! async fn download(model: &str) -> anyhow::Result<Files> {
//!     // …
//! #   Ok(Files)
//! }
//! ```
//!
//! | to | use |
//! |---|---|
//! | set up | [`init`], or [`builder`] with your own subscriber or server |
//! | explain a start-up | [`macro@instrument`], or [`load`] with [`phase`] or [`step`]; and [`annotate`] and [`progress`] |
//! | go on with a start-up in a child process | [`hand_off`] |
//! | time a function | [`macro@instrument`] |
//! | record your own metrics | [`metrics`] |
//! | measure requests | [`serving`] |
//! | test all this | `testing`, behind the feature of that name |
//!
//! Recording never returns an error, panics, or waits for a network. Set-up, declaring or looking up
//! a metric, and [`hand_off`] can return errors.
//!
//! # Stability
//!
//! A program written against this crate keeps working in later releases. The exceptions are
//! [`otel`] and the [`Builder`] methods that take its types, which follow upstream's releases,
//! and items hidden from these docs. The API also
//! names types of `tracing` 0.1, `tracing-subscriber` 0.3, `tower-layer` and `tower-service` 0.3,
//! `prometheus` 0.14, `metrics` 0.23 to 0.25,
//! and version 1 of `bytes`, `http`, `http-body`, `serde_json` and `tokio`, and stays on those.

#![warn(missing_docs)]
#![cfg_attr(
    not(test),
    warn(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stderr)
)]

mod cache;
mod env;
mod error;
mod export;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
#[cfg(all(feature = "host", target_os = "linux"))]
mod host;
mod inputs;
mod load_metrics;
pub mod metrics;
pub mod otel;
mod render;
mod report;
pub mod serving;
mod settings;
mod setup;
mod span_ids;
#[cfg(feature = "testing")]
pub mod testing;
mod torchserve;
mod traces;
mod wire;

pub use error::InitError;
pub use export::routes::{Routes, RoutesBody};
pub use settings::otlp::Protocol;
pub use setup::{Builder, Spawn, Telemetry, builder, hand_off, init, unload};
pub use torchserve::Mode;
#[doc(hidden)]
pub use warmline_core::__macro;
#[doc(inline)]
pub use warmline_core::{Guard, annotate, instrument, load, phase, progress, ready, step};

/// All that the `warmline` command uses beyond the API. It is outside the API's promise.
#[doc(hidden)]
pub mod __private {
    pub mod cache {
        pub use crate::cache::Cache;
    }
    pub mod console {
        pub use warmline_core::console::{flush, print, warn};
    }
    pub mod declarations {
        pub use warmline_declarations::{
            Declaration, Declarations, Fields, HOSTNAME, Kind, Loaded, Node, Place, Problem,
            Section, Walk, read_file,
        };
        pub mod units {
            pub use warmline_declarations::units::{UNKNOWN, bytes_in_log, sizes};
        }
    }
    pub mod drops {
        pub use warmline_core::drops::{Drops, Reason};
    }
    pub mod export {
        #[cfg(any(feature = "otlp-http", feature = "otlp-grpc"))]
        pub use crate::export::proxies_from_environment;
        pub use crate::export::{
            export_traces, export_traces_patiently, traces_have_a_destination,
        };
    }
    pub mod ids {
        pub use warmline_core::ids::{Ids, SpanId, new_span_id};
    }
    pub mod inputs {
        pub use crate::inputs::Inputs;
    }
    pub mod render {
        pub use warmline_core::render::wrapped;

        pub use crate::render::{frame, open_steps, page, section, stall_block, tick, waterfall};
    }
    pub mod report {
        pub use crate::report::{Failure, Load, Report, Span};
    }
    pub mod secrets {
        pub use warmline_core::secrets::{redacted, redacted_command, redacted_words};
    }
    pub mod setup {
        pub use crate::setup::{Supervision, Watched};
    }
    pub mod store {
        pub use warmline_core::store::{Binding, Error, Registry, Series, position};
    }
    pub mod sync {
        pub use warmline_core::sync::lock;
    }
    pub mod text {
        pub use warmline_core::text::{one_line, shorten, without_escapes};
    }
    pub mod timeline {
        pub use warmline_core::timeline::{
            Attribute, Attributes, BOOT, CODE_FILE, CODE_FUNCTION, CODE_LINE, CONTAINER_START,
            CRITICAL, Ending, Event, FIRST_REQUEST, Frame, HINT, HINT_SAVES, Intervals, LOAD_SPAN,
            MAX_SPANS, MAX_TEXT_BYTES, MISSED_MARKER, MOSTLY_IN, OTHER, Outcome, PROCESS_PID,
            PROCESS_TITLE, Part, ProcessState, Progress, RANK, RELOAD, ROOT, SAMPLED, SERVER, Span,
            SpanIndex, Stall, THREAD_ID, Timeline, Times, UNATTRIBUTED, VERSION, WAITS_ON,
            Whereabouts, is_installed, kept, kept_name, short_path,
        };
        pub mod evidence {
            pub use warmline_core::timeline::evidence::{
                CPU_SECONDS, FILESYSTEM, QUEUED_SECONDS, READING_SECONDS, THROTTLED_SECONDS, Usage,
                WeightFile, is_remote, seconds,
            };
        }
    }
    pub mod torchserve {
        pub mod metric_line {
            pub use crate::torchserve::metric_line::{Header, Split, number, split};
        }
    }
    pub mod tracker {
        pub use warmline_core::tracker::{Inference, Key, LoadId, LoadView, NewLoad, Tracker};
    }
    pub mod usage {
        pub use warmline_core::usage::{Cgroup, MemoryLimit};
        #[cfg(target_os = "linux")]
        pub use warmline_core::usage::{add_machine, add_threads, thread_cpu};
    }
    pub mod wire {
        pub use crate::wire::{
            Id, LINKED_TRACEPARENT, METRICS_PREFIX, PARENT_TRACEPARENT, PHASE_PREFIX, PhaseLine,
            SOCKET_VARIABLE, Verb, parse_traceparent, traceparent,
        };
    }
}
