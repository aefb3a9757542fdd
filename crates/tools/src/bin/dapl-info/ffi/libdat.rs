//! libdat2, loaded on demand: it reads dat.conf as it loads, and a bad file can crash it.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fmt, io, ptr};

use dat_abi::conf::places;
use dat_abi::*;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use once_cell::sync::OnceCell;
use sys::installation;

use crate::error::Result;

type ListFunction = Option<
    unsafe extern "C" fn(DAT_COUNT, *mut DAT_COUNT, *mut *mut DAT_PROVIDER_INFO) -> DAT_RETURN,
>;
type ExplainFunction =
    Option<unsafe extern "C" fn(DAT_RETURN, *mut *const c_char, *mut *const c_char) -> DAT_RETURN>;

type ExtensionFunction =
    Option<unsafe extern "C" fn(DAT_HANDLE, DAT_EXTENDED_OP, ...) -> DAT_RETURN>;

macro_rules! functions {
    ($($name:ident: $type:ty,)*) => {
        /// Every field is `Some`. A call has the type of its slot in the provider's table.
        pub struct Functions {
            $(pub $name: $type,)*
        }

        impl Functions {
            fn find(library: &Library) -> Result<Self> {
                Ok(Self {
                    // SAFETY: the types are those of the headers.
                    $($name: *unsafe { library.get::<$type>(stringify!($name).as_bytes()) }?,)*
                })
            }
        }
    };
}

functions! {
    dat_strerror: ExplainFunction,
    dat_registry_list_providers: ListFunction,
    dat_extension_op: ExtensionFunction,
    dat_ia_openv: DAT_IA_OPENV_FUNC,
    dat_ia_query: DAT_IA_QUERY_FUNC,
    dat_ia_close: DAT_IA_CLOSE_FUNC,
    dat_pz_create: DAT_PZ_CREATE_FUNC,
    dat_lmr_create: DAT_LMR_CREATE_FUNC,
    dat_lmr_free: DAT_LMR_FREE_FUNC,
    dat_evd_create: DAT_EVD_CREATE_FUNC,
    dat_evd_dequeue: DAT_EVD_DEQUEUE_FUNC,
    dat_evd_wait: DAT_EVD_WAIT_FUNC,
    dat_evd_free: DAT_EVD_FREE_FUNC,
    dat_psp_create: DAT_PSP_CREATE_FUNC,
    dat_psp_create_any: DAT_PSP_CREATE_ANY_FUNC,
    dat_psp_free: DAT_PSP_FREE_FUNC,
    dat_cr_query: DAT_CR_QUERY_FUNC,
    dat_cr_accept: DAT_CR_ACCEPT_FUNC,
    dat_cr_reject: DAT_CR_REJECT_FUNC,
    dat_ep_create: DAT_EP_CREATE_FUNC,
    dat_ep_connect: DAT_EP_CONNECT_FUNC,
    dat_ep_disconnect: DAT_EP_DISCONNECT_FUNC,
    dat_ep_post_send: DAT_EP_POST_SEND_FUNC,
    dat_ep_post_recv: DAT_EP_POST_RECV_FUNC,
    dat_ep_post_rdma_write: DAT_EP_POST_RDMA_WRITE_FUNC,
    dat_ep_free: DAT_EP_FREE_FUNC,
}

static FUNCTIONS: OnceCell<Functions> = OnceCell::new();

pub fn load() -> Result<&'static Functions> {
    FUNCTIONS.get_or_try_init(|| {
        // It complains about dat.conf on standard output, where a script expects JSON.
        let stdout = rustix::io::dup(io::stdout())?;
        nix::unistd::dup2_stdout(io::stderr())?;
        // SAFETY: its constructor only reads dat.conf, and flushing every stream is always valid.
        let library = unsafe {
            // The one that a program would get, and ours on a machine that has none.
            let open = |name: &OsStr| Library::open(Some(name), RTLD_NOW | RTLD_GLOBAL);
            let own = places::own_libdat2(&installation::library());
            let library = open(places::LIBDAT2.as_ref())
                .or_else(|error| open(own.as_ref()).map_err(|_| error));
            libc::fflush(ptr::null_mut());
            library
        };
        nix::unistd::dup2_stdout(stdout)?;
        Functions::find(Box::leak(Box::new(library?)))
    })
}

pub fn loaded() -> &'static Functions {
    FUNCTIONS.get().expect("an adapter loads libdat2 first")
}

/// Calls a function of libdat2, and turns its code into a `Result`. It needs an `unsafe` block.
macro_rules! dat {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        let function = $crate::ffi::libdat::loaded().$name.expect("the symbol was found");
        $crate::ffi::libdat::check(stringify!($name), function($($argument),*))
    }};
}
pub(super) use dat;

pub fn check(call: &'static str, code: DAT_RETURN) -> std::result::Result<(), Failure> {
    match code {
        DAT_SUCCESS => Ok(()),
        _ => Err(Failure { call, code }),
    }
}

#[derive(Debug, thiserror::Error)]
pub struct Failure {
    call: &'static str,
    code: DAT_RETURN,
}

impl Failure {
    pub fn kind(&self) -> DAT_RETURN_TYPE {
        self.code & DAT_TYPE_MASK
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut kind, mut subtype) = (ptr::null(), ptr::null());
        // SAFETY: on success both point to static strings.
        unsafe {
            match dat!(dat_strerror(self.code, &mut kind, &mut subtype)) {
                Ok(()) => {
                    let words = format!("{} {}", text(kind), text(subtype));
                    write!(out, "{}: {}", self.call, words.trim_end())
                }
                Err(_) => write!(out, "{}: {:#x}", self.call, self.code),
            }
        }
    }
}

/// # Safety
/// The pointer must be to a C string.
pub unsafe fn text(string: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into()
}

/// Loads a provider as libdat2 would, and returns the file that the loader chose.
pub fn load_provider(name: &OsStr) -> Result<PathBuf> {
    // Providers find the registry's functions in the global scope.
    load()?;
    // SAFETY: dat.conf names it, so every consumer runs its constructors too. It is never unloaded.
    let entry = unsafe {
        let library = Box::leak(Box::new(Library::open(Some(name), RTLD_NOW | RTLD_GLOBAL)?));
        *library.get::<*mut c_void>(b"dat_provider_init")?
    };
    file_of(entry)
}

/// The file of libdat2, and the number of names that it lists.
pub fn describe_libdat2() -> Result<(PathBuf, DAT_COUNT)> {
    let list = load()?
        .dat_registry_list_providers
        .expect("the symbol was found");
    let mut count = 0;
    // SAFETY: given no room, it only writes the count.
    unsafe { list(0, &mut count, ptr::null_mut()) };
    Ok((file_of(list as *const c_void)?, count))
}

fn file_of(function: *const c_void) -> Result<PathBuf> {
    // SAFETY: `dladdr` gives a C string for an address inside a library, and none is unloaded.
    let file = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(function, &mut found) == 0 {
            return Err("a function is in no library".into());
        }
        CStr::from_ptr(found.dli_fname)
    };
    Ok(std::fs::canonicalize(OsStr::from_bytes(file.to_bytes()))?)
}
