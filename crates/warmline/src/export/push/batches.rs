//! Spans and log records leave in batches. After a transient failure, a batch waits in its lane for
//! another try.

use std::sync::Arc;

use tokio::time::sleep;
use warmline_core::console;

use super::Retries;
use crate::export::background::Stop;
use crate::export::lanes::{Lane, Lanes, LossReasons};
use crate::export::otlp::{Cause, SendError, Sender};

pub(in crate::export) struct BatchPusher<T> {
    queue: Arc<Lanes<T>>,
    sender: Sender<[T]>,
    /// How many items are waiting for an answer.
    in_flight: usize,
}

impl<T> BatchPusher<T> {
    pub(in crate::export) fn new(queue: Arc<Lanes<T>>, sender: Sender<[T]>) -> Self {
        queue.set_open(true);
        Self { queue, sender, in_flight: 0 }
    }

    pub(in crate::export) async fn run(mut self, stop: Stop) {
        stop.until_time_is_up(self.push(&stop)).await;
        let queue = &self.queue;
        queue.set_open(false);
        let lost = self.in_flight + queue.waiting(Lane::StartUp) + queue.waiting(Lane::Ordinary);
        if lost > 0 {
            let (LossReasons { items, export_failed, .. }, to) = (queue.losses, &self.sender.to);
            queue.drops.count(export_failed, lost);
            console::warn(format!("exiting with {lost} {items} that {to:?} never took"));
        }
    }

    async fn push(&mut self, stop: &Stop) {
        // A failure that leaves items in the queue is always worth another try.
        let (mut retries, mut pause) = (Retries::for_as_long_as(|_| true), None);
        loop {
            tokio::select! {
                biased;
                () = stop.asked() => break,
                () = sleep(pause.unwrap_or(self.queue.batching.delay)) => {}
                () = self.queue.worth_sending.notified(), if pause.is_none() => {}
            }
            pause = retries.pause_after(self.send_queued(stop).await);
        }
        let mut retries = stop.last_retries();
        while retries.wait_after(self.send_queued(stop).await).await {}
    }

    async fn send_queued(&mut self, stop: &Stop) -> Result<(), Cause> {
        let flushes = self.queue.flushes.asked();
        let start_up = self.send_lane(Lane::StartUp, stop).await;
        if start_up.is_err_and(Cause::is_transient) {
            return start_up;
        }
        self.send_lane(Lane::Ordinary, stop).await.and(start_up)?;
        self.queue.flushes.serve(flushes);
        Ok(())
    }

    async fn send_lane(&mut self, lane: Lane, stop: &Stop) -> Result<(), Cause> {
        let (queue, drops) = (&self.queue, &self.queue.drops);
        let LossReasons { items, export_failed, rejected, .. } = queue.losses;
        let mut most = self.queue.batching.max_batch;
        loop {
            let batch = queue.take(lane, most);
            let count = batch.len();
            if count == 0 {
                return Ok(());
            }
            self.in_flight = count;
            let answer = self.sender.send(&batch).await;
            self.in_flight = 0;
            match answer {
                Ok(got) => got.report(drops, rejected, &self.sender.to, items),
                Err(SendError { cause: Cause::TooLarge, .. }) if count > 1 => {
                    queue.put_back(lane, batch);
                    most = count / 2;
                    continue;
                }
                // A start-up's spans can't be made again, so they are also kept through a wrong
                // route or token.
                Err(SendError { cause, why })
                    if cause.is_transient()
                        || (lane == Lane::StartUp && cause == Cause::Refused) =>
                {
                    queue.put_back(lane, batch);
                    drops.report(export_failed, 0, || format!("cannot send {items} yet to {why}"));
                    return Err(cause);
                }
                Err(SendError { cause, why }) => {
                    drops.report(export_failed, count, || format!("cannot send {items} to {why}"));
                    // gRPC has the same code for a spent quota, and one item is seldom too large.
                    if cause == Cause::TooLarge && !stop.is_asked() {
                        return Err(cause);
                    }
                }
            }
            // What came in meanwhile can wait for a fuller batch, unless this is the last round.
            let may_pause = lane == Lane::Ordinary && !stop.is_asked();
            let gives_way = queue.waiting(Lane::StartUp) > 0 && !queue.flushes.is_awaited();
            if may_pause && (count < most || gives_way) {
                return Ok(());
            }
        }
    }
}
