//! The kinds of value in mpxyd.conf.

use std::fmt;
use std::path::PathBuf;

use fabric::settings::value::{Accepts, Numeric};

/// A way to write values of type `T`. It displays as what it accepts.
pub trait Field<T>: fmt::Display {
    fn parse(&self, text: &str) -> Option<T>;
    fn format(&self, value: &T) -> Option<String>;
}

impl<T: Numeric> Field<T> for Accepts {
    fn parse(&self, text: &str) -> Option<T> {
        // No number holds a `#`, so a comment may touch it.
        self.read(text.split('#').next()?).map(T::from_number)
    }

    fn format(&self, value: &T) -> Option<String> {
        value.to_number().map(|number| self.show(number))
    }
}

pub struct Path;

impl Field<PathBuf> for Path {
    fn parse(&self, text: &str) -> Option<PathBuf> {
        (!text.is_empty()).then(|| text.into())
    }

    fn format(&self, path: &PathBuf) -> Option<String> {
        Some(path.display().to_string())
    }
}

impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a path")
    }
}

pub struct Group;

impl Field<Option<u32>> for Group {
    fn parse(&self, text: &str) -> Option<Option<u32>> {
        let id = match nix::unistd::Group::from_name(text) {
            Ok(Some(group)) => group.gid.as_raw(),
            // To `chown`, the last id means "no change".
            _ => text.parse().ok().filter(|&id| id != u32::MAX)?,
        };
        Some(Some(id))
    }

    fn format(&self, id: &Option<u32>) -> Option<String> {
        id.map(|id| id.to_string())
    }
}

impl fmt::Display for Group {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the name or number of a group")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Affinity {
    None,
    /// Each thread takes the next CPU from the base.
    Spread,
    /// Every thread takes the base CPU.
    Single,
}

impl Numeric for Affinity {
    fn from_number(number: u64) -> Self {
        match number {
            0 => Self::None,
            1 => Self::Spread,
            _ => Self::Single,
        }
    }

    fn to_number(&self) -> Option<u64> {
        Some(*self as u64)
    }
}
