//! What metrics exist: given in code or read from YAML, checked, and changed by views.
//!
//! The crate is separate so that the compiler, through `metrics::from_yaml!`, and a running program
//! read a file with the same code. Use it through `warmline`; nothing here is stable.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod declaration;
#[cfg(feature = "yaml")]
mod file;
pub mod naming;
#[cfg(feature = "yaml")]
pub mod spelling;
pub mod text;
pub mod units;

pub use declaration::{
    DEFAULT_BUCKETS, DEFAULT_MAX_SERIES, Declaration, HOSTNAME, Kind, OVERFLOW, Section, Shape,
    UNKNOWN_UNIT,
};
#[cfg(feature = "yaml")]
pub use file::{
    Aggregation, Candidate, Declarations, DimensionFilter, Fault, Fields, Loaded, Names, Node,
    Place, Problem, Selector, View, Walk, decode, faults, read_file, shape_of, to_yaml,
    view_faults,
};

/// The target of our spans, and our instrumentation scope.
pub const SCOPE: &str = "warmline";
