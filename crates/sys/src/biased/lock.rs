//! Who becomes a lock's favourite, and the long way in for all others.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use parking_lot::lock_api::{GuardNoSend, RawMutex, RawMutexFair};
use rustix::thread::{Timespec, futex};

use super::door::{Door, Entry, NOBODY};

/// How many turns in a row earn the favour. They save more than one `membarrier` costs, and a thread
/// that only sets things up seldom takes so many.
const PRICE: u32 = 256;
/// About as long as a post holds the lock.
const SPINS_BEFORE_SLEEP: u32 = 64;
/// A favourite that slips out wakes a stranger only when it comes back, so the stranger looks again
/// after this many nanoseconds, and then less and less often.
const FIRST_NAP: i64 = 20_000;
const LONGEST_NAP: i64 = 2_000_000;

pub struct RawBiased {
    door: Door,
    /// Guards the rest, and the data too while the door is shut.
    mutex: parking_lot::RawMutex,
    holder: AtomicUsize,
    /// It keeps the title until it has come the long way, since till then it may be on the
    /// threshold, about to write to the door.
    favourite: AtomicUsize,
    last_holder: AtomicUsize,
    streak: AtomicU32,
}

/// Unique among living threads, and never `NOBODY`.
#[inline(always)]
fn this_thread() -> usize {
    #[cfg(target_arch = "x86_64")]
    {
        let thread;
        // SAFETY: the ABI keeps the thread pointer there. It is `pthread_self` without the call.
        unsafe {
            std::arch::asm!("mov {}, fs:0", out(reg) thread, options(pure, nomem, nostack, preserves_flags));
        }
        thread
    }
    // SAFETY: it cannot fail.
    #[cfg(not(target_arch = "x86_64"))]
    unsafe {
        libc::pthread_self() as usize
    }
}

impl RawBiased {
    #[cold]
    #[inline(never)]
    fn lock_the_long_way(&self) {
        if self.favourite.load(Relaxed) == this_thread() && self.mutex.is_locked() {
            self.wake_stranger();
        }
        self.mutex.lock();
        self.take_turn();
    }

    /// Call with the mutex held.
    fn take_turn(&self) {
        if self.door.shut() {
            self.await_favourite();
        }
        let thread = this_thread();
        if self.favourite.load(Relaxed) == thread {
            self.favourite.store(NOBODY, Relaxed);
        }
        let streak = match self.last_holder.load(Relaxed) == thread {
            true => self.streak.load(Relaxed).saturating_add(1),
            false => 1,
        };
        self.last_holder.store(thread, Relaxed);
        self.streak.store(streak, Relaxed);
        if streak >= PRICE && self.favourite.load(Relaxed) == NOBODY && self.door.open_to(thread) {
            self.favourite.store(thread, Relaxed);
            // SAFETY: we hold it, and are now inside the door instead.
            unsafe { self.mutex.unlock() };
        } else {
            self.holder.store(thread, Relaxed);
        }
    }

    fn await_favourite(&self) {
        let (mut spins, mut tv_nsec) = (0..SPINS_BEFORE_SLEEP, FIRST_NAP);
        while !self.door.is_empty() {
            if spins.next().is_some() {
                std::hint::spin_loop();
                continue;
            }
            let nap = Timespec { tv_sec: 0, tv_nsec };
            // Any failure only ends the nap early.
            let _ = futex::wait(&self.door.occupied, futex::Flags::PRIVATE, 1, Some(&nap));
            tv_nsec = (2 * tv_nsec).min(LONGEST_NAP);
        }
    }

    /// # Safety
    /// This thread must have got in by `try_lock`.
    #[inline(always)]
    pub unsafe fn slip_out(&self) {
        self.door.slip_out();
    }

    fn wake_stranger(&self) {
        // It fails only on a bad address.
        let _ = futex::wake(&self.door.occupied, futex::Flags::PRIVATE, 1);
    }

    /// Ends a turn that found the door shut: the mutex's holder's, or the favourite's last.
    #[cold]
    #[inline(never)]
    fn unlock_the_long_way(&self, is_fair: bool) {
        if self.holder.load(Relaxed) != this_thread() {
            return self.wake_stranger();
        }
        self.holder.store(NOBODY, Relaxed);
        // SAFETY: only the thread that holds the mutex is named as its holder.
        unsafe {
            match is_fair {
                true => self.mutex.unlock_fair(),
                false => self.mutex.unlock(),
            }
        }
    }
}

