//! Where dat.conf and the two libraries are. All is relative, so that an installation can be moved.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub const LIBDAT2: &str = "libdat2.so.2";
pub const PROVIDER: &str = "libdaplomcm.so.2";
/// Debian's place, and RHEL's.
const SYSTEM_FILES: [&str; 2] = ["/etc/dat.conf", "/etc/rdma/dat.conf"];
const MOST_BYTES: u64 = 1 << 20;

pub fn overriding_file() -> Option<PathBuf> {
    std::env::var_os("DAT_OVERRIDE").map(Into::into)
}

/// The file that our libdat2 at that path reads, or with `None` a system's. It need not exist.
pub fn file_in_force(own_libdat2: Option<&Path>) -> PathBuf {
    overriding_file().unwrap_or_else(|| {
        let installed = own_libdat2.and_then(installed_file).into_iter();
        let mut files = installed.chain(SYSTEM_FILES.map(PathBuf::from));
        files
            .find(|it| it.exists())
            .unwrap_or(SYSTEM_FILES[0].into())
    })
}

fn installed_file(libdat2: &Path) -> Option<PathBuf> {
    // The deepest is PREFIX/lib/x86_64-linux-gnu/daplomcm.
    let mut folders = libdat2.ancestors().skip(2).take(3);
    let prefix = folders.find(|it| it.join("bin/dapl-info").exists())?;
    let folder = match fs::read(prefix.join("share/daplomcm/sysconfdir")) {
        Ok(record) => OsStr::from_bytes(record.strip_suffix(b"\n").unwrap_or(&record)).into(),
        Err(_) => prefix.join("etc"),
    };
    Some(folder.join("dat.conf"))
}

pub fn read(file: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(file)?
        .take(MOST_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MOST_BYTES {
        return Err(io::Error::other("it is longer than 1 MiB"));
    }
    Ok(bytes)
}

/// The provider that belongs to our libdat2 at that path, as a name for `dlopen`.
pub fn own_provider(libdat2: &Path) -> PathBuf {
    let folders = libdat2.ancestors().skip(1).take(2);
    let mut files = folders.map(|it| it.join(PROVIDER));
    files.find(|it| it.exists()).unwrap_or(PROVIDER.into())
}

/// The libdat2 that belongs to the provider at that path. It has a folder of its own wherever the
/// loader might otherwise take it in place of the system's.
pub fn own_libdat2(provider: &Path) -> PathBuf {
    let apart = provider.with_file_name("daplomcm").join(LIBDAT2);
    match apart.exists() {
        true => apart,
        false => provider.with_file_name(LIBDAT2),
    }
}
