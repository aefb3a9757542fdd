//! One connection to one rank: an endpoint, and the memory of its frames.

use std::sync::Arc;

use collective::{Block, Buffer, HEADER_BYTES, SHORT_BYTES, WINDOW};
use dat_abi::*;
use fabric::{Key, Operation, RemoteAddress, Segment};

use super::site::{Site, made};
use crate::dat::ep::{Ep, Given, Ticket};
use crate::dat::lmr::{Lmr, Source};
use crate::dat::refusal::{Outcome, Refusal};
use crate::transport::back_end::Soft;

const SLOT_BYTES: usize = (HEADER_BYTES + SHORT_BYTES).next_multiple_of(64);
const SENDS: usize = 8;
/// A few frames need no credit. If more of those come at once, their sender waits.
const RECEIVES: usize = WINDOW as usize + 4;

/// Memory that stays registered until this is dropped.
pub struct Registered {
    lmr: Arc<Lmr>,
    local_key: Key,
    pub remote_key: u32,
}

impl Registered {
    pub fn new(site: &Site, buffer: Buffer, rights: DAT_MEM_PRIV_FLAGS) -> Outcome<Self> {
        let source = Source::Virtual(buffer.memory());
        let lmr = Lmr::create(&site.ia, source, site.pz.clone(), rights)?;
        let keys = lmr.query();
        Ok(Self {
            lmr,
            local_key: Key(keys.lmr_context),
            remote_key: keys.rmr_context,
        })
    }

    fn segment(&self, part: Buffer) -> [Segment; 1] {
        [Segment {
            address: part.address(),
            length: part.length() as u32,
            key: self.local_key,
        }]
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        // Only a bound RMR could prevent it.
        let _ = self.lmr.free();
    }
}

/// The fields end in this order, after the endpoint.
pub struct Link {
    pub ep: Arc<Ep>,
    /// The source of the write under way, and the buffer that the peer may write.
    written: Option<Registered>,
    pub exposed: Option<Registered>,
    registered: Registered,
    slots: Block,
    /// The slot of the last frame that came. It is posted again behind the next send, not before.
    spent: Option<usize>,
    sends_posted: usize,
    sends_completed: usize,
}

impl Link {
    /// The endpoint's handle carries `context`, by which its events find their way back.
    pub fn new(site: &Site, context: u64) -> Outcome<Self> {
        let no_memory = || Refusal::exhausted(DAT_RESOURCE_MEMORY, "no memory for a connection");
        let slots = Block::new((RECEIVES + SENDS) * SLOT_BYTES).ok_or_else(no_memory)?;
        let rights = DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG;
        let registered = Registered::new(site, slots.buffer(), rights)?;
        let given = Given {
            pz: Some(site.pz.clone()),
            receive_evd: Some(site.transfers.clone()),
            request_evd: Some(site.transfers.clone()),
            connect_evd: Some(site.connections.clone()),
            srq: None,
        };
        let attributes = DAT_EP_ATTR {
            max_recv_dtos: RECEIVES as DAT_COUNT,
            max_request_dtos: SENDS as DAT_COUNT + 1,
            max_recv_iov: 1,
            max_request_iov: 1,
            max_rdma_read_in: 0,
            max_rdma_read_out: 0,
            max_rdma_read_iov: 0,
            max_rdma_write_iov: 1,
            ..Ep::standard_attributes(&site.ia)
        };
        let link = Self {
            ep: made(Ep::create(&site.ia, given, Some(&attributes)))?,
            written: None,
            exposed: None,
            registered,
            slots,
            spent: None,
            sends_posted: 0,
            sends_completed: 0,
        };
        link.ep.handle.set_context(context);
        (0..RECEIVES).try_for_each(|slot| link.post_receive(slot))?;
        Ok(link)
    }

    /// Those of the receives come first.
    pub fn slot(&self, slot: usize) -> Buffer {
        self.slots.buffer().part(slot * SLOT_BYTES, SLOT_BYTES)
    }

    fn post_receive(&self, slot: usize) -> Outcome {
        (self.ep).post_receive::<Soft>(
            self.ep.receiver.lock(),
            &self.registered.segment(self.slot(slot)),
            slot as u64,
        )
    }

    pub fn note_received(&mut self, slot: usize) {
        self.replace_spent();
        self.spent = Some(slot);
    }

    #[inline]
    fn replace_spent(&mut self) {
        if let Some(slot) = self.spent.take() {
            // A refusal means that the connection is over, as its own event will say.
            let _ = self.post_receive(slot);
        }
    }

    #[inline(always)]
    fn post(&self, operation: Operation, segments: [Segment; 1]) -> Outcome {
        let ticket = Ticket {
            cookie: 0,
            flags: DAT_COMPLETION_DEFAULT_FLAG,
        };
        self.ep
            .post::<Soft>(self.ep.sender.lock(), operation, &segments, ticket)
    }

    /// False if every slot is in use.
    #[inline]
    pub fn send(&mut self, header: &[u8; HEADER_BYTES], payload: Buffer) -> Outcome<bool> {
        if self.is_full() {
            return Ok(false);
        }
        let slot = self.slot(RECEIVES + self.sends_posted % SENDS);
        slot.part(0, HEADER_BYTES).write(header);
        slot.part(HEADER_BYTES, payload.length()).copy_from(payload);
        let frame = slot.part(0, HEADER_BYTES + payload.length());
        self.post(Operation::Send, self.registered.segment(frame))?;
        self.sends_posted += 1;
        self.replace_spent();
        Ok(true)
    }

    pub fn is_full(&self) -> bool {
        self.sends_under_way() == SENDS
    }

    pub fn sends_under_way(&self) -> usize {
        self.sends_posted - self.sends_completed
    }

    pub fn note_sent(&mut self) {
        self.sends_completed += 1;
    }

    pub fn write(&mut self, site: &Site, from: Buffer, to: RemoteAddress) -> Outcome {
        let source = Registered::new(site, from, DAT_MEM_PRIV_LOCAL_READ_FLAG)?;
        self.post(Operation::Write(to), source.segment(from))?;
        self.written = Some(source);
        Ok(())
    }

    pub fn is_writing(&self) -> bool {
        self.written.is_some()
    }

    pub fn note_written(&mut self) {
        self.written = None;
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // Only an endpoint that a request has been promised could refuse.
        let _ = self.ep.free();
    }
}
