//! Combines two vectors, element by element.
//!
//! A *kernel* takes the result's address, the two operands' and their common length in bytes. None
//! need be aligned, and the result may be either operand. One kernel serves all those cases, so the
//! same operands give the same bits on every rank.

use dat_abi::*;

use crate::buffer::Buffer;

type Kernel = unsafe fn(*mut u8, *const u8, *const u8, usize);

/// Enough elements to fill a vector register, whatever their type.
const LANES: usize = 16;

#[derive(Clone, Copy)]
pub struct Reduction {
    kernel: Kernel,
    element_bytes: usize,
    /// Tells it from every other.
    pub(crate) number: u32,
}

/// As C lays out MPI's pairs.
#[repr(C)]
#[derive(Clone, Copy)]
struct Pair<T> {
    value: T,
    index: i32,
}

/// Both operands are read before the result is written, so the compiler can use vector
/// instructions with no proof that the three are apart.
#[inline(always)]
unsafe fn combine_all<T: Copy>(
    (to, left, right, bytes): (*mut u8, *const u8, *const u8, usize),
    combine: impl Fn(T, T) -> T,
) {
    let (to, left, right) = (to.cast::<T>(), left.cast::<T>(), right.cast::<T>());
    let count = bytes / size_of::<T>();
    // SAFETY: each has `count` elements, and any bits are a valid element.
    unsafe {
        for index in (0..count / LANES).map(|it| it * LANES) {
            let mut a = left.add(index).cast::<[T; LANES]>().read_unaligned();
            let b = right.add(index).cast::<[T; LANES]>().read_unaligned();
            for lane in 0..LANES {
                a[lane] = combine(a[lane], b[lane]);
            }
            to.add(index).cast::<[T; LANES]>().write_unaligned(a);
        }
        for index in count - count % LANES..count {
            let (a, b) = (left.add(index), right.add(index));
            (to.add(index)).write_unaligned(combine(a.read_unaligned(), b.read_unaligned()));
        }
    }
}

macro_rules! kernel {
    ($type:ty, $combine:expr) => {{
        // SAFETY: the kernel's caller vouches for the vectors.
        let kernel: Kernel = |to, left, right, bytes| unsafe {
            combine_all::<$type>((to, left, right, bytes), $combine)
        };
        Some((kernel, size_of::<$type>()))
    }};
}

macro_rules! extreme {
    ($operation:expr, $type:ty) => {
        match $operation {
            DAT_IB_COLLECTIVE_REDUCE_OP_MAX => kernel!($type, |a, b| if b > a { b } else { a }),
            DAT_IB_COLLECTIVE_REDUCE_OP_MIN => kernel!($type, |a, b| if b < a { b } else { a }),
            _ => None,
        }
    };
}

macro_rules! integer {
    ($operation:expr, $type:ty) => {
        match $operation {
            DAT_IB_COLLECTIVE_REDUCE_OP_SUM => kernel!($type, <$type>::wrapping_add),
            DAT_IB_COLLECTIVE_REDUCE_OP_PROD => kernel!($type, <$type>::wrapping_mul),
            DAT_IB_COLLECTIVE_REDUCE_OP_LAND => kernel!($type, |a, b| ((a != 0) & (b != 0)).into()),
            DAT_IB_COLLECTIVE_REDUCE_OP_LOR => kernel!($type, |a, b| (a | b != 0).into()),
            DAT_IB_COLLECTIVE_REDUCE_OP_LXOR => kernel!($type, |a, b| ((a != 0) ^ (b != 0)).into()),
            DAT_IB_COLLECTIVE_REDUCE_OP_BAND => kernel!($type, |a, b| a & b),
            DAT_IB_COLLECTIVE_REDUCE_OP_BOR => kernel!($type, |a, b| a | b),
            DAT_IB_COLLECTIVE_REDUCE_OP_BXOR => kernel!($type, |a, b| a ^ b),
            _ => extreme!($operation, $type),
        }
    };
}

macro_rules! floating {
    ($operation:expr, $type:ty) => {
        match $operation {
            DAT_IB_COLLECTIVE_REDUCE_OP_SUM => kernel!($type, |a, b| a + b),
            DAT_IB_COLLECTIVE_REDUCE_OP_PROD => kernel!($type, |a, b| a * b),
            _ => extreme!($operation, $type),
        }
    };
}

/// Of equal values, the one with the lower index wins.
#[inline(always)]
fn winner<T: PartialEq>(a: Pair<T>, b: Pair<T>, beats: impl Fn(&T, &T) -> bool) -> Pair<T> {
    let is_b = beats(&b.value, &a.value) || b.value == a.value && b.index < a.index;
    if is_b { b } else { a }
}

