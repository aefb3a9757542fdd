//! A mutex that costs its busiest thread no atomic instruction.
//!
//! A locked instruction waits for all earlier stores, and on the data path those are on their way
//! to another core. Most queues are used by one thread, so the lock becomes *biased* to a thread
//! that keeps taking it. That thread then only raises a flag. Any other takes an ordinary mutex,
//! *revokes* the bias, and pays for both sides' ordering with `membarrier`.
//!
//! A thread may raise its flag long after it has seen a bias that is since revoked. So each thread
//! has a flag of its own, which no other writes. `bias` is written only under the mutex, and always
//! points to one of the flags.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::hint::rarely;
use platform::*;

/// How many turns in a row earn the bias. They save more than one `membarrier` costs, and a thread
/// that only sets things up seldom takes so many.
const PRICE: u32 = if cfg!(loom) { 1 } else { 256 };
/// One fewer threads can ever have a lock's bias.
const FLAGS: usize = 8;
/// The flag of no thread, which stands for the mutex.
const NOBODY: usize = 0;
/// Added to a flag while its thread is inside.
const RAISED: usize = 1;

static KERNEL_CAN_FENCE: AtomicBool = AtomicBool::new(cfg!(loom));

/// Lets locks be biased, if the kernel allows. It is quickest before the first thread starts.
pub fn enable() {
    let command = rustix::thread::MembarrierCommand::RegisterPrivateExpedited;
    KERNEL_CAN_FENCE.store(rustix::thread::membarrier(command).is_ok(), Relaxed);
}

pub struct BiasedMutex<T> {
    lock: Lock,
    value: UnsafeCell<T>,
}

struct Lock {
    /// Each is the thread that owns it, or 0. They stay where they are when the lock moves.
    flags: Arc<[AtomicUsize; FLAGS]>,
    /// The flag by which its thread may enter.
    bias: AtomicPtr<AtomicUsize>,
    /// Guards the value too while there is no bias.
    history: Mutex<History>,
    /// A thread that revokes the bias sleeps on this.
    sleepers: AtomicU32,
}

#[derive(Default)]
struct History {
    last_thread: usize,
    streak: u32,
}

// SAFETY: a thread is inside by its flag only while it has the bias, and a holder of the mutex goes
// on only once the bias is revoked and that flag is down.
unsafe impl<T: Send> Sync for BiasedMutex<T> {}

pub struct BiasedGuard<'a, T> {
    mutex: &'a BiasedMutex<T>,
    /// The flag by which this thread has entered. Without one it holds the mutex.
    flag: Option<&'a AtomicUsize>,
    /// It must be dropped by the thread that locked.
    thread: PhantomData<*const ()>,
}

impl<T: Default> Default for BiasedMutex<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> BiasedMutex<T> {
    pub fn new(value: T) -> Self {
        Self {
            lock: Lock::new(),
            value: UnsafeCell::new(value),
        }
    }

    #[inline(always)]
    pub fn lock(&self) -> BiasedGuard<'_, T> {
        self.guard(self.lock.enter())
    }

    /// `None` unless this thread has the bias. What follows can then be compiled with no call in its way.
    #[inline(always)]
    pub fn lock_by_bias(&self) -> Option<BiasedGuard<'_, T>> {
        Some(self.guard(Some(self.lock.raise_flag()?)))
    }

    #[inline(always)]
    fn guard<'a>(&'a self, flag: Option<&'a AtomicUsize>) -> BiasedGuard<'a, T> {
        BiasedGuard {
            mutex: self,
            flag,
            thread: PhantomData,
        }
    }
}

impl Lock {
    fn new() -> Self {
        let flags: Arc<[AtomicUsize; FLAGS]> = Arc::default();
        Self {
            bias: AtomicPtr::new(ptr::from_ref(&flags[NOBODY]).cast_mut()),
            flags,
            history: Mutex::default(),
            sleepers: AtomicU32::default(),
        }
    }

    #[inline(always)]
    fn biased_flag(&self) -> &AtomicUsize {
        // SAFETY: it points into `flags`.
        unsafe { &*self.bias.load(Relaxed) }
    }

    fn set_bias(&self, index: usize) {
        (self.bias).store(ptr::from_ref(&self.flags[index]).cast_mut(), Relaxed);
    }

