//! The library, through its public API. One binary, as each costs a link.
#![allow(clippy::disallowed_methods)]

mod backends;
#[path = "../../../warmline-core/examples/steps.rs"]
mod core_example;
mod declarations;
mod exemplars;
mod export;
mod front;
mod guest;
mod handoff;
mod host;
mod init;
mod instrument;
mod listener;
mod loading;
mod metrics;
mod modes;
mod outages;
mod providers;
mod returned;
mod serving;
mod startup;
mod steps;
mod totals;

use std::task::{Context, Waker};
use std::time::Duration;

use proptest::test_runner::{Config, RngSeed};

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// Starts a future that will not finish, and drops it after `meanwhile`.
fn abandon(future: impl Future, meanwhile: impl FnOnce()) {
    let mut future = std::pin::pin!(future);
    assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    meanwhile();
}

/// Keeps a program alive for its test, which ends it.
fn until_killed() {
    end_to_end::eventually("the test to end this program", || None::<()>);
}

fn panics<R>(work: impl FnOnce() -> R) -> bool {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err()
}

fn block_on<F: Future>(future: F) -> F::Output {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

#[test]
fn misuse_is_a_compile_error_at_the_right_token() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
