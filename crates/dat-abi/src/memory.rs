//! Protection zones, and the local and remote regions of memory in them.

use std::ffi::c_char;

use crate::basic::*;

pub type DAT_VADDR = DAT_UINT64;
pub type DAT_PADDR = DAT_UINT64;
pub type DAT_VLEN = DAT_UINT64;
pub type DAT_SEG_LENGTH = DAT_UINT32;
/// The key with which this process names a region.
pub type DAT_LMR_CONTEXT = DAT_UINT32;
/// The key with which a peer names it.
pub type DAT_RMR_CONTEXT = DAT_UINT32;
pub const DAT_LMR_COOKIE_SIZE: u32 = 40;
pub type DAT_LMR_COOKIE = *mut [c_char; 40];

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_PZ_PARAM {
    pub ia_handle: DAT_IA_HANDLE,
}

c_enum! {
    pub enum DAT_PZ_PARAM_MASK {
        DAT_PZ_FIELD_IA_HANDLE = 0x1,
        DAT_PZ_FIELD_ALL = 0x1,
    }
}

/// A piece of this process's registered memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_LMR_TRIPLET {
    pub virtual_address: DAT_VADDR,
    pub segment_length: DAT_SEG_LENGTH,
    pub lmr_context: DAT_LMR_CONTEXT,
}

/// A piece of a peer's.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_RMR_TRIPLET {
    pub virtual_address: DAT_VADDR,
    pub segment_length: DAT_SEG_LENGTH,
    pub rmr_context: DAT_RMR_CONTEXT,
}

c_enum! {
    pub enum DAT_MEM_PRIV_FLAGS {
        DAT_MEM_PRIV_NONE_FLAG = 0x0,
        DAT_MEM_PRIV_LOCAL_READ_FLAG = 0x1,
        DAT_MEM_PRIV_REMOTE_READ_FLAG = 0x2,
        DAT_MEM_PRIV_LOCAL_WRITE_FLAG = 0x10,
        DAT_MEM_PRIV_REMOTE_WRITE_FLAG = 0x20,
        DAT_MEM_PRIV_ALL_FLAG = 0x33,
        DAT_MEM_PRIV_EXTENSION_BASE = 0x40,
    }
}

pub const DAT_MEM_PRIV_READ_FLAG: DAT_MEM_PRIV_FLAGS =
    DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_REMOTE_READ_FLAG;
pub const DAT_MEM_PRIV_WRITE_FLAG: DAT_MEM_PRIV_FLAGS =
    DAT_MEM_PRIV_LOCAL_WRITE_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG;

c_enum! {
    /// Which member of `DAT_REGION_DESCRIPTION` is meant.
    pub enum DAT_MEM_TYPE {
        DAT_MEM_TYPE_VIRTUAL = 0,
        DAT_MEM_TYPE_LMR = 1,
        DAT_MEM_TYPE_SHARED_VIRTUAL = 2,
    }
}

c_enum! {
    /// Whether a region's addresses are the process's, or count from zero.
    pub enum DAT_VA_TYPE {
        DAT_VA_TYPE_VA = 0,
        DAT_VA_TYPE_ZB = 1,
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_SHARED_MEMORY {
    pub virtual_address: DAT_PVOID,
    pub shared_memory_id: DAT_LMR_COOKIE,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub union DAT_REGION_DESCRIPTION {
    pub for_va: DAT_PVOID,
    pub for_lmr_handle: DAT_LMR_HANDLE,
    pub for_shared_memory: DAT_SHARED_MEMORY,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_LMR_PARAM {
    pub ia_handle: DAT_IA_HANDLE,
    pub mem_type: DAT_MEM_TYPE,
    pub region_desc: DAT_REGION_DESCRIPTION,
    pub length: DAT_VLEN,
    pub pz_handle: DAT_PZ_HANDLE,
    pub mem_priv: DAT_MEM_PRIV_FLAGS,
    pub va_type: DAT_VA_TYPE,
    pub lmr_context: DAT_LMR_CONTEXT,
    pub rmr_context: DAT_RMR_CONTEXT,
    pub registered_size: DAT_VLEN,
    pub registered_address: DAT_VADDR,
}

c_enum! {
    pub enum DAT_LMR_PARAM_MASK {
        DAT_LMR_FIELD_IA_HANDLE = 0x1,
        DAT_LMR_FIELD_MEM_TYPE = 0x2,
        DAT_LMR_FIELD_REGION_DESC = 0x4,
        DAT_LMR_FIELD_LENGTH = 0x8,
        DAT_LMR_FIELD_PZ_HANDLE = 0x10,
        DAT_LMR_FIELD_MEM_PRIV = 0x20,
        DAT_LMR_FIELD_VA_TYPE = 0x40,
        DAT_LMR_FIELD_LMR_CONTEXT = 0x80,
        DAT_LMR_FIELD_RMR_CONTEXT = 0x100,
        DAT_LMR_FIELD_REGISTERED_SIZE = 0x200,
        DAT_LMR_FIELD_REGISTERED_ADDRESS = 0x400,
        DAT_LMR_FIELD_ALL = 0x7ff,
    }
}

c_enum! {
    pub enum DAT_RMR_SCOPE {
        DAT_RMR_SCOPE_EP = 0,
        DAT_RMR_SCOPE_PZ = 1,
        DAT_RMR_SCOPE_ANY = 2,
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_RMR_PARAM {
    pub ia_handle: DAT_IA_HANDLE,
    pub pz_handle: DAT_PZ_HANDLE,
    pub lmr_triplet: DAT_LMR_TRIPLET,
    pub mem_priv: DAT_MEM_PRIV_FLAGS,
    pub rmr_context: DAT_RMR_CONTEXT,
    pub rmr_scope: DAT_RMR_SCOPE,
    pub va_type: DAT_VA_TYPE,
}

c_enum! {
    pub enum DAT_RMR_PARAM_MASK {
        DAT_RMR_FIELD_IA_HANDLE = 0x1,
        DAT_RMR_FIELD_PZ_HANDLE = 0x2,
        DAT_RMR_FIELD_LMR_TRIPLET = 0x4,
        DAT_RMR_FIELD_MEM_PRIV = 0x8,
        DAT_RMR_FIELD_RMR_CONTEXT = 0x10,
        DAT_RMR_FIELD_RMR_SCOPE = 0x20,
        DAT_RMR_FIELD_VA_TYPE = 0x40,
        DAT_RMR_FIELD_ALL = 0x7f,
    }
}
