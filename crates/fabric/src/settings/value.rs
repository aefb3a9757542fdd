//! Numbers and switches as people type them, in variables, instance data and mpxyd.conf.

use std::fmt;
use std::time::Duration;

/// What a setting may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accepts {
    /// The least and the most.
    Number(u64, u64),
    /// A number up to this one, shown in hex.
    Mask(u64),
    /// Permission bits: octal, with or without a leading 0.
    Mode,
    Switch,
    Mtu,
}

impl Accepts {
    pub fn read(self, text: &str) -> Option<u64> {
        let text = text.trim();
        match self {
            Self::Number(least, most) => c_integer(text).filter(|n| (least..=most).contains(n)),
            Self::Mask(most) => Self::Number(0, most).read(text),
            Self::Mode => digits(text, 8).filter(|&bits| bits <= 0o777),
            Self::Mtu => Self::Number(256, 4096)
                .read(text)
                .filter(|bytes| bytes.is_power_of_two()),
            Self::Switch => match text.to_ascii_lowercase().as_str() {
                "on" | "yes" | "true" => Some(1),
                "off" | "no" | "false" => Some(0),
                // The original tests a C int against zero.
                _ => Some(Self::Number(0, i32::MAX as u64).read(text)?.min(1)),
            },
        }
    }

    pub fn show(self, number: u64) -> String {
        match self {
            Self::Mask(_) => format!("{number:#x}"),
            Self::Mode => format!("{number:04o}"),
            _ => number.to_string(),
        }
    }
}

impl fmt::Display for Accepts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(least, most) => write!(formatter, "a number from {least} to {most}"),
            Self::Mask(most) => write!(formatter, "a number from 0 to {most:#x}"),
            Self::Mode => formatter.write_str("an octal mode from 0 to 0777"),
            Self::Switch => formatter.write_str("0 (off) or 1 (on)"),
            Self::Mtu => formatter.write_str("256, 512, 1024, 2048 or 4096"),
        }
    }
}

/// Decimal, `0x` hex or `0` octal, as `strtol` reads them, but with nothing left over.
fn c_integer(text: &str) -> Option<u64> {
    let text = text.strip_prefix('+').unwrap_or(text);
    match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => digits(&text[2..], 16),
        [b'0', ..] => digits(text, 8),
        _ => digits(text, 10),
    }
}

fn digits(text: &str, radix: u32) -> Option<u64> {
    let unsigned = !text.starts_with('+');
    u64::from_str_radix(text, radix).ok().filter(|_| unsigned)
}

/// The type of a field that is written as a number.
pub trait Numeric {
    /// `number` has passed the field's `Accepts`, so it fits.
    fn from_number(number: u64) -> Self;
    /// `None` if the field is unset.
    fn to_number(&self) -> Option<u64>;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Numeric for $type {
            fn from_number(number: u64) -> Self {
                number as Self
            }

            fn to_number(&self) -> Option<u64> {
                Some((*self).into())
            }
        }
    )*};
}
integers!(u8, u16, u32);

impl Numeric for bool {
    fn from_number(number: u64) -> Self {
        number != 0
    }

    fn to_number(&self) -> Option<u64> {
        Some((*self).into())
    }
}

/// In milliseconds.
impl Numeric for Duration {
    fn from_number(number: u64) -> Self {
        Self::from_millis(number)
    }

    fn to_number(&self) -> Option<u64> {
        self.as_millis().try_into().ok()
    }
}

impl<T: Numeric> Numeric for Option<T> {
    fn from_number(number: u64) -> Self {
        Some(T::from_number(number))
    }

    fn to_number(&self) -> Option<u64> {
        self.as_ref()?.to_number()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_c_integers() {
        let read = |text| Accepts::Number(0, 100).read(text);
        for text in ["16", "0x10", "0X10", "020", "+16", " 16\r"] {
            assert_eq!(read(text), Some(16), "{text}");
        }
        for text in ["", "0x", "0x+1", "++1", "08", "-0", "1 6", "1.0", "101"] {
            assert_eq!(read(text), None, "{text}");
        }
    }

    #[test]
    fn a_switch_is_a_word_or_a_number() {
        for (text, value) in [("ON", 1), ("2", 1), ("True", 1), ("no", 0), ("0x0", 0)] {
            assert_eq!(Accepts::Switch.read(text), Some(value), "{text}");
        }
    }

    #[test]
    fn a_mode_is_always_octal() {
        assert_eq!(Accepts::Mode.read("660"), Some(0o660));
        assert_eq!(Accepts::Mode.read("0660"), Some(0o660));
        assert_eq!(Accepts::Mode.read("1777"), None);
    }
}
