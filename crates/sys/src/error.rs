//! The error of every layer below `dat`.
//!
//! An error carries its cause up unlogged. Whoever turns it into a DAT code or a reply logs it, once.

use std::io;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// No such device. MPI probes for these, so it is logged only at debug level.
    NoDevice,
    /// The port does not exist or is not active.
    BadPort,
    /// An address that cannot name a peer on this fabric.
    BadAddress,
    /// The qualifier is taken.
    InUse,
    /// A limit of ours, of the device or of the process.
    Exhausted,
    /// A bad argument.
    Invalid,
    /// This fabric or role cannot do it.
    Unsupported,
    /// The peer or the daemon is not there.
    Unreachable,
    /// The device or the system failed.
    Failed,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Error {
    pub kind: ErrorKind,
    cause: String,
    is_timeout: bool,
}

impl Error {
    pub fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        let cause = cause.into();
        Self {
            kind,
            cause,
            is_timeout: false,
        }
    }

    /// `Unreachable` only because no answer came in time, so that asking again may help.
    pub fn timed_out(cause: impl Into<String>) -> Self {
        Self {
            is_timeout: true,
            ..Self::new(ErrorKind::Unreachable, cause)
        }
    }

    pub fn is_timeout(&self) -> bool {
        self.is_timeout
    }

    /// A failed system or library call, with the limit to raise where there is one.
    pub fn system(call: &str, error: impl Into<io::Error>) -> Self {
        let error = error.into();
        let (kind, advice) = match error.raw_os_error() {
            Some(libc::EMFILE) => (ErrorKind::Exhausted, "; raise `ulimit -n`"),
            Some(libc::ENFILE | libc::ENOMEM | libc::ENOSPC | libc::ENOBUFS | libc::EAGAIN) => {
                (ErrorKind::Exhausted, "")
            }
            _ => (ErrorKind::Failed, ""),
        };
        Self::new(kind, format!("{call}: {error}{advice}"))
    }

    /// Puts the step that failed in front of the cause.
    pub fn during(self, step: impl std::fmt::Display) -> Self {
        let cause = format!("{step}: {}", self.cause);
        Self { cause, ..self }
    }
}
