//! Sums that threads add to without a lock or an atomic read-modify-write.
//!
//! Each thread owns a stripe, and each sum has the same slot in every stripe. A thread that exits
//! hands its stripe on, values and all, so totals stay exact and there are never more stripes than
//! there were threads at one time.

use std::cell::Cell;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use crate::sync::lock;

/// Each page is twice as long as the one before, so that slots never move.
const FIRST_PAGE_SLOTS: usize = 256;
const PAGES: usize = 32;
const MOST_LEVEL_READS: usize = 32;

struct Stripe {
    number: usize,
    pages: [OnceLock<Box<[PartialSum]>>; PAGES],
}

/// One thread's part of a sum. Whole steps are kept apart, as adding integers is three times faster.
#[derive(Default)]
struct PartialSum {
    whole: AtomicI64,
    other: AtomicU64,
}

impl PartialSum {
    /// No other thread writes here, so a load and a store lose nothing.
    #[inline(always)]
    fn add(&self, amount: f64) {
        let whole = amount as i32;
        if f64::from(whole) == amount {
            self.whole.store(self.whole.load(Relaxed).wrapping_add(whole.into()), Relaxed);
        } else {
            self.other
                .store((f64::from_bits(self.other.load(Relaxed)) + amount).to_bits(), Relaxed);
        }
    }

    fn get(&self) -> f64 {
        self.whole.load(Relaxed) as f64 + f64::from_bits(self.other.load(Relaxed))
    }

    fn clear(&self) {
        self.whole.store(0, Relaxed);
        self.other.store(0, Relaxed);
    }
}

struct Pool {
    stripes: Vec<&'static Stripe>,
    idle_stripes: Vec<&'static Stripe>,
    free_slots: Vec<Slot>,
    next_slot: Slot,
}

static POOL: Mutex<Pool> = Mutex::new(Pool {
    stripes: Vec::new(),
    idle_stripes: Vec::new(),
    free_slots: Vec::new(),
    next_slot: Slot { page: 0, offset: 0 },
});

thread_local! {
    // `OWNED` is separate from `LEASE`, because a thread-local with a destructor is slower to
    // reach.
    static OWNED: Cell<Option<&'static Stripe>> = const { Cell::new(None) };
    static LEASE: Lease = const { Lease };
}

/// Gives the thread's stripe back when the thread exits.
struct Lease;

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&POOL).idle_stripes.extend(OWNED.take());
    }
}

