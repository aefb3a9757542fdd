//! Events, the dispatchers that queue them, and the objects that wait for several of those.

use crate::basic::*;
use crate::connection::*;
use crate::memory::*;

c_enum! {
    pub enum DAT_EVENT_NUMBER {
        DAT_DTO_COMPLETION_EVENT = 0x1,
        DAT_RMR_BIND_COMPLETION_EVENT = 0x1001,
        DAT_CONNECTION_REQUEST_EVENT = 0x2001,
        DAT_CONNECTION_EVENT_ESTABLISHED = 0x4001,
        DAT_CONNECTION_EVENT_PEER_REJECTED = 0x4002,
        DAT_CONNECTION_EVENT_NON_PEER_REJECTED = 0x4003,
        DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR = 0x4004,
        DAT_CONNECTION_EVENT_DISCONNECTED = 0x4005,
        DAT_CONNECTION_EVENT_BROKEN = 0x4006,
        DAT_CONNECTION_EVENT_TIMED_OUT = 0x4007,
        DAT_CONNECTION_EVENT_UNREACHABLE = 0x4008,
        DAT_ASYNC_ERROR_EVD_OVERFLOW = 0x8001,
        DAT_ASYNC_ERROR_IA_CATASTROPHIC = 0x8002,
        DAT_ASYNC_ERROR_EP_BROKEN = 0x8003,
        DAT_ASYNC_ERROR_TIMED_OUT = 0x8004,
        DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR = 0x8005,
        DAT_HA_DOWN_TO_1 = 0x8101,
        DAT_HA_UP_TO_MULTI_PATH = 0x8102,
        DAT_SOFTWARE_EVENT = 0x10001,
        DAT_EXTENSION_EVENT = 0x20000,
        DAT_IB_EXTENSION_RANGE_BASE = 0x40000,
        DAT_IW_EXTENSION_RANGE_BASE = 0x80000,
    }
}

c_enum! {
    /// The kind of a data transfer.
    pub enum DAT_DTOS {
        DAT_DTO_SEND = 0,
        DAT_DTO_RDMA_WRITE = 1,
        DAT_DTO_RDMA_READ = 2,
        DAT_DTO_RECEIVE = 3,
        DAT_DTO_RECEIVE_WITH_INVALIDATE = 4,
        DAT_DTO_BIND_MW = 5,
        DAT_DTO_LMR_FMR = 6,
        DAT_DTO_LMR_INVALIDATE = 7,
        DAT_DTO_EXTENSION_BASE = 8,
    }
}

c_enum! {
    pub enum DAT_DTO_COMPLETION_STATUS {
        DAT_DTO_SUCCESS = 0,
        DAT_DTO_ERR_FLUSHED = 1,
        DAT_DTO_ERR_LOCAL_LENGTH = 2,
        DAT_DTO_ERR_LOCAL_EP = 3,
        DAT_DTO_ERR_LOCAL_PROTECTION = 4,
        DAT_DTO_ERR_BAD_RESPONSE = 5,
        DAT_DTO_ERR_REMOTE_ACCESS = 6,
        DAT_DTO_ERR_REMOTE_RESPONDER = 7,
        DAT_DTO_ERR_TRANSPORT = 8,
        DAT_DTO_ERR_RECEIVER_NOT_READY = 9,
        DAT_DTO_ERR_PARTIAL_PACKET = 10,
        DAT_RMR_OPERATION_FAILED = 11,
        DAT_DTO_ERR_LOCAL_MM_ERROR = 12,
    }
}

