//! Why a metric can't be declared or used.

use std::fmt;

use warmline_declarations::{Declaration, Kind};

/// Why a metric can't be declared, or a handle made.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// Telemetry has not been set up.
    NotInitialized,
    /// No metric has this name, and auto-detection is off.
    #[non_exhaustive]
    Undeclared {
        /// The name that was asked for.
        name: String,
        /// A declared name that is close to it.
        similar: Option<String>,
    },
    /// The metric is of another kind.
    #[non_exhaustive]
    WrongKind {
        /// The metric.
        name: String,
        /// The metric's kind, as a metrics file writes it.
        declared: &'static str,
        /// The kind that was asked for.
        wanted: &'static str,
    },
    /// A dimension is missing, repeated or not declared.
    #[non_exhaustive]
    WrongDimensions {
        /// The metric.
        name: String,
        /// The metric's dimensions.
        declared: Vec<String>,
        /// The dimensions that the caller named.
        given: Vec<String>,
    },
    /// The declaration breaks a rule or a limit.
    #[non_exhaustive]
    Invalid {
        /// The metric.
        name: String,
        /// What is wrong, and the fix.
        problem: String,
    },
}

// Constructors for `warmline`, which can't build a `#[non_exhaustive]` variant itself.
#[doc(hidden)]
impl Error {
    pub fn undeclared(name: &str, similar: Option<&str>) -> Self {
        Self::Undeclared { name: name.into(), similar: similar.map(String::from) }
    }

    pub fn wrong_kind(metric: &Declaration, wanted: Kind) -> Self {
        let name = metric.name.clone();
        Self::WrongKind { name, declared: metric.kind.key(), wanted: wanted.key() }
    }

    pub fn wrong_dimensions(metric: &Declaration, given: &[&str]) -> Self {
        Self::WrongDimensions {
            name: metric.name.clone(),
            declared: metric.dimensions.clone(),
            given: given.iter().map(|&name| name.into()).collect(),
        }
    }

    pub fn invalid(name: &str, problem: String) -> Self {
        Self::Invalid { name: name.into(), problem }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotInitialized => {
                write!(f, "metrics are not set up yet; call `warmline::init` first")
            }
            Self::Undeclared { name, similar: Some(similar) } => {
                write!(f, "metric `{name}` is not declared; did you mean `{similar}`?")
            }
            Self::Undeclared { name, similar: None } => write!(
                f,
                "metric `{name}` is not declared; \
                 declare it, as in WARMLINE_METRICS_CONFIG, or set WARMLINE_AUTO_DETECT=true"
            ),
            Self::WrongKind { name, declared, wanted } => {
                write!(f, "metric `{name}` is declared under `{declared}`, not `{wanted}`")
            }
            Self::WrongDimensions { name, declared, given } => {
                write!(f, "metric `{name}` has the dimensions {declared:?}, not {given:?}")
            }
            Self::Invalid { name, problem } => {
                write!(f, "cannot declare metric `{name}`: {problem}")
            }
        }
    }
}

impl std::error::Error for Error {}