// SAFETY: the favourite is inside only while the door admits it, and a holder of the mutex goes on
// only once the door is shut and empty. So its `leave` takes nothing from anyone.
unsafe impl RawMutex for RawBiased {
    const INIT: Self = Self {
        door: Door {
            admits: AtomicUsize::new(NOBODY),
            occupied: AtomicU32::new(0),
        },
        mutex: RawMutex::INIT,
        holder: AtomicUsize::new(NOBODY),
        favourite: AtomicUsize::new(NOBODY),
        last_holder: AtomicUsize::new(NOBODY),
        streak: AtomicU32::new(0),
    };

    type GuardMarker = GuardNoSend;

    #[inline(always)]
    fn lock(&self) {
        if !self.try_lock() {
            self.lock_the_long_way();
        }
    }

    /// Only the favourite succeeds. Any other thread would have to wait for it to find out.
    #[inline(always)]
    fn try_lock(&self) -> bool {
        let entry = self.door.enter(this_thread());
        if entry == Entry::TooLate {
            self.door.slip_out();
        }
        entry == Entry::Admitted
    }

    #[inline(always)]
    unsafe fn unlock(&self) {
        if !self.door.leave() {
            self.unlock_the_long_way(false);
        }
    }
}

// SAFETY: as above.
unsafe impl RawMutexFair for RawBiased {
    unsafe fn unlock_fair(&self) {
        if !self.door.leave() {
            self.unlock_the_long_way(true);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;
    use std::thread;

    use super::super::{BiasedMutex, enable, enter};
    use super::*;

    fn is_favourite<T>(mutex: &BiasedMutex<T>) -> bool {
        // SAFETY: nothing is unlocked through it.
        unsafe { mutex.raw() }.door.admits.load(Relaxed) == this_thread()
    }

    fn earn_favour<T>(mutex: &BiasedMutex<T>) -> bool {
        (0..PRICE).for_each(|_| drop(mutex.lock()));
        is_favourite(mutex)
    }

    #[test]
    fn the_favour_passes_on_only_when_the_last_favourite_has_come_back() {
        enable();
        let mutex = BiasedMutex::new(());
        let stranger_earns_it =
            || thread::scope(|scope| scope.spawn(|| earn_favour(&mutex)).join().unwrap());
        assert!(earn_favour(&mutex));
        assert!(!stranger_earns_it());
        assert!(!is_favourite(&mutex));
        drop(mutex.lock());
        assert!(stranger_earns_it());
    }

    #[test]
    fn a_stranger_gets_in_after_a_favourite_that_slips_out_for_good() {
        enable();
        let mutex = BiasedMutex::new(0);
        assert!(enter(&mutex).is_none() && earn_favour(&mutex));
        let mut inside = enter(&mutex).unwrap();
        assert!(enter(&mutex).is_none());
        thread::scope(|scope| {
            let stranger = scope.spawn(|| (enter(&mutex).is_none(), *mutex.lock()));
            while is_favourite(&mutex) {
                thread::yield_now();
            }
            thread::sleep(std::time::Duration::from_millis(5));
            *inside = 1;
            drop(inside);
            assert_eq!(stranger.join().unwrap(), (true, 1));
        });
    }

    #[test]
    fn no_turn_is_lost_while_the_favour_comes_and_goes() {
        enable();
        let (mutex, is_over) = (BiasedMutex::new(0u64), AtomicBool::new(false));
        let count = || {
            let add = |turns: &mut u64| {
                let seen = std::hint::black_box(*turns);
                std::hint::spin_loop();
                *turns = seen + 1;
            };
            match enter(&mutex) {
                Some(mut turns) => add(&mut turns),
                None => add(&mut mutex.lock()),
            };
            add(&mut mutex.lock());
        };
        let total = thread::scope(|scope| {
            let busy = scope.spawn(|| {
                let turns = (0u64..).take_while(|_| !is_over.load(Relaxed));
                turns.map(|_| count()).count() as u64
            });
            for _ in 0..200 {
                // SAFETY: nothing is unlocked through it.
                while unsafe { mutex.raw() }.door.admits.load(Relaxed) == NOBODY {
                    thread::yield_now();
                }
                count();
            }
            is_over.store(true, Relaxed);
            busy.join().unwrap() + 200
        });
        assert_eq!(mutex.into_inner(), 2 * total);
    }
}
