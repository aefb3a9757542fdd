//! One connection with its memory: 8-byte messages each way, and a block for RDMA writes.

use std::ptr;

use dat_abi::*;
use fabric::Buffer;
use zerocopy::big_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::adapter::{Adapter, Address, Events, Request, copy};
use super::libdat::dat;
use crate::error::Result;

const PATIENCE_US: DAT_TIMEOUT = 10_000_000;
const COOKIE: DAT_DTO_COOKIE = DAT_DTO_COOKIE { as_64: 0 };

const WORD: usize = size_of::<u64>();
// Each part of the memory has cache lines of its own.
const OUTGOING: usize = 0;
const INCOMING: usize = 2048;
const BLOCK: usize = 4096;

/// Where a peer's block is. It travels as the private data of the accept.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Remote {
    address: U64,
    key: U32,
}

pub struct Endpoint<'a> {
    ep: DAT_EP_HANDLE,
    lmr: DAT_LMR_HANDLE,
    local_key: DAT_LMR_CONTEXT,
    remote_key: DAT_RMR_CONTEXT,
    memory: Buffer,
    receives: Events<'a>,
    requests: Events<'a>,
    connection: Events<'a>,
}

impl<'a> Endpoint<'a> {
    pub fn new(adapter: &'a Adapter, block_length: usize) -> Result<Self> {
        let mut new = Self {
            ep: ptr::null_mut(),
            lmr: ptr::null_mut(),
            local_key: 0,
            remote_key: 0,
            memory: Buffer::new(BLOCK + block_length)?,
            receives: Events::new(adapter, DAT_EVD_DTO_FLAG)?,
            requests: Events::new(adapter, DAT_EVD_DTO_FLAG)?,
            connection: Events::new(adapter, DAT_EVD_CONNECTION_FLAG)?,
        };
        let for_va = new.memory.span(0, 0).cast();
        // SAFETY: the handles are live, and `drop` frees the EP and the LMR before the memory.
        unsafe {
            dat!(dat_lmr_create(
                adapter.ia,
                DAT_MEM_TYPE_VIRTUAL,
                DAT_REGION_DESCRIPTION { for_va },
                new.memory.length() as DAT_VLEN,
                adapter.zone,
                DAT_MEM_PRIV_ALL_FLAG,
                DAT_VA_TYPE_VA,
                &mut new.lmr,
                &mut new.local_key,
                &mut new.remote_key,
                &mut 0,
                &mut 0
            ))?;
            dat!(dat_ep_create(
                adapter.ia,
                adapter.zone,
                new.receives.0,
                new.requests.0,
                new.connection.0,
                ptr::null_mut(),
                &mut new.ep
            ))?;
        }
        new.post_receive()?;
        Ok(new)
    }

    pub fn connect(&self, mut to: Address, qualifier: u64, greeting: &[u8]) -> Result<Remote> {
        let (length, data) = (greeting.len() as DAT_COUNT, greeting.as_ptr() as DAT_PVOID);
        // SAFETY: the address is as long as any, and the greeting is only read.
        unsafe {
            dat!(dat_ep_connect(
                self.ep,
                (&raw mut to).cast(),
                qualifier,
                PATIENCE_US,
                length,
                data,
                DAT_QOS_BEST_EFFORT,
                DAT_CONNECT_DEFAULT_FLAG
            ))
        }?;
        let reply = self.established()?;
        let remote = Remote::read_from_prefix(&reply).map_err(|_| NOT_A_SERVER)?;
        Ok(remote.0)
    }

    pub fn accept(&self, request: Request) -> Result<()> {
        let mut block = Remote {
            address: (self.memory.address() + BLOCK as u64).into(),
            key: self.remote_key.into(),
        };
        let (length, data) = (size_of::<Remote>() as DAT_COUNT, (&raw mut block).cast());
        // SAFETY: the request is unanswered, and `block` has that length.
        unsafe { dat!(dat_cr_accept(request.0, self.ep, length, data)) }?;
        self.established().map(drop)
    }

