//! The request metrics that every model server needs.
//!
//! `RequestLayer` measures what HTTP and gRPC show. [`Model`] and its [`Request`]s measure what it doesn't:
//! the queue, the batch and the tokens.
//!
//! The metrics have OpenTelemetry's HTTP, RPC and GenAI names, or TorchServe's if the metrics file
//! has a `ts_metrics` section.

#[cfg(feature = "tower")]
mod exchange;
#[cfg(feature = "tower")]
mod grpc;
#[cfg(feature = "tower")]
mod layer;
mod model;
mod request;
#[cfg(feature = "tower")]
mod response;
#[cfg(feature = "tower")]
mod route;
#[cfg(feature = "tower")]
mod span;

use std::sync::{Arc, OnceLock};

#[cfg(feature = "tower")]
pub use layer::{RequestLayer, RequestService};
pub use model::{Batch, Model};
pub use request::Request;
#[cfg(feature = "tower")]
pub use response::{ResponseBody, ResponseFuture};

use crate::inputs::Inputs;

/// A value that is made on first use after telemetry is set up, so that its owner can be built
/// before `init`.
#[derive(Debug)]
struct OnceRunning<T>(OnceLock<T>);

impl<T> OnceRunning<T> {
    fn new() -> Self {
        Self(OnceLock::new())
    }

    #[inline]
    fn get(&self, make: impl FnOnce(Arc<Inputs>) -> T) -> Option<&T> {
        let first_time = || Inputs::current().map(|inputs| self.0.get_or_init(|| make(inputs)));
        self.0.get().or_else(first_time)
    }
}
