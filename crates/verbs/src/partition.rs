//! Where a partition's key is in the port's table, which the subnet manager may rewrite.

use super::handle::unless_exhausted;
use super::inventory::PortTables;
use fabric::settings::Settings;
use sys::error::{Error, ErrorKind, Result};

pub const FULL_MEMBER: u16 = 0x8000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Partition {
    /// That of `DAPL_IB_PKEY`, by all 16 bits.
    Exactly(u16),
    /// That of an interface, or the port's first at the open. The other membership will do too.
    Like(u16),
}

impl Partition {
    /// That of data queue pairs, on a port whose name means this one.
    pub fn for_data(self, settings: &Settings) -> Self {
        match settings.ib_pkey {
            0 => self,
            key => Self::Exactly(key),
        }
    }

    /// Its key as a full member, which is the same for all who can talk in it.
    pub fn full_key(self) -> u16 {
        let (Self::Exactly(key) | Self::Like(key)) = self;
        key | FULL_MEMBER
    }

    pub fn index(self, adapter: &impl PortTables, port: u8) -> Result<u16> {
        let (key, variable) = match self {
            Self::Exactly(key) => (key, "DAPL_IB_PKEY="),
            Self::Like(key) => (key, ""),
        };
        let mut second_best = None;
        for index in 0..=u16::MAX {
            match unless_exhausted(adapter.partition_key(port, index))? {
                Some(held) if held == key => return Ok(index),
                Some(held) if self == Self::Like(held ^ FULL_MEMBER) => second_best = Some(index),
                Some(_) => {}
                None => break,
            }
        }
        second_best.ok_or_else(|| {
            let cause = format!("port {port} lacks the partition key {variable}{key:#06x}");
            Error::new(ErrorKind::Invalid, cause)
        })
    }
}
