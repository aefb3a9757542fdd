//! The two-level port table: a fixed array of chunks, each made when the ones before are full.

use std::collections::VecDeque;

use sys::error::{Error, ErrorKind, Result};

/// The wire's ports have 24 bits at most.
pub const SLOT_BITS: u32 = 24;
/// The slots below this fit a 16-bit port.
const NARROW_SLOTS: u32 = 1 << 16;

/// A slot, and how often it was used before. So an old id never names a newer connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(pub u64);

impl ConnectionId {
    fn new(slot: u32, generation: u64) -> Self {
        Self(generation << SLOT_BITS | u64::from(slot))
    }

    pub(super) fn slot(self) -> u32 {
        self.0 as u32 & ((1 << SLOT_BITS) - 1)
    }

    pub(super) fn generation(self) -> u64 {
        self.0 >> SLOT_BITS
    }

    pub(super) fn width(self) -> Width {
        match self.slot() {
            ..NARROW_SLOTS => Width::Narrow,
            _ => Width::Wide,
        }
    }
}

/// Whether a slot's number fits 16 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    Narrow,
    Wide,
}

struct Slot<T> {
    generation: u64,
    value: Option<Box<T>>,
}

pub struct Table<T> {
    chunks: Vec<Vec<Slot<T>>>,
    entry_bits: u32,
    limit: usize,
    /// By width. The longest free comes first, so that a port is not reused soon.
    free: [VecDeque<u32>; 2],
    used: usize,
}

fn allocate<T>(step: &str, count: usize) -> Result<Vec<T>> {
    let mut array = Vec::new();
    array.try_reserve_exact(count).map_err(|_| {
        let bytes = count.saturating_mul(size_of::<T>());
        Error::system(&format!("{step} {bytes} bytes"), rustix::io::Errno::NOMEM)
    })?;
    Ok(array)
}

impl<T> Table<T> {
    /// Slot 0 is never used, and one more is kept spare.
    const RESERVED: usize = 2;

    pub fn new(entry_bits: u32, array_bits: u32) -> Result<Self> {
        let mut table = Self {
            chunks: allocate("idx_array alloc", 1 << (array_bits - entry_bits))?,
            entry_bits,
            limit: 1 << array_bits,
            free: Default::default(),
            used: 0,
        };
        table.grow()?;
        Ok(table)
    }

    /// The slots that exist so far.
    pub fn size(&self) -> usize {
        self.chunks.len() << self.entry_bits
    }

    #[cfg(test)]
    pub fn used(&self) -> usize {
        self.used
    }

    pub fn grow(&mut self) -> Result<()> {
        let (first, count) = (self.size(), 1 << self.entry_bits);
        if first >= self.limit {
            let cause = format!(
                "the port table is full with {} connections and listeners; raise DAPL_UCM_ARRAY_BITS from {}",
                self.used,
                self.limit.ilog2(),
            );
            return Err(Error::new(ErrorKind::Exhausted, cause));
        }
        let mut chunk = allocate("idx_entry alloc", count)?;
        chunk.resize_with(count, || Slot {
            generation: 0,
            value: None,
        });
        self.chunks.push(chunk);
        for slot in first.max(1)..first + count {
            self.free[ConnectionId::new(slot as u32, 0).width() as usize].push_back(slot as u32);
        }
        Ok(())
    }

    /// Whether [`grow`](Self::grow) would add a slot of this width.
    pub fn grows_into(&self, width: Width) -> bool {
        width == Width::Wide || self.size() < NARROW_SLOTS as usize
    }

    /// Takes a free slot that is `suitable`, which the caller must [`fill`](Self::fill).
    pub fn draw(&mut self, width: Width, suitable: impl Fn(u32) -> bool) -> Option<ConnectionId> {
        if self.used + Self::RESERVED >= self.size() {
            return None;
        }
        let free = &mut self.free[width as usize];
        let skipped = free.iter().position(|slot| suitable(*slot))?;
        free.rotate_left(skipped);
        let slot = free.pop_front()?;
        Some(ConnectionId::new(slot, self.slot(slot)?.generation))
    }

    pub fn fill(&mut self, id: ConnectionId, value: T) {
        self.slot_mut(id).expect("the slot was drawn").value = Some(Box::new(value));
        self.used += 1;
    }

    pub fn remove(&mut self, id: ConnectionId) -> Option<Box<T>> {
        let slot = self.slot_mut(id)?;
        let value = slot.value.take()?;
        slot.generation += 1;
        self.used -= 1;
        self.free[id.width() as usize].push_back(id.slot());
        Some(value)
    }

    pub fn get(&self, id: ConnectionId) -> Option<&T> {
        let slot = self.slot(id.slot())?;
        let value = slot.value.as_deref();
        value.filter(|_| slot.generation == id.generation())
    }

    pub fn get_mut(&mut self, id: ConnectionId) -> Option<&mut T> {
        self.slot_mut(id)?.value.as_deref_mut()
    }

    /// Whatever holds the slot now.
    pub fn holder(&self, slot: u32) -> Option<&T> {
        self.slot(slot)?.value.as_deref()
    }

    fn position(&self, slot: u32) -> (usize, usize) {
        let slot = slot as usize;
        (slot >> self.entry_bits, slot & ((1 << self.entry_bits) - 1))
    }

    fn slot(&self, slot: u32) -> Option<&Slot<T>> {
        let (chunk, entry) = self.position(slot);
        Some(&self.chunks.get(chunk)?[entry])
    }

    fn slot_mut(&mut self, id: ConnectionId) -> Option<&mut Slot<T>> {
        let (chunk, entry) = self.position(id.slot());
        let slot = &mut self.chunks.get_mut(chunk)?[entry];
        (slot.generation == id.generation()).then_some(slot)
    }
}
