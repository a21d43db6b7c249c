//! What `#[instrument]` expands to. Public for that alone.

mod call;
pub mod probe;
mod returned;
mod timing;

pub use call::Call;
pub use timing::{Site, Timing};
