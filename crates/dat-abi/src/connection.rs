//! Service points and connection requests.

use std::ffi::c_int;

use crate::basic::*;

/// What a port is to TCP.
pub type DAT_CONN_QUAL = DAT_UINT64;
pub type DAT_PORT_QUAL = DAT_UINT64;

/// The arguments of `socket`.
/// cbindgen:field-names=[domain, type, protocol]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_COMM {
    pub domain: c_int,
    pub type_: c_int,
    pub protocol: c_int,
}

c_enum! {
    pub enum DAT_CONNECT_FLAGS {
        DAT_CONNECT_DEFAULT_FLAG = 0x0,
        DAT_CONNECT_MULTIPATH_FLAG = 0x1,
        DAT_CONNECT_MULTIPATH_REQUIRED_FLAG = 0x2,
    }
}

pub const DAT_CONNECT_MULTIPATH_REQUESTED_FLAG: DAT_CONNECT_FLAGS = DAT_CONNECT_MULTIPATH_FLAG;

c_enum! {
    /// Who makes the endpoint for a request.
    pub enum DAT_PSP_FLAGS {
        DAT_PSP_CONSUMER_FLAG = 0x0,
        DAT_PSP_PROVIDER_FLAG = 0x1,
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_PSP_PARAM {
    pub ia_handle: DAT_IA_HANDLE,
    pub conn_qual: DAT_CONN_QUAL,
    pub evd_handle: DAT_EVD_HANDLE,
    pub psp_flags: DAT_PSP_FLAGS,
}

c_enum! {
    pub enum DAT_PSP_PARAM_MASK {
        DAT_PSP_FIELD_IA_HANDLE = 0x1,
        DAT_PSP_FIELD_CONN_QUAL = 0x2,
        DAT_PSP_FIELD_EVD_HANDLE = 0x4,
        DAT_PSP_FIELD_PSP_FLAGS = 0x8,
        DAT_PSP_FIELD_ALL = 0xf,
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_RSP_PARAM {
    pub ia_handle: DAT_IA_HANDLE,
    pub conn_qual: DAT_CONN_QUAL,
    pub evd_handle: DAT_EVD_HANDLE,
    pub ep_handle: DAT_EP_HANDLE,
}

c_enum! {
    pub enum DAT_RSP_PARAM_MASK {
        DAT_RSP_FIELD_IA_HANDLE = 0x1,
        DAT_RSP_FIELD_CONN_QUAL = 0x2,
        DAT_RSP_FIELD_EVD_HANDLE = 0x4,
        DAT_RSP_FIELD_EP_HANDLE = 0x8,
        DAT_RSP_FIELD_ALL = 0xf,
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_CSP_PARAM {
    pub ia_handle: DAT_IA_HANDLE,
    pub comm: *mut DAT_COMM,
    pub address_ptr: DAT_IA_ADDRESS_PTR,
    pub evd_handle: DAT_EVD_HANDLE,
}

c_enum! {
    pub enum DAT_CSP_PARAM_MASK {
        DAT_CSP_FIELD_IA_HANDLE = 0x1,
        DAT_CSP_FIELD_COMM = 0x2,
        DAT_CSP_FIELD_IA_ADDRESS = 0x4,
        DAT_CSP_FIELD_EVD_HANDLE = 0x8,
        DAT_CSP_FIELD_ALL = 0xf,
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_CR_PARAM {
    pub remote_ia_address_ptr: DAT_IA_ADDRESS_PTR,
    pub remote_port_qual: DAT_PORT_QUAL,
    pub private_data_size: DAT_COUNT,
    pub private_data: DAT_PVOID,
    pub local_ep_handle: DAT_EP_HANDLE,
}

c_enum! {
    pub enum DAT_CR_PARAM_MASK {
        DAT_CR_FIELD_REMOTE_IA_ADDRESS_PTR = 0x1,
        DAT_CR_FIELD_REMOTE_PORT_QUAL = 0x2,
        DAT_CR_FIELD_PRIVATE_DATA_SIZE = 0x4,
        DAT_CR_FIELD_PRIVATE_DATA = 0x8,
        DAT_CR_FIELD_LOCAL_EP_HANDLE = 0x10,
        DAT_CR_FIELD_ALL = 0x1f,
    }
}
