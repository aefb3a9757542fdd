//! Reading and printing the counters of IAs, EPs and EVDs.

use std::fmt::Write;
use std::ops::Range;

use dat_abi::*;

use super::ep::Ep;
use super::evd::Evd;
use super::ia::Ia;
use super::refusal::{Outcome, within};

impl Ia {
    pub fn start_counters(&self, kind: DAT_IA_COUNTER_TYPE) -> Outcome {
        self.counters.start(&self.adapter, kind)
    }

    pub fn stop_counters(&self, kind: DAT_IA_COUNTER_TYPE) -> Outcome {
        self.counters.stop(&self.adapter, kind)
    }
}

pub trait Counted {
    fn names(&self) -> &'static [&'static str];
    fn read(&self, range: Range<usize>, reset: bool) -> Vec<u64>;

    /// The index after the last counter stands for all of them.
    fn select(&self, counter: i32) -> Outcome<Range<usize>> {
        let all = self.names().len();
        let index = within(2, "the counter", counter, 0..=all as u32)? as usize;
        Ok(if index == all {
            0..all
        } else {
            index..index + 1
        })
    }

    /// One line for each counter. Of all counters, those at zero are left out.
    fn report(&self, range: Range<usize>, reset: bool) -> String {
        let names = &self.names()[range.clone()];
        let mut text = String::new();
        for (name, value) in names.iter().zip(self.read(range, reset)) {
            if value != 0 || names.len() == 1 {
                let _ = writeln!(text, " {name} = {value}");
            }
        }
        text
    }
}

impl Counted for Ia {
    fn names(&self) -> &'static [&'static str] {
        IA_COUNTER_NAMES
    }

    fn read(&self, range: Range<usize>, reset: bool) -> Vec<u64> {
        self.counters.catch_up(&self.adapter);
        self.counters.own.read(range, reset)
    }
}

impl Counted for Ep {
    fn names(&self) -> &'static [&'static str] {
        EP_COUNTER_NAMES
    }

    fn read(&self, range: Range<usize>, reset: bool) -> Vec<u64> {
        self.counters.read(range, reset)
    }
}

impl Counted for Evd {
    fn names(&self) -> &'static [&'static str] {
        EVD_COUNTER_NAMES
    }

    fn read(&self, range: Range<usize>, reset: bool) -> Vec<u64> {
        self.counters.read(range, reset)
    }
}
