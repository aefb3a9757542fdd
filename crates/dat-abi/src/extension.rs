//! The InfiniBand extension: atomics, immediate data, datagrams, and its events.

use std::ffi::CStr;

use crate::basic::*;
use crate::collective::*;

pub const DAT_IB_EXTENSION_VERSION: u32 = 209;

// The named attributes by which a provider offers each part.
pub const DAT_IB_ATTR_CMP_AND_SWAP: &CStr = c"DAT_IB_CMP_AND_SWAP";
pub const DAT_IB_ATTR_COUNTERS: &CStr = c"DAT_COUNTERS";
pub const DAT_IB_ATTR_FETCH_AND_ADD: &CStr = c"DAT_IB_FETCH_AND_ADD";
pub const DAT_IB_ATTR_IMMED_DATA: &CStr = c"DAT_IB_IMMED_DATA";
pub const DAT_IB_ATTR_UD: &CStr = c"DAT_IB_UD";
pub const DAT_ATTR_COUNTERS: &CStr = DAT_IB_ATTR_COUNTERS;

c_enum! {
    /// The second argument of `dat_extension_op`.
    pub enum DAT_IB_OP {
        DAT_IB_FETCH_AND_ADD_OP = 0,
        DAT_IB_CMP_AND_SWAP_OP = 1,
        DAT_IB_RDMA_WRITE_IMMED_OP = 2,
        DAT_IB_UD_SEND_OP = 3,
        DAT_IB_QUERY_COUNTERS_OP = 4,
        DAT_IB_PRINT_COUNTERS_OP = 5,
        DAT_IB_COLLECTIVE_CREATE_MEMBER_OP = 6,
        DAT_IB_COLLECTIVE_FREE_MEMBER_OP = 7,
        DAT_IB_COLLECTIVE_CREATE_GROUP_OP = 8,
        DAT_IB_COLLECTIVE_FREE_GROUP_OP = 9,
        DAT_IB_COLLECTIVE_SET_CLOCK_OP = 10,
        DAT_IB_COLLECTIVE_READ_CLOCK_OP = 11,
        DAT_IB_COLLECTIVE_SCATTER_OP = 12,
        DAT_IB_COLLECTIVE_SCATTERV_OP = 13,
        DAT_IB_COLLECTIVE_GATHER_OP = 14,
        DAT_IB_COLLECTIVE_GATHERV_OP = 15,
        DAT_IB_COLLECTIVE_ALLGATHER_OP = 16,
        DAT_IB_COLLECTIVE_ALLGATHERV_OP = 17,
        DAT_IB_COLLECTIVE_ALLTOALL_OP = 18,
        DAT_IB_COLLECTIVE_ALLTOALLV_OP = 19,
        DAT_IB_COLLECTIVE_REDUCE_OP = 20,
        DAT_IB_COLLECTIVE_ALLREDUCE_OP = 21,
        DAT_IB_COLLECTIVE_REDUCE_SCATTER_OP = 22,
        DAT_IB_COLLECTIVE_SCAN_OP = 23,
        DAT_IB_COLLECTIVE_BROADCAST_OP = 24,
        DAT_IB_COLLECTIVE_BARRIER_OP = 25,
        DAT_IB_START_COUNTERS_OP = 26,
        DAT_IB_STOP_COUNTERS_OP = 27,
        DAT_IB_UD_CM_FREE_OP = 28,
        DAT_IB_UD_AH_FREE_OP = 29,
        DAT_IB_OPEN_QUERY_OP = 0x1000,
        DAT_IB_CLOSE_QUERY_OP = 0x2000,
    }
}

pub const DAT_QUERY_COUNTERS_OP: DAT_IB_OP = DAT_IB_QUERY_COUNTERS_OP;
pub const DAT_PRINT_COUNTERS_OP: DAT_IB_OP = DAT_IB_PRINT_COUNTERS_OP;

c_enum! {
    /// Continues `DAT_EVENT_NUMBER`.
    pub enum DAT_IB_EVENT_NUMBER {
        DAT_IB_DTO_EVENT = 0x40000,
        DAT_IB_UD_CONNECTION_REQUEST_EVENT = 0x40001,
        DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED = 0x40002,
        DAT_IB_UD_CONNECTION_REJECT_EVENT = 0x40003,
        DAT_IB_UD_CONNECTION_ERROR_EVENT = 0x40004,
        DAT_IB_COLLECTIVE_EVENT = 0x40005,
    }
}

c_enum! {
    /// Continues `DAT_RETURN_TYPE`.
    pub enum DAT_IB_RETURN {
        DAT_IB_ERR = 0x10000000,
        DAT_IB_COLLECTIVE_ERR = 0x10000001,
    }
}

