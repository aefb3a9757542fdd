//! Shared libraries: this one's own path, and the providers'.

use std::ffi::{CStr, CString, OsStr, c_void};
use std::mem::{self, transmute};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use dat_abi::conf::places::LIBDAT2;
use dat_abi::*;

/// A loaded provider, with the arguments that it may point to until it is unloaded.
pub struct Library {
    handle: *mut c_void,
    init: DAT_PROVIDER_INIT_FUNC,
    fini: DAT_PROVIDER_FINI_FUNC,
    info: Box<DAT_PROVIDER_INFO>,
    instance_data: CString,
}

// SAFETY: the loader's handles belong to no thread.
unsafe impl Send for Library {}

pub fn own_path() -> Option<PathBuf> {
    // SAFETY: zeros are a valid `Dl_info`, and on success its name is a C string.
    let name = unsafe {
        let mut found: libc::Dl_info = mem::zeroed();
        let is_found = libc::dladdr(own_path as *const c_void, &mut found) != 0;
        is_found.then(|| CStr::from_ptr(found.dli_fname))?
    };
    std::fs::canonicalize(OsStr::from_bytes(name.to_bytes())).ok()
}

fn open(name: &Path, flags: i32) -> Result<*mut c_void, String> {
    let name = CString::new(name.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
    // SAFETY: the user has named this library to be run. After a failure there is a message.
    unsafe {
        let handle = libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL | flags);
        match handle.is_null() {
            true => Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into()),
            false => Ok(handle),
        }
    }
}

impl Library {
    pub fn load(
        name: &Path,
        info: DAT_PROVIDER_INFO,
        instance_data: CString,
    ) -> Result<Self, String> {
        // The original's providers do not link libdat2, and the consumer may have loaded it locally.
        let _ = open(LIBDAT2.as_ref(), libc::RTLD_NOLOAD);
        let handle = open(name, 0)?;
        // SAFETY: the handle is open, and the two exports have these types or are absent.
        let library = unsafe {
            let init = libc::dlsym(handle, DAT_PROVIDER_INIT_FUNC_STR.as_ptr());
            let fini = libc::dlsym(handle, DAT_PROVIDER_FINI_FUNC_STR.as_ptr());
            Self {
                handle,
                init: transmute::<*mut c_void, DAT_PROVIDER_INIT_FUNC>(init),
                fini: transmute::<*mut c_void, DAT_PROVIDER_FINI_FUNC>(fini),
                info: Box::new(info),
                instance_data,
            }
        };
        if library.init.is_none() {
            // SAFETY: nothing of it is in use.
            unsafe { libc::dlclose(handle) };
            return Err(format!("{} has no dat_provider_init", name.display()));
        }
        Ok(library)
    }

    pub fn start(&self) {
        if let Some(init) = self.init {
            // SAFETY: the library is loaded, and the arguments are as DAT prescribes.
            unsafe { init(&*self.info, self.instance_data.as_ptr()) };
        }
    }

    /// Only after the last of the name's IAs has been closed.
    pub fn unload(self) {
        // SAFETY: the library is loaded, and with no IA nothing leads into it afterwards.
        unsafe {
            if let Some(fini) = self.fini {
                fini(&*self.info);
            }
            libc::dlclose(self.handle);
        }
    }
}
