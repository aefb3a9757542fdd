//! The collective operations of the InfiniBand extension.

use std::ffi::{CStr, c_int, c_uint, c_void};

use crate::basic::*;

// The named attributes by which a provider offers each operation.
pub const DAT_IB_COLL_ALLGATHER: &CStr = c"DAT_COLL_ALLGATHER";
pub const DAT_IB_COLL_ALLGATHERV: &CStr = c"DAT_COLL_ALLGATHERV";
pub const DAT_IB_COLL_ALLREDUCE: &CStr = c"DAT_COLL_ALLREDUCE";
pub const DAT_IB_COLL_ALLTOALL: &CStr = c"DAT_COLL_ALLTOALL";
pub const DAT_IB_COLL_ALLTOALLV: &CStr = c"DAT_COLL_ALLTOALLV";
pub const DAT_IB_COLL_BARRIER: &CStr = c"DAT_COLL_BARRIER";
pub const DAT_IB_COLL_BROADCAST: &CStr = c"DAT_COLL_BROADCAST";
pub const DAT_IB_COLL_GATHER: &CStr = c"DAT_COLL_GATHER";
pub const DAT_IB_COLL_GATHERV: &CStr = c"DAT_COLL_GATHERV";
pub const DAT_IB_COLL_READ_CLOCK: &CStr = c"DAT_COLL_READ_CLOCK";
pub const DAT_IB_COLL_REDUCE: &CStr = c"DAT_COLL_REDUCE";
pub const DAT_IB_COLL_REDUCE_SCATTER: &CStr = c"DAT_COLL_REDUCE_SCATTER";
pub const DAT_IB_COLL_SCAN: &CStr = c"DAT_COLL_SCAN";
pub const DAT_IB_COLL_SCATTER: &CStr = c"DAT_COLL_SCATTER";
pub const DAT_IB_COLL_SCATTERV: &CStr = c"DAT_COLL_SCATTERV";
pub const DAT_IB_COLL_SET_CLOCK: &CStr = c"DAT_COLL_SET_CLOCK";

/// A group.
pub type DAT_IB_COLLECTIVE_HANDLE = DAT_HANDLE;
/// Opaque bytes, which the consumer carries to the other members.
pub type DAT_IB_COLLECTIVE_MEMBER = *mut c_void;
pub type DAT_IB_COLLECTIVE_RANK = c_uint;
/// Tells a group from every other in the network.
pub type DAT_IB_COLLECTIVE_ID = c_uint;

/// Where a group's ranks are. "Local" is the caller's node, and "external" the nodes' leaders.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_IB_COLLECTIVE_GROUP {
    pub local_size: c_int,
    pub local_rank: c_int,
    pub local_ranks: *mut c_int,
    pub external_size: c_int,
    pub external_rank: c_int,
    pub external_ranks: *mut c_int,
    pub intranode_table: *mut c_int,
    pub internode_table: *mut c_int,
    pub is_comm_world: c_int,
}

c_enum! {
    pub enum DAT_IB_COLLECTIVE_DATA_TYPE {
        DAT_IB_COLLECTIVE_TYPE_INT8 = 0,
        DAT_IB_COLLECTIVE_TYPE_UINT8 = 1,
        DAT_IB_COLLECTIVE_TYPE_INT16 = 2,
        DAT_IB_COLLECTIVE_TYPE_UINT16 = 3,
        DAT_IB_COLLECTIVE_TYPE_INT32 = 4,
        DAT_IB_COLLECTIVE_TYPE_UINT32 = 5,
        DAT_IB_COLLECTIVE_TYPE_INT64 = 6,
        DAT_IB_COLLECTIVE_TYPE_UINT64 = 7,
        DAT_IB_COLLECTIVE_TYPE_FLOAT = 8,
        DAT_IB_COLLECTIVE_TYPE_DOUBLE = 9,
        DAT_IB_COLLECTIVE_TYPE_LONG_DOUBLE = 10,
        DAT_IB_COLLECTIVE_TYPE_SHORT_INT = 11,
        DAT_IB_COLLECTIVE_TYPE_2INT = 12,
        DAT_IB_COLLECTIVE_TYPE_FLOAT_INT = 13,
        DAT_IB_COLLECTIVE_TYPE_LONG_INT = 14,
        DAT_IB_COLLECTIVE_TYPE_DOUBLE_INT = 15,
    }
}

c_enum! {
    pub enum DAT_IB_COLLECTIVE_REDUCE_DATA_OP {
        DAT_IB_COLLECTIVE_REDUCE_OP_MAX = 0,
        DAT_IB_COLLECTIVE_REDUCE_OP_MIN = 1,
        DAT_IB_COLLECTIVE_REDUCE_OP_SUM = 2,
        DAT_IB_COLLECTIVE_REDUCE_OP_PROD = 3,
        DAT_IB_COLLECTIVE_REDUCE_OP_LAND = 4,
        DAT_IB_COLLECTIVE_REDUCE_OP_BAND = 5,
        DAT_IB_COLLECTIVE_REDUCE_OP_LOR = 6,
        DAT_IB_COLLECTIVE_REDUCE_OP_BOR = 7,
        DAT_IB_COLLECTIVE_REDUCE_OP_LXOR = 8,
        DAT_IB_COLLECTIVE_REDUCE_OP_BXOR = 9,
        DAT_IB_COLLECTIVE_REDUCE_OP_MAXLOC = 10,
        DAT_IB_COLLECTIVE_REDUCE_OP_MINLOC = 11,
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_IB_COLLECTIVE_EVENT_DATA {
    pub handle: DAT_HANDLE,
    pub context: DAT_CONTEXT,
}