#[cold]
fn with_new_stripe<R>(work: impl FnOnce(&'static Stripe) -> R) -> R {
    let mut pool = lock(&POOL);
    let stripe = pool.idle_stripes.pop().unwrap_or_else(|| {
        let stripe: &Stripe = Box::leak(Box::new(Stripe {
            number: pool.stripes.len(),
            pages: [const { OnceLock::new() }; PAGES],
        }));
        pool.stripes.push(stripe);
        stripe
    });
    drop(pool);
    let result = work(stripe);
    match LEASE.try_with(|_| ()) {
        Ok(()) => OWNED.set(Some(stripe)),
        // Another thread-local's destructor is recording, after ours has run.
        Err(_) => lock(&POOL).idle_stripes.push(stripe),
    }
    result
}

#[inline]
fn with_stripe<R>(work: impl FnOnce(&'static Stripe) -> R) -> R {
    match OWNED.get() {
        Some(stripe) => work(stripe),
        None => with_new_stripe(work),
    }
}

/// A small number that no other running thread has.
#[inline]
pub(crate) fn thread_number() -> usize {
    with_stripe(|stripe| stripe.number)
}

#[derive(Clone, Copy, Debug)]
struct Slot {
    page: usize,
    offset: usize,
}

impl Slot {
    fn page_length(self) -> usize {
        FIRST_PAGE_SLOTS << self.page
    }

    fn in_each(self, stripes: &[&'static Stripe]) -> impl Iterator<Item = &'static PartialSum> {
        stripes.iter().filter_map(move |stripe| stripe.pages[self.page].get()?.get(self.offset))
    }
}

#[derive(Debug)]
pub(crate) struct StripedSum(Slot);

impl StripedSum {
    pub(crate) fn new() -> Self {
        let mut pool = lock(&POOL);
        Self(pool.free_slots.pop().unwrap_or_else(|| {
            let slot @ Slot { page, offset } = pool.next_slot;
            pool.next_slot = match offset + 1 {
                offset if offset < slot.page_length() => Slot { page, offset },
                _ => Slot { page: page + 1, offset: 0 },
            };
            slot
        }))
    }

    #[inline(always)]
    pub(crate) fn add(&self, amount: f64) {
        let Slot { page, offset } = self.0;
        match OWNED.get().and_then(|stripe| stripe.pages[page % PAGES].get()?.get(offset)) {
            Some(part) => part.add(amount),
            None => self.add_on_new_page(amount),
        }
    }

    #[cold]
    fn add_on_new_page(&self, amount: f64) {
        let new_page = || (0..self.0.page_length()).map(|_| PartialSum::default()).collect();
        with_stripe(|stripe| {
            stripe.pages[self.0.page].get_or_init(new_page)[self.0.offset].add(amount)
        });
    }

    pub(crate) fn total(&self) -> f64 {
        let pool = lock(&POOL);
        let parts = self.0.in_each(&pool.stripes);
        parts.fold(0.0, |total, part| total + part.get())
    }

    /// The total of a sum that also falls. One pass over the stripes can see a fall and miss the
    /// rise that another thread made before it, so this reads until two passes agree, and believes
    /// a total below zero only if every pass gives one.
    pub(crate) fn level(&self) -> f64 {
        let mut believed = self.total();
        for _ in 1..MOST_LEVEL_READS {
            let again = self.total();
            if again == believed && again >= 0.0 {
                break;
            }
            if again >= 0.0 || believed < 0.0 {
                believed = again;
            }
        }
        believed
    }
}

impl Drop for StripedSum {
    fn drop(&mut self) {
        let mut pool = lock(&POOL);
        self.0.in_each(&pool.stripes).for_each(PartialSum::clear);
        pool.free_slots.push(self.0);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_reused_slot_starts_at_zero_on_every_page() {
        for _ in 0..3 {
            let sums: Vec<_> = (0..2000).map(|_| StripedSum::new()).collect();
            sums.iter().zip(0..).for_each(|(sum, n)| sum.add(n.into()));
            assert!(sums.iter().zip(0..).all(|(sum, n)| sum.total() == f64::from(n)));
        }
    }

    #[test]
    fn a_level_that_one_thread_raises_and_another_lowers_is_never_below_zero() {
        let level = &StripedSum::new();
        let (queue, queued) = std::sync::mpsc::sync_channel(1);
        std::thread::scope(|scope| {
            scope.spawn(move || {
                for _ in 0..20_000 {
                    level.add(1.0);
                    queue.send(()).unwrap();
                }
            });
            let worker = scope.spawn(move || queued.iter().for_each(|()| level.add(-1.0)));
            while !worker.is_finished() {
                assert!(level.level() >= 0.0);
                std::thread::yield_now();
            }
        });
        level.add(-2.0);
        assert_eq!(level.level(), -2.0);
    }

    #[test]
    fn a_thread_can_record_from_its_last_destructor() {
        struct AddOnExit(Arc<StripedSum>);
        impl Drop for AddOnExit {
            fn drop(&mut self) {
                self.0.add(1.0);
            }
        }
        thread_local!(static ON_EXIT: RefCell<Option<AddOnExit>> = const { RefCell::new(None) });

        let sum = Arc::new(StripedSum::new());
        for _ in 0..500 {
            let sum = sum.clone();
            let work = move || {
                ON_EXIT.set(Some(AddOnExit(sum.clone())));
                sum.add(1.0);
            };
            std::thread::spawn(work).join().unwrap();
        }
        assert_eq!(sum.total(), 1000.0);
        assert!(lock(&POOL).stripes.len() < 250, "stripes are handed on");
    }
}