    fn is_biased(&self) -> bool {
        !ptr::eq(self.biased_flag(), &self.flags[NOBODY])
    }

    #[inline(always)]
    fn enter(&self) -> Option<&AtomicUsize> {
        match self.raise_flag() {
            None => self.lock_mutex(),
            raised => raised,
        }
    }

    #[inline(always)]
    fn raise_flag(&self) -> Option<&AtomicUsize> {
        let (flag, thread) = (self.biased_flag(), this_thread());
        // A second lock by one thread finds its flag raised, and so does not succeed.
        if flag.load(Relaxed) == thread {
            flag.store(thread + RAISED, Relaxed);
            light_fence(SeqCst);
            if ptr::eq(self.biased_flag(), flag) {
                return Some(flag);
            }
            flag.store(thread, Release);
        }
        rarely();
        None
    }

    /// If this turn earns the thread the bias, it is inside by its flag instead.
    #[cold]
    #[inline(never)]
    fn lock_mutex(&self) -> Option<&AtomicUsize> {
        let thread = this_thread();
        if self.history.is_locked() {
            // Its holder may be waiting for a flag that we have lowered.
            wake(&self.sleepers);
        }
        let mut history = self.history.lock();
        self.revoke();
        let is_same = std::mem::replace(&mut history.last_thread, thread) == thread;
        history.streak = if is_same {
            history.streak.saturating_add(1)
        } else {
            1
        };
        let is_free = |&index: &usize| [thread, 0].contains(&self.flags[index].load(Relaxed));
        if history.streak >= PRICE
            && KERNEL_CAN_FENCE.load(Relaxed)
            && let Some(index) = (1..FLAGS).find(is_free)
        {
            self.flags[index].store(thread + RAISED, Relaxed);
            self.set_bias(index);
            return Some(&self.flags[index]);
        }
        std::mem::forget(history);
        None
    }

    fn revoke(&self) {
        if !self.is_biased() {
            return;
        }
        let flag = self.biased_flag();
        self.set_bias(NOBODY);
        if !heavy_fence() {
            KERNEL_CAN_FENCE.store(false, Relaxed);
        }
        let mut looks = 0;
        while flag.load(Acquire) & RAISED != 0 {
            pause(&self.sleepers, looks);
            looks += 1;
        }
    }

    /// # Safety
    /// This thread must hold the mutex.
    #[cold]
    #[inline(never)]
    unsafe fn unlock_mutex(&self, is_fair: bool) {
        // SAFETY: the caller's promise.
        unsafe {
            match is_fair {
                true => self.history.force_unlock_fair(),
                false => self.history.force_unlock(),
            }
        }
    }
}

impl<T> BiasedGuard<'_, T> {
    /// Lets in a thread that waits for the lock.
    pub fn give_turn(&mut self) {
        self.leave(true);
        self.flag = self.mutex.lock.enter();
    }

    /// The same as a drop, which the compiler does not always inline.
    #[inline(always)]
    pub fn unlock(self) {
        std::mem::ManuallyDrop::new(self).leave(false);
    }

    #[inline(always)]
    fn leave(&mut self, is_fair: bool) {
        match self.flag {
            Some(flag) => flag.store(flag.load(Relaxed) - RAISED, Release),
            // SAFETY: a thread that is inside by no flag holds the mutex.
            None => unsafe { self.mutex.lock.unlock_mutex(is_fair) },
        }
    }
}

impl<T> Drop for BiasedGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.leave(false);
    }
}

impl<T> Deref for BiasedGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the guard's thread is alone inside.
        unsafe { &*self.mutex.value.get() }
    }
}

impl<T> DerefMut for BiasedGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as above.
        unsafe { &mut *self.mutex.value.get() }
    }
}

