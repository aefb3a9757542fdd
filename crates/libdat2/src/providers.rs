//! The providers that are registered. A library is loaded for a name's first use, and unloaded
//! after its last.

use std::sync::Arc;

use dat_abi::*;

use crate::catalogue::{CATALOGUE, Candidate, Key};
use crate::library::Library;
use crate::lock::Lock;
use crate::log;
use crate::status::{NOT_AN_IA, NOT_FOUND, Outcome, error};

/// Held while a library is loaded or unloaded, and taken before `PROVIDERS`.
static LOADING: Lock<()> = Lock::new(());
/// Never held while a provider runs, since that calls back to register.
static PROVIDERS: Lock<Vec<Provider>> = Lock::new(Vec::new());

struct Provider {
    key: Key,
    /// The address of its `DAT_PROVIDER`.
    table: usize,
    /// The opens that are under way or have succeeded.
    uses: usize,
    /// The IAs that those made.
    adapters: Vec<Arc<Adapter>>,
    /// `None` if the program has registered the provider by itself.
    library: Option<Library>,
}

struct Adapter {
    address: usize,
    /// Held during a close. The provider may refuse that, so a second one waits for the answer.
    is_open: Lock<bool>,
}

/// Lets a forked child open adapters, whatever the parent's other threads were doing.
pub fn prepare_for_forks() {
    extern "C" fn before() {
        PROVIDERS.take();
    }
    extern "C" fn in_parent() {
        // SAFETY: `before` took it.
        unsafe { PROVIDERS.release() };
    }
    // `LOADING` cannot be awaited: its holder may be in `pthread_atfork`, which waits for the fork.
    extern "C" fn in_child() {
        // SAFETY: this is the child, and nobody was changing what the locks guard.
        unsafe {
            PROVIDERS.reset();
            LOADING.reset();
            PROVIDERS.with(|all| {
                for adapter in all.iter().flat_map(|it| &it.adapters) {
                    adapter.is_open.reset();
                }
            });
        }
    }
    // SAFETY: this library is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

fn with<R>(key: &Key, body: impl FnOnce(&mut Provider) -> R) -> Option<R> {
    PROVIDERS.with(|all| all.iter_mut().find(|it| it.key == *key).map(body))
}

pub fn keys() -> Vec<Key> {
    PROVIDERS.with(|all| all.iter().map(|it| it.key.clone()).collect())
}

pub fn add(key: Key, table: *const DAT_PROVIDER) -> Outcome {
    PROVIDERS.with(|all| {
        if all.iter().any(|it| it.key == key) {
            return Err(error(DAT_PROVIDER_ALREADY_REGISTERED, DAT_NO_SUBTYPE));
        }
        all.push(Provider {
            key,
            table: table as usize,
            uses: 0,
            adapters: Vec::new(),
            library: None,
        });
        Ok(())
    })
}

pub fn remove(key: &Key) -> Outcome {
    PROVIDERS.with(|all| {
        let index = all.iter().position(|it| it.key == *key).ok_or(NOT_FOUND)?;
        if all[index].uses > 0 {
            return Err(error(DAT_PROVIDER_IN_USE, DAT_NO_SUBTYPE));
        }
        all.remove(index);
        Ok(())
    })
}

/// Makes an IA with the name's table. The provider stays loaded until [`close`] of that IA.
pub fn open(
    key: &Key,
    make: impl FnOnce(*const DAT_PROVIDER) -> Outcome<DAT_IA_HANDLE>,
) -> Outcome<DAT_IA_HANDLE> {
    let ia = make(acquire(key)?).inspect_err(|_| release(key))?;
    let adapter = Arc::new(Adapter {
        address: ia as usize,
        is_open: Lock::new(true),
    });
    with(key, |it| it.adapters.push(adapter));
    Ok(ia)
}

/// It refuses an IA that [`open`] has not made, or that has been closed.
pub fn close(ia: DAT_IA_HANDLE, end: impl FnOnce() -> Outcome) -> Outcome {
    let found = PROVIDERS.with(|all| {
        all.iter().find_map(|provider| {
            let found = (provider.adapters.iter()).find(|it| it.address == ia as usize)?;
            Some((provider.key.clone(), found.clone()))
        })
    });
    let (key, adapter) = found.ok_or(NOT_AN_IA)?;
    let attempt = adapter.is_open.with(|is_open| {
        if !*is_open {
            return Err(end);
        }
        Ok(end().inspect(|()| {
            *is_open = false;
            with(&key, |it| {
                it.adapters.retain(|it| !Arc::ptr_eq(it, &adapter))
            });
        }))
    });
    match attempt {
        Ok(outcome) => outcome.inspect(|()| release(&key)),
        // That one has just ended, and a newer IA may have its address.
        Err(end) => close(ia, end),
    }
}

fn acquire(key: &Key) -> Outcome<*const DAT_PROVIDER> {
    let enter = || {
        with(key, |provider| {
            provider.uses += 1;
            provider.table as *const DAT_PROVIDER
        })
    };
    LOADING.with(|()| {
        if let Some(table) = enter() {
            return Ok(table);
        }
        let name = String::from_utf8_lossy(&key.name);
        let mut candidates = CATALOGUE.candidates(key).into_iter();
        let Some(library) = candidates.find_map(|it| load(key, it)) else {
            log::step(format_args!(
                "{name}: no line of that name and version has a library that loads"
            ));
            return Err(NOT_FOUND);
        };
        library.start();
        let Some(table) = enter() else {
            log::step(format_args!("{name}: its library has not registered it"));
            // The library may have started threads, and has nothing to finish, so it stays.
            return Err(NOT_FOUND);
        };
        with(key, |it| it.library = Some(library));
        Ok(table)
    })
}

fn load(key: &Key, candidate: Candidate) -> Option<Library> {
    let name = String::from_utf8_lossy(&key.name);
    let (path, data) = (candidate.library.display(), &candidate.instance_data);
    log::step(format_args!("{name}: loading {path} for {data:?}"));
    let loaded = Library::load(&candidate.library, key.info(), candidate.instance_data);
    let log_cause = |cause| log::step(format_args!("{name}: {cause}"));
    loaded.map_err(log_cause).ok()
}

fn release(key: &Key) {
    LOADING.with(|()| {
        let unused = with(key, |provider| {
            provider.uses -= 1;
            provider.library.take_if(|_| provider.uses == 0)
        });
        if let Some(library) = unused.flatten() {
            library.unload();
            // A provider need not withdraw its table, which has now gone with it.
            let _ = remove(key);
        }
    });
}
