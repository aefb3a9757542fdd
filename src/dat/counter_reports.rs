//! Reading and printing the counters of IAs, EPs and EVDs.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use dat_abi::*;

use super::ep::Ep;
use super::evd::Evd;
use super::ia::Ia;
use super::refusal::{Outcome, within};

/// An object that has counters.
pub enum Counted {
    Ia(Arc<Ia>),
    Ep(Arc<Ep>),
    Evd(Arc<Evd>),
}

impl Counted {
    fn names(&self) -> &'static [&'static str] {
        match self {
            Self::Ia(_) => IA_COUNTER_NAMES,
            Self::Ep(_) => EP_COUNTER_NAMES,
            Self::Evd(_) => EVD_COUNTER_NAMES,
        }
    }

    pub fn read(&self, counter: i32, reset: bool) -> Outcome<Vec<u64>> {
        let range = self.select(counter)?;
        Ok(match self {
            Self::Ia(ia) => ia.counters.read(range, reset),
            Self::Ep(ep) => ep.counters.read(range, reset),
            Self::Evd(evd) => evd.counters.read(range, reset),
        })
    }

    /// The index after the last counter stands for all of them.
    fn select(&self, counter: i32) -> Outcome<Range<usize>> {
        let all = self.names().len();
        match within(2, "the counter", counter, 0..=all as u32)? as usize {
            index if index == all => Ok(0..all),
            index => Ok(index..index + 1),
        }
    }

    /// One line for each counter. Of all counters, those at zero are left out.
    pub fn report(&self, counter: i32, reset: bool) -> Outcome<String> {
        let names = &self.names()[self.select(counter)?];
        let mut text = String::new();
        for (name, value) in names.iter().zip(self.read(counter, reset)?) {
            if value != 0 || names.len() == 1 {
                let _ = writeln!(text, " {name} = {value}");
            }
        }
        Ok(text)
    }
}