c_enum! {
    /// Continues `DAT_DTOS`.
    pub enum DAT_IB_DTOS {
        DAT_IB_DTO_RDMA_WRITE_IMMED = 8,
        DAT_IB_DTO_RECV_IMMED = 9,
        DAT_IB_DTO_FETCH_ADD = 10,
        DAT_IB_DTO_CMP_SWAP = 11,
        DAT_IB_DTO_RECV_MSG_IMMED = 12,
        DAT_IB_DTO_SEND_UD = 13,
        DAT_IB_DTO_RECV_UD = 14,
        DAT_IB_DTO_RECV_UD_IMMED = 15,
        DAT_IB_DTO_COLLECTIVES = 16,
    }
}

c_enum! {
    /// Continues `DAT_HANDLE_TYPE`.
    pub enum DAT_IB_HANDLE_TYPE {
        DAT_IB_HANDLE_TYPE_EXT = 12,
        DAT_IB_HANDLE_TYPE_COLLECTIVE = 13,
    }
}

c_enum! {
    /// Continues `DAT_EVD_FLAGS`.
    pub enum DAT_IB_EVD_EXTENSION_FLAGS {
        DAT_IB_EVD_EXTENSION_FLAG = 0x200,
    }
}

c_enum! {
    /// Continues `DAT_MEM_PRIV_FLAGS`.
    pub enum DAT_IB_MEM_PRIV_FLAGS {
        DAT_IB_MEM_PRIV_REMOTE_ATOMIC = 0x40,
    }
}

c_enum! {
    /// Continues `DAT_SERVICE_TYPE`.
    pub enum DAT_IB_SERVICE_TYPE {
        DAT_IB_SERVICE_TYPE_UD = 1,
    }
}

c_enum! {
    /// What an extension event reports.
    pub enum DAT_IB_EXT_TYPE {
        DAT_IB_FETCH_AND_ADD = 0,
        DAT_IB_CMP_AND_SWAP = 1,
        DAT_IB_RDMA_WRITE_IMMED = 2,
        DAT_IB_RDMA_WRITE_IMMED_DATA = 3,
        DAT_IB_RECV_IMMED_DATA = 4,
        DAT_IB_UD_CONNECT_REQUEST = 5,
        DAT_IB_UD_REMOTE_AH = 6,
        DAT_IB_UD_PASSIVE_REMOTE_AH = 7,
        DAT_IB_UD_SEND = 8,
        DAT_IB_UD_RECV = 9,
        DAT_IB_UD_CONNECT_REJECT = 10,
        DAT_IB_UD_CONNECT_ERROR = 11,
        DAT_IB_COLLECTIVE_CREATE_STATUS = 12,
        DAT_IB_COLLECTIVE_CREATE_DATA = 13,
        DAT_IB_COLLECTIVE_CLOCK_SET_STATUS = 14,
        DAT_IB_COLLECTIVE_SCATTER_STATUS = 15,
        DAT_IB_COLLECTIVE_SCATTERV_STATUS = 16,
        DAT_IB_COLLECTIVE_GATHER_STATUS = 17,
        DAT_IB_COLLECTIVE_GATHERV_STATUS = 18,
        DAT_IB_COLLECTIVE_ALLGATHER_STATUS = 19,
        DAT_IB_COLLECTIVE_ALLGATHERV_STATUS = 20,
        DAT_IB_COLLECTIVE_ALLTOALL_STATUS = 21,
        DAT_IB_COLLECTIVE_ALLTOALLV_STATUS = 22,
        DAT_IB_COLLECTIVE_REDUCE_STATUS = 23,
        DAT_IB_COLLECTIVE_ALLREDUCE_STATUS = 24,
        DAT_IB_COLLECTIVE_REDUCE_SCATTER_STATUS = 25,
        DAT_IB_COLLECTIVE_SCAN_STATUS = 26,
        DAT_IB_COLLECTIVE_BROADCAST_STATUS = 27,
        DAT_IB_COLLECTIVE_BARRIER_STATUS = 28,
    }
}

c_enum! {
    pub enum DAT_IB_STATUS {
        DAT_OP_SUCCESS = 0,
        DAT_IB_OP_ERR = 1,
        DAT_IB_COLL_COMP_ERR = 2,
    }
}

/// Only the provider looks inside.
pub enum ibv_ah {}

/// Where a datagram goes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_IB_ADDR_HANDLE {
    pub ah: *mut ibv_ah,
    pub qpn: DAT_UINT32,
    pub ia_addr: DAT_SOCK_ADDR6,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_IB_IMMED_DATA {
    pub data: DAT_UINT32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub union dat_ib_event_value {
    pub immed: DAT_IB_IMMED_DATA,
}

/// In C these are members of the extension's event data itself.
#[repr(C)]
#[derive(Clone, Copy)]
pub union dat_ib_event_detail {
    pub remote_ah: DAT_IB_ADDR_HANDLE,
    pub coll: DAT_IB_COLLECTIVE_EVENT_DATA,
}

/// What an extension event has in `event_extension_data`.
/// cbindgen:field-names=[type, status, val, detail, context]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_IB_EXTENSION_EVENT_DATA {
    pub type_: DAT_IB_EXT_TYPE,
    pub status: DAT_IB_STATUS,
    pub val: dat_ib_event_value,
    pub detail: dat_ib_event_detail,
    pub context: DAT_CONTEXT,
}
