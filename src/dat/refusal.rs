//! Why a call failed: its DAT code, and the cause for the log.

use std::fmt::Display;

use fabric::PostError;
use log::Level;

use dat_abi::*;
use sys::error::{Error, ErrorKind};

pub type Outcome<T = ()> = Result<T, Refusal>;

#[derive(Debug)]
pub struct Refusal {
    pub code: DAT_RETURN,
    pub cause: Option<Box<(Level, String)>>,
}

impl Refusal {
    /// An answer that is part of normal use, such as a timeout. It allocates nothing.
    pub const fn silent(kind: DAT_RETURN_TYPE, subtype: DAT_RETURN_SUBTYPE) -> Self {
        let code = DAT_CLASS_ERROR | kind | subtype;
        Self { code, cause: None }
    }

    #[cold]
    pub fn new(kind: DAT_RETURN_TYPE, subtype: DAT_RETURN_SUBTYPE, cause: impl Display) -> Self {
        let cause = Some(Box::new((Level::Error, cause.to_string())));
        let code = Self::silent(kind, subtype).code;
        Self { code, cause }
    }

    /// For a code that has no subtype.
    #[cold]
    pub fn plain(kind: DAT_RETURN_TYPE, cause: impl Display) -> Self {
        Self::new(kind, DAT_NO_SUBTYPE, cause)
    }

    /// For a refusal that correct programs provoke: it is logged at debug level only.
    pub fn routine(mut self) -> Self {
        if let Some(cause) = &mut self.cause {
            cause.0 = Level::Debug;
        }
        self
    }

    /// Without the class bit, for the answers that consumers know in that form.
    pub fn bare(mut self) -> Self {
        self.code &= !DAT_CLASS_ERROR;
        self
    }

    #[cold]
    pub fn handle(subtype: DAT_RETURN_SUBTYPE, cause: impl Display) -> Self {
        Self::new(DAT_INVALID_HANDLE, subtype, cause)
    }

    /// `position` counts the call's arguments from 1.
    #[cold]
    pub fn argument(position: u32, cause: impl Display) -> Self {
        let subtype = DAT_INVALID_ARG1 + position - 1;
        Self::new(DAT_INVALID_PARAMETER, subtype, cause)
    }

    /// For an argument that is none of the constants that it may be.
    #[cold]
    pub fn unknown(position: u32, value: impl Display, what: &str) -> Self {
        Self::argument(position, format_args!("{value} is no {what}"))
    }

    #[cold]
    pub fn state(subtype: DAT_RETURN_SUBTYPE, cause: impl Display) -> Self {
        Self::new(DAT_INVALID_STATE, subtype, cause)
    }

    #[cold]
    pub fn exhausted(resource: DAT_RETURN_SUBTYPE, cause: impl Display) -> Self {
        Self::new(DAT_INSUFFICIENT_RESOURCES, resource, cause)
    }

    #[cold]
    pub fn unsupported(cause: impl Display) -> Self {
        Self::plain(DAT_MODEL_NOT_SUPPORTED, cause)
    }

    /// Turns an error from below into a refusal that names `resource` if that has run out.
    pub fn lacking(resource: DAT_RETURN_SUBTYPE) -> impl Fn(Error) -> Self {
        move |error| match error.kind {
            // These two are bare as in the original, and so differ from libdat2's own refusals.
            ErrorKind::NoDevice => Self::plain(DAT_PROVIDER_NOT_FOUND, error).routine().bare(),
            ErrorKind::BadPort => Self::plain(DAT_INVALID_ADDRESS, error).bare(),
            ErrorKind::Unreachable => {
                Self::new(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE, error)
            }
            ErrorKind::BadAddress => {
                Self::new(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_MALFORMED, error)
            }
            ErrorKind::InUse => Self::plain(DAT_CONN_QUAL_IN_USE, error).routine(),
            ErrorKind::Exhausted => Self::exhausted(resource, error),
            ErrorKind::Invalid => Self::plain(DAT_INVALID_PARAMETER, error),
            ErrorKind::Unsupported => Self::unsupported(error),
            ErrorKind::Failed => Self::plain(DAT_INTERNAL_ERROR, error),
        }
    }
}

/// Checks that a consumer's count lies in `range`.
pub fn within(
    position: u32,
    name: &str,
    value: impl Into<i64>,
    range: std::ops::RangeInclusive<u32>,
) -> Outcome<u32> {
    let value = value.into();
    let fitting = u32::try_from(value).ok().filter(|it| range.contains(it));
    fitting.ok_or_else(|| {
        let (least, most) = range.into_inner();
        let cause = format!("{name} is {value}, and must be from {least} to {most}");
        Refusal::argument(position, cause)
    })
}

/// A count for the consumer, who has only 31 bits for it.
pub fn count(value: impl TryInto<DAT_COUNT>) -> DAT_COUNT {
    value.try_into().unwrap_or(DAT_COUNT::MAX)
}

#[cold]
pub fn refuse_post(error: PostError) -> Refusal {
    match error {
        // Programs post until this happens, and then reap.
        PostError::QueueFull => Refusal::silent(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY),
        PostError::TooManySegments => Refusal::argument(2, error),
        PostError::TooLong => Refusal::plain(DAT_LENGTH_ERROR, error),
        PostError::NotConnected => Refusal::state(DAT_INVALID_STATE_EP_UNCONNECTED, error),
        PostError::Unsupported => Refusal::unsupported(error),
        PostError::Device(libc::ENOMEM) => Refusal::exhausted(DAT_RESOURCE_MEMORY, error),
        PostError::Device(libc::EINVAL) => Refusal::plain(DAT_INVALID_PARAMETER, error),
        PostError::Device(_) => Refusal::plain(DAT_INTERNAL_ERROR, error),
    }
}

#[cold]
pub fn too_many_segments(given: usize, limit: u32) -> Refusal {
    let cause = format!("{given} segments, on a queue that was made for {limit}");
    Refusal::argument(2, cause)
}

#[cold]
pub fn too_long(length: u64, limit: u32) -> Refusal {
    let cause = format!("{length} bytes, where the longest transfer is {limit}");
    Refusal::plain(DAT_LENGTH_ERROR, cause)
}
