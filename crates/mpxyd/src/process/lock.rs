//! The lock file. Only the lock counts: a file that nobody holds is stale, whatever it says.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::FlockOperation;
use rustix::io::Errno;
use rustix::process::{Flock, FlockType, Signal};

use sys::error::{Error, ErrorKind, Result};

const TIME_TO_STOP: Duration = Duration::from_secs(10);

/// Held by the running daemon. A child of a fork does not inherit it.
pub struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    pub fn take(path: &Path) -> Result<Self> {
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::PermissionDenied | io::ErrorKind::NotFound => {
                let cause =
                    format!("{error}; set lock_file to a path that you can write, or use -d");
                Error::new(ErrorKind::Failed, cause).during(describe(path))
            }
            _ => Error::system(&describe(path), error),
        };
        let mut options = File::options();
        options.write(true).create(true).mode(0o640);
        options.custom_flags(libc::O_NOFOLLOW);
        loop {
            let mut file = options.open(path).map_err(failed)?;
            match rustix::fs::fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
                Err(Errno::AGAIN | Errno::ACCESS) => return Err(already_running(&file, path)),
                other => other.map_err(|errno| failed(errno.into()))?,
            }
            // A daemon that was stopping may have removed the file since we opened it.
            if file.metadata().map_err(failed)?.nlink() == 0 {
                continue;
            }
            file.set_len(0).map_err(failed)?;
            write!(file, "{}", std::process::id()).map_err(failed)?;
            let path = path.into();
            return Ok(Self { path, _file: file });
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A file that stays behind blocks nobody.
        let _ = fs::remove_file(&self.path);
    }
}

/// Sends SIGTERM to the daemon that holds the lock, and waits until it has let go.
pub fn stop_holder(path: &Path) -> Result<()> {
    let refusal = |cause: &str| Error::new(ErrorKind::Failed, cause).during(describe(path));
    let file = File::open(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => refusal("mpxyd is not running"),
        _ => Error::system(&describe(path), error),
    })?;
    let lock = held(&file).ok_or_else(|| refusal("mpxyd is not running"))?;
    let pid = lock
        .pid
        .ok_or_else(|| refusal("mpxyd runs in another PID namespace"))?;
    rustix::process::kill_process(pid, Signal::TERM)
        .map_err(|errno| Error::system("kill", errno))?;
    let deadline = Instant::now() + TIME_TO_STOP;
    while held(&file).is_some() {
        if Instant::now() > deadline {
            return Err(refusal("mpxyd was told to stop, but still runs"));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

fn held(file: &File) -> Option<Flock> {
    rustix::process::fcntl_getlk(file, &FlockType::WriteLock.into()).ok()?
}

fn already_running(file: &File, path: &Path) -> Error {
    let cause = match held(file).and_then(|lock| lock.pid) {
        Some(pid) => format!("mpxyd is already running as process {pid}"),
        None => "mpxyd is already running".into(),
    };
    Error::new(ErrorKind::InUse, cause).during(describe(path))
}

fn describe(path: &Path) -> String {
    format!("lock file {}", path.display())
}
