//! How senders share the receives of a shared queue, through its published record.
//!
//! While the queue has receives, any sender claims one for itself. A sender that finds none says how
//! many it wants, and gets in line. The owner then sets each new receive aside for the next in line,
//! so the sender that wakes first cannot take them all.
//!
//! A sender may die, or find its queue pair closed, between its claim and its message. So it declares
//! each claim beforehand in that queue pair's record. Once no open one has a claim outstanding, every
//! receive that is still in the queue is free, and the owner reclaims the lost credit.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::published::{PublishedState, QueueRecord};

const ONE_WANTED: u64 = 1 << 32;

/// Reserves one receive of a shared queue. `posted` is what was last seen of its credit, whose cache
/// line the owner keeps taking.
#[inline(always)]
pub fn claim_if(shared: &QueueRecord, posted: &mut u64, is_wanted: impl Fn() -> bool) -> bool {
    let mut claimed = shared.claimed.load(SeqCst);
    loop {
        if claimed >= *posted {
            *posted = shared.counts.posted.load(Acquire);
        }
        if claimed >= *posted || !is_wanted() {
            return false;
        }
        match (shared.claimed).compare_exchange_weak(claimed, claimed + 1, SeqCst, SeqCst) {
            Ok(_) => return true,
            Err(now) => claimed = now,
        }
    }
}

/// Reserves one receive for an open queue pair that has sent so many messages.
#[inline(always)]
pub fn declare_and_claim(
    (record, number): (&QueueRecord, u32),
    (shared, posted): (&QueueRecord, &mut u64),
    sent: u64,
) -> bool {
    record.claimed.store(sent + 1, Release);
    let take = |turns: u64| (turns as u32 > 0).then(|| turns - 1);
    let is_claimed = match record.turns.fetch_update(SeqCst, SeqCst, take) {
        Ok(_) => true,
        Err(0) => claim_if(shared, posted, || record.is(PublishedState::Open, number)),
        Err(_) => false,
    };
    if !is_claimed {
        record.claimed.store(sent, Relaxed);
    }
    is_claimed
}

/// Says how many receives the sender wants. True if it must now get in line. If one has been set
/// aside meanwhile, nothing changes, and the sender is signalled.
pub fn want_turns(record: &QueueRecord, count: u32) -> bool {
    let want = |turns: u64| (turns as u32 == 0).then_some(u64::from(count) * ONE_WANTED);
    record.turns.fetch_update(SeqCst, SeqCst, want) == Ok(0)
}

pub fn wants_turn(record: &QueueRecord) -> bool {
    record.turns.load(SeqCst) >= ONE_WANTED
}

pub fn holds_turn(record: &QueueRecord) -> bool {
    record.turns.load(SeqCst) as u32 > 0
}

/// Sets a claimed receive aside for a sender that wants one. True if it wants more.
pub fn give_turn(record: &QueueRecord) -> bool {
    record.turns.fetch_sub(ONE_WANTED - 1, SeqCst) >= 2 * ONE_WANTED
}

pub fn cancel_turns(record: &QueueRecord) {
    record.turns.store(0, SeqCst);
}

/// The claims ever made, unless one is outstanding. Each open queue pair comes with its count of
/// delivered messages.
///
/// The last claim is its own, which fails that of a sender who has yet to see its queue pair closed.
pub fn settle<'a>(
    shared: &QueueRecord,
    mut open: impl Iterator<Item = (&'a QueueRecord, u64)>,
) -> Option<u64> {
    // Before the declarations, so that they cover every claim that it counts.
    let claimed = shared.claimed.load(SeqCst);
    let with_ours = claimed.wrapping_add(1);
    let claim = || (shared.claimed).compare_exchange(claimed, with_ours, SeqCst, Relaxed);
    // In this order, since a sender declares a receive that was set aside before it takes that.
    let is_settled = open
        .all(|(record, delivered)| !holds_turn(record) && record.claimed.load(SeqCst) <= delivered);
    (is_settled && claim().is_ok()).then_some(with_ours)
}