macro_rules! located {
    ($operation:expr, $type:ty) => {
        match $operation {
            DAT_IB_COLLECTIVE_REDUCE_OP_MAXLOC => {
                kernel!(Pair<$type>, |a, b| winner(a, b, <$type>::gt))
            }
            DAT_IB_COLLECTIVE_REDUCE_OP_MINLOC => {
                kernel!(Pair<$type>, |a, b| winner(a, b, <$type>::lt))
            }
            _ => None,
        }
    };
}

unsafe extern "C" {
    fn daplomcm_combine_long_doubles(
        operation: u32,
        to: *mut u8,
        left: *const u8,
        right: *const u8,
        bytes: usize,
    );
}

fn long_double(operation: DAT_IB_COLLECTIVE_REDUCE_DATA_OP) -> Option<(Kernel, usize)> {
    unsafe fn kernel<const OPERATION: u32>(to: *mut u8, a: *const u8, b: *const u8, bytes: usize) {
        // SAFETY: the caller vouches for the vectors.
        unsafe { daplomcm_combine_long_doubles(OPERATION, to, a, b, bytes) }
    }
    let kernel: Kernel = match operation {
        DAT_IB_COLLECTIVE_REDUCE_OP_MAX => kernel::<DAT_IB_COLLECTIVE_REDUCE_OP_MAX>,
        DAT_IB_COLLECTIVE_REDUCE_OP_MIN => kernel::<DAT_IB_COLLECTIVE_REDUCE_OP_MIN>,
        DAT_IB_COLLECTIVE_REDUCE_OP_SUM => kernel::<DAT_IB_COLLECTIVE_REDUCE_OP_SUM>,
        DAT_IB_COLLECTIVE_REDUCE_OP_PROD => kernel::<DAT_IB_COLLECTIVE_REDUCE_OP_PROD>,
        _ => return None,
    };
    Some((kernel, 16))
}

impl Reduction {
    /// `None` unless MPI defines the operation for the type.
    pub fn new(
        operation: DAT_IB_COLLECTIVE_REDUCE_DATA_OP,
        data_type: DAT_IB_COLLECTIVE_DATA_TYPE,
    ) -> Option<Self> {
        let (kernel, element_bytes) = match data_type {
            DAT_IB_COLLECTIVE_TYPE_INT8 => integer!(operation, i8),
            DAT_IB_COLLECTIVE_TYPE_UINT8 => integer!(operation, u8),
            DAT_IB_COLLECTIVE_TYPE_INT16 => integer!(operation, i16),
            DAT_IB_COLLECTIVE_TYPE_UINT16 => integer!(operation, u16),
            DAT_IB_COLLECTIVE_TYPE_INT32 => integer!(operation, i32),
            DAT_IB_COLLECTIVE_TYPE_UINT32 => integer!(operation, u32),
            DAT_IB_COLLECTIVE_TYPE_INT64 => integer!(operation, i64),
            DAT_IB_COLLECTIVE_TYPE_UINT64 => integer!(operation, u64),
            DAT_IB_COLLECTIVE_TYPE_FLOAT => floating!(operation, f32),
            DAT_IB_COLLECTIVE_TYPE_DOUBLE => floating!(operation, f64),
            DAT_IB_COLLECTIVE_TYPE_LONG_DOUBLE => long_double(operation),
            DAT_IB_COLLECTIVE_TYPE_SHORT_INT => located!(operation, i16),
            DAT_IB_COLLECTIVE_TYPE_2INT => located!(operation, i32),
            DAT_IB_COLLECTIVE_TYPE_FLOAT_INT => located!(operation, f32),
            DAT_IB_COLLECTIVE_TYPE_LONG_INT => located!(operation, i64),
            DAT_IB_COLLECTIVE_TYPE_DOUBLE_INT => located!(operation, f64),
            _ => None,
        }?;
        Some(Self {
            kernel,
            element_bytes,
            number: operation << 8 | data_type,
        })
    }

    pub fn element_bytes(self) -> usize {
        self.element_bytes
    }

    pub(crate) fn combine(self, to: Buffer, left: Buffer, right: Buffer) {
        let bytes = to.length();
        assert!(left.length() == bytes && right.length() == bytes);
        assert_eq!(bytes % self.element_bytes, 0);
        // SAFETY: the buffers' makers vouch for them.
        unsafe { (self.kernel)(to.pointer(), left.pointer(), right.pointer(), bytes) }
    }
}