    /// Returns the peer's private data.
    fn established(&self) -> Result<Vec<u8>> {
        let event = self.connection.next(2 * PATIENCE_US)?;
        Err(match event.event_number {
            DAT_CONNECTION_EVENT_ESTABLISHED => {
                // SAFETY: it is a connection event, whose data lives as long as the connection.
                return Ok(unsafe {
                    let data = event.event_data.connect_event_data;
                    copy(data.private_data, data.private_data_size)
                });
            }
            DAT_CONNECTION_EVENT_PEER_REJECTED => NOT_A_SERVER.into(),
            DAT_CONNECTION_EVENT_NON_PEER_REJECTED => "nothing listens on that qualifier".into(),
            DAT_CONNECTION_EVENT_UNREACHABLE => "no listener can be reached there".into(),
            DAT_CONNECTION_EVENT_TIMED_OUT => "no answer came".into(),
            other => format!("the connection failed with event {other:#x}").into(),
        })
    }

    pub fn disconnect(&self) -> Result<()> {
        // SAFETY: the EP is live.
        unsafe { dat!(dat_ep_disconnect(self.ep, DAT_CLOSE_GRACEFUL_FLAG)) }?;
        self.await_disconnect()
    }

    pub fn await_disconnect(&self) -> Result<()> {
        self.connection.next(PATIENCE_US).map(drop)
    }

    pub fn send(&self, word: u64) -> Result<()> {
        self.memory.write(OUTGOING, &word.to_be_bytes());
        let (mut from, flags) = (self.segment(OUTGOING, WORD), DAT_COMPLETION_DEFAULT_FLAG);
        // SAFETY: the segment is registered, and outlives the EP.
        unsafe { dat!(dat_ep_post_send(self.ep, 1, &mut from, COOKIE, flags)) }?;
        completed(&self.requests)
    }

    pub fn receive(&self) -> Result<u64> {
        completed(&self.receives)?;
        let mut word = [0; WORD];
        self.memory.read(INCOMING, &mut word);
        self.post_receive()?;
        Ok(u64::from_be_bytes(word))
    }

    fn post_receive(&self) -> Result<()> {
        let (mut into, flags) = (self.segment(INCOMING, WORD), DAT_COMPLETION_DEFAULT_FLAG);
        // SAFETY: the segment is registered, and outlives the EP.
        Ok(unsafe { dat!(dat_ep_post_recv(self.ep, 1, &mut into, COOKIE, flags)) }?)
    }

    /// Copies our block over the peer's.
    pub fn write_block(&self, to: Remote) -> Result<()> {
        let mut from = self.segment(BLOCK, self.memory.length() - BLOCK);
        let to = DAT_RMR_TRIPLET {
            virtual_address: to.address.get(),
            segment_length: from.segment_length,
            rmr_context: to.key.get(),
        };
        let (ep, flags) = (self.ep, DAT_COMPLETION_DEFAULT_FLAG);
        // SAFETY: the segment is registered, and outlives the EP.
        unsafe { dat!(dat_ep_post_rdma_write(ep, 1, &mut from, COOKIE, &to, flags)) }?;
        completed(&self.requests)
    }

    pub fn set_block(&self, bytes: &[u8]) {
        self.memory.write(BLOCK, bytes);
    }

    pub fn block(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.memory.length() - BLOCK];
        self.memory.read(BLOCK, &mut bytes);
        bytes
    }

    fn segment(&self, offset: usize, length: usize) -> DAT_LMR_TRIPLET {
        DAT_LMR_TRIPLET {
            virtual_address: self.memory.span(offset, length) as DAT_VADDR,
            segment_length: length as DAT_SEG_LENGTH,
            lmr_context: self.local_key,
        }
    }
}

const NOT_A_SERVER: &str = "what listens on that qualifier is not `dapl-info serve`";

fn completed(queue: &Events) -> Result<()> {
    let event = queue.next(PATIENCE_US)?;
    // SAFETY: a DTO queue gets only completions.
    match unsafe { event.event_data.dto_completion_event_data.status } {
        DAT_DTO_SUCCESS => Ok(()),
        DAT_DTO_ERR_FLUSHED => Err("the connection ended".into()),
        status => Err(format!("a transfer failed with DTO status {status}").into()),
    }
}

impl Drop for Endpoint<'_> {
    fn drop(&mut self) {
        // SAFETY: each handle is live, or null, which libdat2 refuses. Neither is used again.
        let _ = unsafe { (dat!(dat_ep_free(self.ep)), dat!(dat_lmr_free(self.lmr))) };
    }
}
