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
pub struct dat_comm {
    pub domain: c_int,
    pub type_: c_int,
    pub protocol: c_int,
}
pub type DAT_COMM = dat_comm;

c_enum! {
    pub enum dat_connect_flags {
        DAT_CONNECT_DEFAULT_FLAG = 0x0,
        DAT_CONNECT_MULTIPATH_FLAG = 0x1,
        DAT_CONNECT_MULTIPATH_REQUIRED_FLAG = 0x2,
    }
}
pub type DAT_CONNECT_FLAGS = dat_connect_flags;

pub const DAT_CONNECT_MULTIPATH_REQUESTED_FLAG: DAT_CONNECT_FLAGS = DAT_CONNECT_MULTIPATH_FLAG;

c_enum! {
    /// Who makes the endpoint for a request.
    pub enum dat_psp_flags {
        DAT_PSP_CONSUMER_FLAG = 0x0,
        DAT_PSP_PROVIDER_FLAG = 0x1,
    }
}
pub type DAT_PSP_FLAGS = dat_psp_flags;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct dat_psp_param {
    pub ia_handle: DAT_IA_HANDLE,
    pub conn_qual: DAT_CONN_QUAL,
    pub evd_handle: DAT_EVD_HANDLE,
    pub psp_flags: DAT_PSP_FLAGS,
}
pub type DAT_PSP_PARAM = dat_psp_param;

c_enum! {
    pub enum dat_psp_param_mask {
        DAT_PSP_FIELD_IA_HANDLE = 0x1,
        DAT_PSP_FIELD_CONN_QUAL = 0x2,
        DAT_PSP_FIELD_EVD_HANDLE = 0x4,
        DAT_PSP_FIELD_PSP_FLAGS = 0x8,
        DAT_PSP_FIELD_ALL = 0xf,
    }
}
pub type DAT_PSP_PARAM_MASK = dat_psp_param_mask;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct dat_rsp_param {
    pub ia_handle: DAT_IA_HANDLE,
    pub conn_qual: DAT_CONN_QUAL,
    pub evd_handle: DAT_EVD_HANDLE,
    pub ep_handle: DAT_EP_HANDLE,
}
pub type DAT_RSP_PARAM = dat_rsp_param;

c_enum! {
    pub enum dat_rsp_param_mask {
        DAT_RSP_FIELD_IA_HANDLE = 0x1,
        DAT_RSP_FIELD_CONN_QUAL = 0x2,
        DAT_RSP_FIELD_EVD_HANDLE = 0x4,
        DAT_RSP_FIELD_EP_HANDLE = 0x8,
        DAT_RSP_FIELD_ALL = 0xf,
    }
}
pub type DAT_RSP_PARAM_MASK = dat_rsp_param_mask;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct dat_csp_param {
    pub ia_handle: DAT_IA_HANDLE,
    pub comm: *mut DAT_COMM,
    pub address_ptr: DAT_IA_ADDRESS_PTR,
    pub evd_handle: DAT_EVD_HANDLE,
}
pub type DAT_CSP_PARAM = dat_csp_param;

c_enum! {
    pub enum dat_csp_param_mask {
        DAT_CSP_FIELD_IA_HANDLE = 0x1,
        DAT_CSP_FIELD_COMM = 0x2,
        DAT_CSP_FIELD_IA_ADDRESS = 0x4,
        DAT_CSP_FIELD_EVD_HANDLE = 0x8,
        DAT_CSP_FIELD_ALL = 0xf,
    }
}
pub type DAT_CSP_PARAM_MASK = dat_csp_param_mask;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct dat_cr_param {
    pub remote_ia_address_ptr: DAT_IA_ADDRESS_PTR,
    pub remote_port_qual: DAT_PORT_QUAL,
    pub private_data_size: DAT_COUNT,
    pub private_data: DAT_PVOID,
    pub local_ep_handle: DAT_EP_HANDLE,
}
pub type DAT_CR_PARAM = dat_cr_param;

c_enum! {
    pub enum dat_cr_param_mask {
        DAT_CR_FIELD_REMOTE_IA_ADDRESS_PTR = 0x1,
        DAT_CR_FIELD_REMOTE_PORT_QUAL = 0x2,
        DAT_CR_FIELD_PRIVATE_DATA_SIZE = 0x4,
        DAT_CR_FIELD_PRIVATE_DATA = 0x8,
        DAT_CR_FIELD_LOCAL_EP_HANDLE = 0x10,
        DAT_CR_FIELD_ALL = 0x1f,
    }
}
pub type DAT_CR_PARAM_MASK = dat_cr_param_mask;
