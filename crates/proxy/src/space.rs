//! The book-keeping of a staging pool.
//!
//! It is a buddy allocator that prefers low offsets. Blocks come back in any order, so a slow
//! connection holds only its own, and steady traffic reuses the few pages that are in the cache.

/// The smallest block is 1 KiB.
const UNIT_BITS: u32 = 10;

/// Part of a pool. It must be given back to the [`Space`] that it came from.
#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub struct Block {
    node: u32,
    offset: usize,
    size: usize,
}

impl Block {
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// At least what was asked for.
    pub fn size(&self) -> usize {
        self.size
    }
}

pub struct Space {
    /// A binary tree with its root at 1. Each node holds by how many halvings its largest free
    /// block falls short of the node's own size, so that untouched zeros mean free.
    shortfall: Vec<u8>,
    height: u32,
    capacity: usize,
    used: usize,
}

impl Space {
    const FULL: u8 = u8::MAX;

    pub fn new(capacity: usize) -> Self {
        let units = capacity >> UNIT_BITS;
        let leaves = units.next_power_of_two();
        let mut space = Self {
            shortfall: vec![0; 2 * leaves],
            height: leaves.ilog2(),
            capacity: units << UNIT_BITS,
            used: 0,
        };
        // What lies past the end is taken for good, in the fewest blocks.
        let mut unit = units;
        while unit < leaves {
            let order = unit.trailing_zeros().min(space.height);
            space.mark((leaves + unit) >> order, Self::FULL);
            unit += 1 << order;
        }
        space
    }

    pub fn used(&self) -> usize {
        self.used
    }

    pub fn free(&self) -> usize {
        self.capacity - self.used
    }

    /// The longest block that an empty pool can give.
    pub fn longest(&self) -> usize {
        self.capacity.checked_ilog2().map_or(0, |bits| 1 << bits)
    }

    pub fn take(&mut self, length: u32) -> Option<Block> {
        let units = (length as usize).div_ceil(1 << UNIT_BITS);
        let order = units.next_power_of_two().ilog2();
        let depth = self.height.checked_sub(order)?;
        if u32::from(self.shortfall[1]) > depth {
            return None;
        }
        let mut node = 1;
        for below in (0..depth).rev() {
            node *= 2;
            node += usize::from(u32::from(self.shortfall[node]) > below);
        }
        self.mark(node, Self::FULL);
        let size = 1 << (order + UNIT_BITS);
        self.used += size;
        Some(Block {
            node: node as u32,
            offset: (node - (1 << depth)) * size,
            size,
        })
    }

    pub fn give_back(&mut self, block: Block) {
        self.used -= block.size;
        self.mark(block.node as usize, 0);
    }

    fn mark(&mut self, mut node: usize, mut shortfall: u8) {
        while node > 0 && self.shortfall[node] != shortfall {
            self.shortfall[node] = shortfall;
            shortfall = match (shortfall, self.shortfall[node ^ 1]) {
                (0, 0) => 0,
                (own, buddy) => own.min(buddy).saturating_add(1),
            };
            node /= 2;
        }
    }
}