pub type DAT_RMR_BIND_COMPLETION_STATUS = DAT_DTO_COMPLETION_STATUS;
pub const DAT_DTO_LENGTH_ERROR: DAT_DTO_COMPLETION_STATUS = DAT_DTO_ERR_LOCAL_LENGTH;
pub const DAT_DTO_FAILURE: DAT_DTO_COMPLETION_STATUS = DAT_DTO_ERR_FLUSHED;
pub const DAT_RMR_BIND_SUCCESS: DAT_DTO_COMPLETION_STATUS = DAT_DTO_SUCCESS;
pub const DAT_RMR_BIND_FAILURE: DAT_DTO_COMPLETION_STATUS = DAT_DTO_ERR_FLUSHED;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_DTO_COMPLETION_EVENT_DATA {
    pub ep_handle: DAT_EP_HANDLE,
    pub user_cookie: DAT_DTO_COOKIE,
    pub status: DAT_DTO_COMPLETION_STATUS,
    pub transfered_length: DAT_SEG_LENGTH,
    pub operation: DAT_DTOS,
    pub rmr_context: DAT_RMR_CONTEXT,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_RMR_BIND_COMPLETION_EVENT_DATA {
    pub rmr_handle: DAT_RMR_HANDLE,
    pub user_cookie: DAT_RMR_COOKIE,
    pub status: DAT_DTO_COMPLETION_STATUS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub union DAT_SP_HANDLE {
    pub rsp_handle: DAT_RSP_HANDLE,
    pub psp_handle: DAT_PSP_HANDLE,
    pub csp_handle: DAT_CSP_HANDLE,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_CR_ARRIVAL_EVENT_DATA {
    pub sp_handle: DAT_SP_HANDLE,
    pub local_ia_address_ptr: DAT_IA_ADDRESS_PTR,
    pub conn_qual: DAT_CONN_QUAL,
    pub cr_handle: DAT_CR_HANDLE,
    pub truncate_flag: DAT_BOOLEAN,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_CONNECTION_EVENT_DATA {
    pub ep_handle: DAT_EP_HANDLE,
    pub private_data_size: DAT_COUNT,
    pub private_data: DAT_PVOID,
}

/// `reason` is from the enumeration for the handle's kind of object.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_ASYNCH_ERROR_EVENT_DATA {
    pub dat_handle: DAT_HANDLE,
    pub reason: DAT_COUNT,
}

c_enum! {
    pub enum DAT_IA_ASYNC_ERROR_REASON {
        DAT_IA_CATASTROPHIC_ERROR = 0,
        DAT_IA_OTHER_ERROR = 1,
    }
}

c_enum! {
    pub enum DAT_EP_ASYNC_ERROR_REASON {
        DAT_EP_TRANSFER_TO_ERROR = 0,
        DAT_EP_OTHER_ERROR = 1,
        DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT = 2,
    }
}

c_enum! {
    pub enum DAT_EVD_ASYNC_ERROR_REASON {
        DAT_EVD_OVERFLOW_ERROR = 0,
        DAT_EVD_OTHER_ERROR = 1,
    }
}

c_enum! {
    pub enum DAT_SRQ_ASYNC_ERROR_REASON {
        DAT_SRQ_TRANSFER_TO_ERROR = 0,
        DAT_SRQ_OTHER_ERROR = 1,
        DAT_SRQ_LOW_WATERMARK_EVENT = 2,
    }
}

c_enum! {
    pub enum DAT_LMR_ASYNC_ERROR_REASON {
        DAT_LMR_OTHER_ERROR = 0,
    }
}

c_enum! {
    pub enum DAT_RMR_ASYNC_ERROR_REASON {
        DAT_RMR_OTHER_ERROR = 0,
    }
}

c_enum! {
    pub enum DAT_PZ_ASYNC_ERROR_REASON {
        DAT_PZ_OTHER_ERROR = 0,
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_SOFTWARE_EVENT_DATA {
    pub pointer: DAT_PVOID,
}

/// `event_number` says which member holds.
#[repr(C)]
#[derive(Clone, Copy)]
pub union DAT_EVENT_DATA {
    pub dto_completion_event_data: DAT_DTO_COMPLETION_EVENT_DATA,
    pub rmr_completion_event_data: DAT_RMR_BIND_COMPLETION_EVENT_DATA,
    pub cr_arrival_event_data: DAT_CR_ARRIVAL_EVENT_DATA,
    pub connect_event_data: DAT_CONNECTION_EVENT_DATA,
    pub asynch_error_event_data: DAT_ASYNCH_ERROR_EVENT_DATA,
    pub software_event_data: DAT_SOFTWARE_EVENT_DATA,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_EVENT {
    pub event_number: DAT_EVENT_NUMBER,
    pub evd_handle: DAT_EVD_HANDLE,
    pub event_data: DAT_EVENT_DATA,
    pub event_extension_data: [DAT_UINT64; 8],
}

c_enum! {
    /// The kinds of event that a dispatcher takes.
    pub enum DAT_EVD_FLAGS {
        DAT_EVD_SOFTWARE_FLAG = 0x1,
        DAT_EVD_CR_FLAG = 0x10,
        DAT_EVD_DTO_FLAG = 0x20,
        DAT_EVD_CONNECTION_FLAG = 0x40,
        DAT_EVD_RMR_BIND_FLAG = 0x80,
        DAT_EVD_ASYNC_FLAG = 0x100,
        DAT_EVD_DEFAULT_FLAG = 0x1f0,
        DAT_EVD_EXTENSION_BASE = 0x200,
    }
}

c_enum! {
    pub enum DAT_EVD_STATE {
        DAT_EVD_STATE_ENABLED = 0x1,
        DAT_EVD_STATE_DISABLED = 0x2,
        DAT_EVD_STATE_WAITABLE = 0x4,
        DAT_EVD_STATE_UNWAITABLE = 0x8,
        DAT_EVD_STATE_CONFIG_NOTIFY = 0x10,
        DAT_EVD_STATE_CONFIG_SOLICITED = 0x20,
        DAT_EVD_STATE_CONFIG_THRESHOLD = 0x30,
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_EVD_PARAM {
    pub ia_handle: DAT_IA_HANDLE,
    pub evd_qlen: DAT_COUNT,
    pub evd_state: DAT_EVD_STATE,
    pub cno_handle: DAT_CNO_HANDLE,
    pub evd_flags: DAT_EVD_FLAGS,
}

c_enum! {
    pub enum DAT_EVD_PARAM_MASK {
        DAT_EVD_FIELD_IA_HANDLE = 0x1,
        DAT_EVD_FIELD_EVD_QLEN = 0x2,
        DAT_EVD_FIELD_EVD_STATE = 0x4,
        DAT_EVD_FIELD_CNO = 0x8,
        DAT_EVD_FIELD_EVD_FLAGS = 0x10,
        DAT_EVD_FIELD_ALL = 0x1f,
    }
}

/// In place of the asynchronous dispatcher of `dat_ia_open`.
pub const DAT_EVD_ASYNC_EXISTS: DAT_EVD_HANDLE = 1 as DAT_EVD_HANDLE;
pub const DAT_EVD_OUT_OF_SCOPE: DAT_EVD_HANDLE = 2 as DAT_EVD_HANDLE;

pub type DAT_AGENT_FUNC =
    Option<unsafe extern "C" fn(instance_data: DAT_PVOID, evd: DAT_EVD_HANDLE)>;

/// A function that a CNO calls when it is triggered.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct DAT_OS_WAIT_PROXY_AGENT {
    pub instance_data: DAT_PVOID,
    pub proxy_agent_func: DAT_AGENT_FUNC,
}
// SAFETY: DAT calls an agent from any thread.
unsafe impl Send for DAT_OS_WAIT_PROXY_AGENT {}

c_enum! {
    pub enum DAT_PROXY_TYPE {
        DAT_PROXY_TYPE_NONE = 0,
        DAT_PROXY_TYPE_AGENT = 1,
        DAT_PROXY_TYPE_FD = 2,
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub union dat_cno_proxy {
    pub agent: DAT_OS_WAIT_PROXY_AGENT,
    pub fd: DAT_FD,
    pub none: DAT_PVOID,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_CNO_PARAM {
    pub ia_handle: DAT_IA_HANDLE,
    pub proxy_type: DAT_PROXY_TYPE,
    pub proxy: dat_cno_proxy,
}

c_enum! {
    pub enum DAT_CNO_PARAM_MASK {
        DAT_CNO_FIELD_IA_HANDLE = 0x1,
        DAT_CNO_FIELD_PROXY_TYPE = 0x2,
        DAT_CNO_FIELD_PROXY = 0x3,
        DAT_CNO_FIELD_ALL = 0x4,
    }
}
