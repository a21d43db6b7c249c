//! The sinks: Prometheus, OTLP, files and our routes.
#![allow(missing_docs, reason = "public only for the `warmline` command")]

mod accept;
pub(crate) mod background;
pub(crate) mod callbacks;
pub(crate) mod collected;
pub(crate) mod exposition;
mod files;
mod flushes;
mod foreign;
mod gzip;
pub(crate) mod lanes;
mod listener;
pub(crate) mod logs;
mod otlp;
#[cfg(any(feature = "otlp-http", feature = "otlp-grpc"))]
mod otlp_metrics;
pub(crate) mod pipeline;
pub(crate) mod programs_spans;
mod push;
mod replay;
pub(crate) mod routes;
mod span_data;
pub(crate) mod spans;
pub(crate) mod wakeups;

#[cfg(any(feature = "otlp-http", feature = "otlp-grpc"))]
pub use otlp::connect::proxies_from_environment;
pub use replay::{export_traces, export_traces_patiently, traces_have_a_destination};
