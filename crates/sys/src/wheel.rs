//! A table that any count indexes, with no test of its bounds.

pub struct Wheel<T> {
    cells: Box<[T]>,
    mask: u32,
}

impl<T> Wheel<T> {
    /// Panics unless there is a power of two of cells.
    pub fn new(cells: Box<[T]>) -> Self {
        assert!(cells.len().is_power_of_two());
        let mask = (cells.len() - 1) as u32;
        Self { cells, mask }
    }

    #[inline(always)]
    pub fn at(&self, count: u32) -> &T {
        // SAFETY: the mask is below the length.
        unsafe { self.cells.get_unchecked((count & self.mask) as usize) }
    }
}
