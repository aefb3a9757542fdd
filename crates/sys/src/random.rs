//! Numbers that nobody can guess.

use crate::error::{Error, ErrorKind, Result};

/// From `getrandom`, or before Linux 3.17 from `/dev/urandom`.
pub fn number() -> Result<u32> {
    let drawn = crate::cancellation::held_off(getrandom::u32);
    drawn.map_err(|error| Error::new(ErrorKind::Failed, format!("getrandom: {error}")))
}
