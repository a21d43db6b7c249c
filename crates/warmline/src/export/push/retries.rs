//! The one rule for trying an export again: `while retries.wait_after(send().await).await {}`.

use std::time::Duration;

use crate::export::otlp::Cause;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A wrong `Retry-After` must not end exporting for good.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub(in crate::export) struct Retries {
    is_worth_it: fn(Cause) -> bool,
    /// How long the pauses may still take, together.
    budget: Duration,
    last_pause: Duration,
}

impl Retries {
    pub(in crate::export) fn for_as_long_as(is_worth_it: fn(Cause) -> bool) -> Self {
        Self { is_worth_it, budget: Duration::MAX, last_pause: Duration::ZERO }
    }

    /// Retries only for a Collector that is busy, not one that is away. For use while a user or a
    /// shutdown waits.
    pub(in crate::export) fn while_busy(budget: Duration) -> Self {
        Self { budget, ..Self::for_as_long_as(|cause| matches!(cause, Cause::Busy(_))) }
    }

    pub(in crate::export) fn while_transient(budget: Duration) -> Self {
        Self { budget, ..Self::for_as_long_as(Cause::is_transient) }
    }

    /// How long to pause before another try, if there is to be one.
    pub(in crate::export) fn pause_after(&mut self, result: Result<(), Cause>) -> Option<Duration> {
        let Some(cause) = result.err().filter(|&cause| (self.is_worth_it)(cause)) else {
            self.last_pause = Duration::ZERO;
            return None;
        };
        self.last_pause = (self.last_pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        // Jitter, so that a fleet doesn't come back to its Collector all at once.
        let spread = (warmline_core::ids::new_span_id() % 256) as f64 / 1024.0;
        let mut pause = self.last_pause.mul_f64(1.0 - spread);
        if let Cause::Busy(Some(asked)) = cause {
            pause = asked.clamp(pause, LONGEST_ASKED_PAUSE);
        }
        self.budget = self.budget.checked_sub(pause)?;
        Some(pause)
    }

    /// Pauses if there is to be another try, and returns whether there is.
    pub(in crate::export) async fn wait_after(&mut self, result: Result<(), Cause>) -> bool {
        let Some(pause) = self.pause_after(result) else { return false };
        tokio::time::sleep(pause).await;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_collector_that_is_away_for_a_day_is_still_tried_every_few_seconds() {
        let mut retries = Retries::for_as_long_as(Cause::is_transient);
        let mut waited = Duration::ZERO;
        while waited < Duration::from_secs(24 * 3600) {
            let pause = retries.pause_after(Err(Cause::Unreachable)).unwrap();
            assert!((FIRST_PAUSE / 2..=LONGEST_PAUSE).contains(&pause), "{pause:?}");
            waited += pause;
        }
        assert_eq!(retries.pause_after(Ok(())), None);
    }
}