#[cfg(not(loom))]
mod platform {
    pub use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize, compiler_fence as light_fence};
    use std::time::Duration;

    pub use parking_lot::Mutex;
    use rustix::thread::{MembarrierCommand, membarrier};

    pub use crate::sync::wake_all_on as wake;

    /// About as long as a post holds the lock.
    const SPINS: u32 = 64;

    /// Unique among living threads, aligned, and never 0.
    #[inline(always)]
    pub fn this_thread() -> usize {
        #[cfg(target_arch = "x86_64")]
        {
            let thread;
            // SAFETY: the ABI keeps the thread pointer there. It is `pthread_self` without the call.
            unsafe {
                std::arch::asm!("mov {}, fs:0", out(reg) thread, options(nomem, nostack, preserves_flags));
            }
            thread
        }
        // SAFETY: it cannot fail.
        #[cfg(not(target_arch = "x86_64"))]
        unsafe {
            libc::pthread_self() as usize
        }
    }

    /// Turns the light fence in every other thread into a real one. False if the kernel no longer
    /// helps with that, as under a seccomp filter that has come since.
    pub fn heavy_fence() -> bool {
        let is_fenced = membarrier(MembarrierCommand::PrivateExpedited).is_ok();
        if !is_fenced {
            // No processor holds a store back for this long.
            crate::cancellation::held_off(|| std::thread::sleep(Duration::from_millis(20)));
        }
        is_fenced
    }

    /// A thread that lowers its flag wakes nobody until it locks again, so the sleeps are short.
    pub fn pause(word: &AtomicU32, looks: u32) {
        let Some(sleeps) = looks.checked_sub(SPINS) else {
            return std::hint::spin_loop();
        };
        let seen = word.load(std::sync::atomic::Ordering::Relaxed);
        crate::sync::sleep_on(word, seen, Some(Duration::from_micros(20 << sleeps.min(7))));
    }
}

#[cfg(loom)]
#[path = "biased_model.rs"]
mod platform;

#[cfg(all(test, not(loom)))]
mod tests {
    use std::thread;

    use super::*;

    fn enters_by_flag<T>(mutex: &BiasedMutex<T>) -> bool {
        mutex.lock_by_bias().is_some()
    }

    fn earn_bias<T>(mutex: &BiasedMutex<T>) -> bool {
        (0..PRICE).for_each(|_| drop(mutex.lock()));
        enters_by_flag(mutex)
    }

    #[test]
    fn the_bias_passes_to_a_thread_that_takes_over_for_good() {
        enable();
        let mutex = BiasedMutex::new(());
        assert!(earn_bias(&mutex));
        assert!(thread::scope(|scope| scope
            .spawn(|| earn_bias(&mutex))
            .join()
            .unwrap()));
        assert!(!enters_by_flag(&mutex));
    }

    #[test]
    fn another_thread_gets_in_after_a_biased_one_that_leaves_for_good() {
        enable();
        let mutex = BiasedMutex::new(0);
        assert!(earn_bias(&mutex));
        let mut inside = mutex.lock();
        thread::scope(|scope| {
            let other = scope.spawn(|| *mutex.lock());
            while mutex.lock.is_biased() {
                thread::yield_now();
            }
            thread::sleep(std::time::Duration::from_millis(5));
            *inside = 1;
            drop(inside);
            assert_eq!(other.join().unwrap(), 1);
        });
    }

    #[test]
    fn no_turn_is_lost_while_the_bias_comes_and_goes() {
        enable();
        let (mutex, is_over) = (BiasedMutex::new(0u64), AtomicBool::new(false));
        let count = || {
            let mut turns = mutex.lock();
            let seen = std::hint::black_box(*turns);
            std::hint::spin_loop();
            *turns = seen + 1;
        };
        let total = thread::scope(|scope| {
            let busy = scope.spawn(|| {
                let turns = (0u64..).take_while(|_| !is_over.load(Relaxed));
                turns.map(|_| count()).count() as u64
            });
            for _ in 0..200 {
                while !mutex.lock.is_biased() {
                    thread::yield_now();
                }
                count();
            }
            is_over.store(true, Relaxed);
            busy.join().unwrap() + 200
        });
        assert_eq!(*mutex.lock(), total);
    }
}

#[cfg(all(test, loom))]
mod tests {
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;

    use super::*;

    #[test]
    fn loom_one_thread_is_inside_while_the_bias_passes_to_and_fro() {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(|| {
            let mutex = Arc::new(BiasedMutex::new(UnsafeCell::new(())));
            let take_turn = |mutex: &BiasedMutex<UnsafeCell<()>>| mutex.lock().with_mut(|_| ());
            take_turn(&mutex);
            assert!(mutex.lock.is_biased());
            let theirs = mutex.clone();
            let other = loom::thread::spawn(move || (0..2).for_each(|_| take_turn(&theirs)));
            take_turn(&mutex);
            other.join().unwrap();
        });
    }
}
