//! Writes events in C's form.

use std::mem::{transmute, zeroed};

use super::boundary::Output;
use crate::dat::event::{Collective, Connection, Event, Exchange, Transfer};
use crate::dat::handle::Handle;
use crate::dat::refusal::count;
use crate::transport::SocketAddress;
use dat_abi::*;

type Extension = DAT_IB_EXTENSION_EVENT_DATA;

impl Output<DAT_EVENT> {
    #[inline(always)]
    fn put_plain<T>(self, evd: Handle, number: DAT_EVENT_NUMBER, data: T) {
        const { assert!(size_of::<T>() <= size_of::<DAT_EVENT_DATA>()) };
        let event = self.as_ptr();
        if !event.is_null() {
            // SAFETY: the type's promise. `data` is one of the union's members.
            unsafe {
                (&raw mut (*event).event_number).write_unaligned(number);
                (&raw mut (*event).evd_handle).write_unaligned(evd.raw());
                (&raw mut (*event).event_data)
                    .cast::<T>()
                    .write_unaligned(data);
            }
        }
    }

    fn put_extension(
        self,
        kind: DAT_IB_EXT_TYPE,
        is_good: bool,
        fill: impl FnOnce(&mut Extension),
    ) {
        // SAFETY: it is plain data.
        let mut extension: Extension = unsafe { zeroed() };
        extension.type_ = kind;
        extension.status = if is_good {
            DAT_OP_SUCCESS
        } else {
            DAT_IB_OP_ERR
        };
        fill(&mut extension);
        let event = self.as_ptr();
        if !event.is_null() {
            // SAFETY: the type's promise. The field has this size.
            unsafe {
                (&raw mut (*event).event_extension_data)
                    .cast::<Extension>()
                    .write_unaligned(extension)
            };
        }
    }

    #[inline(always)]
    pub fn put_transfer(self, evd: Handle, transfer: Transfer) {
        let is_plain = transfer.operation < DAT_DTO_EXTENSION_BASE;
        let number = if is_plain {
            DAT_DTO_COMPLETION_EVENT
        } else {
            DAT_IB_DTO_EVENT
        };
        let data = DAT_DTO_COMPLETION_EVENT_DATA {
            ep_handle: transfer.ep.raw(),
            user_cookie: DAT_CONTEXT {
                as_64: transfer.cookie,
            },
            status: transfer.status,
            transfered_length: transfer.length,
            operation: transfer.operation,
            rmr_context: 0,
        };
        self.put_plain(evd, number, data);
        if sys::hint::unlikely(!is_plain) {
            self.extend_transfer(transfer.operation, transfer.status, transfer.immediate);
        }
    }

    #[inline(never)]
    fn extend_transfer(self, operation: DAT_DTOS, status: DAT_DTO_COMPLETION_STATUS, data: u32) {
        let kind = match operation {
            DAT_IB_DTO_FETCH_ADD => DAT_IB_FETCH_AND_ADD,
            DAT_IB_DTO_CMP_SWAP => DAT_IB_CMP_AND_SWAP,
            DAT_IB_DTO_RDMA_WRITE_IMMED => DAT_IB_RDMA_WRITE_IMMED,
            DAT_IB_DTO_RECV_IMMED => DAT_IB_RDMA_WRITE_IMMED_DATA,
            DAT_IB_DTO_SEND_UD => DAT_IB_UD_SEND,
            DAT_IB_DTO_RECV_UD => DAT_IB_UD_RECV,
            _ => DAT_IB_RECV_IMMED_DATA,
        };
        let immed = DAT_IB_IMMED_DATA { data };
        self.put_extension(kind, status == DAT_DTO_SUCCESS, |it| it.val.immed = immed);
    }

    fn put_connection(self, evd: Handle, connection: &Connection) {
        let data = DAT_CONNECTION_EVENT_DATA {
            ep_handle: connection.ep.raw(),
            private_data_size: count(connection.private_data_size),
            private_data: connection.private_data as DAT_PVOID,
        };
        self.put_plain(evd, connection.number, data);
    }

    fn put_exchange(self, evd: Handle, exchange: &Exchange) {
        self.put_connection(evd, &exchange.connection);
        self.put_extension(exchange.kind, exchange.peer.is_some(), |extension| {
            extension.context.as_64 = exchange.context;
            if let Some(peer) = &exchange.peer {
                extension.detail.remote_ah = DAT_IB_ADDR_HANDLE {
                    ah: std::ptr::without_provenance_mut(peer.address_handle as usize),
                    qpn: peer.queue_pair,
                    // SAFETY: any bytes make a socket address.
                    ia_addr: unsafe { transmute::<SocketAddress, sockaddr_in6>(peer.address) },
                };
            }
        });
    }

    fn put_collective(self, evd: Handle, collective: &Collective) {
        self.put_plain(
            evd,
            DAT_IB_COLLECTIVE_EVENT,
            [0_u8; size_of::<DAT_EVENT_DATA>()],
        );
        self.put_extension(collective.kind, true, |extension| {
            if !collective.is_good {
                extension.status = DAT_IB_COLL_COMP_ERR;
            }
            extension.detail.coll = DAT_IB_COLLECTIVE_EVENT_DATA {
                handle: Handle::raw_or_null(collective.group),
                context: DAT_CONTEXT {
                    as_64: collective.context,
                },
            };
        });
    }

    #[inline(never)]
    pub fn put_event(self, evd: Handle, event: Event) {
        match event {
            Event::Transfer(transfer, _claim) => self.put_transfer(evd, transfer),
            Event::Bind {
                rmr,
                cookie,
                status,
            } => {
                let (rmr_handle, user_cookie) = (rmr as DAT_HANDLE, DAT_CONTEXT { as_64: cookie });
                let data = DAT_RMR_BIND_COMPLETION_EVENT_DATA {
                    rmr_handle,
                    user_cookie,
                    status,
                };
                self.put_plain(evd, DAT_RMR_BIND_COMPLETION_EVENT, data);
            }
            Event::Request(cr) if cr.is_datagram() => {
                self.put_plain(evd, DAT_IB_UD_CONNECTION_REQUEST_EVENT, cr.arrival());
                self.put_extension(DAT_IB_UD_CONNECT_REQUEST, true, |_| ());
            }
            Event::Request(cr) => self.put_plain(evd, DAT_CONNECTION_REQUEST_EVENT, cr.arrival()),
            Event::Connection(connection) => self.put_connection(evd, &connection),
            Event::Exchange(exchange) => self.put_exchange(evd, &exchange),
            Event::Collective(collective) => self.put_collective(evd, &collective),
            Event::AsyncError(error) => {
                let (dat_handle, reason) = (error.about as DAT_HANDLE, count(error.reason));
                self.put_plain(
                    evd,
                    error.number,
                    DAT_ASYNCH_ERROR_EVENT_DATA { dat_handle, reason },
                );
            }
            Event::Software(pointer) => {
                let pointer = pointer as DAT_PVOID;
                self.put_plain(evd, DAT_SOFTWARE_EVENT, DAT_SOFTWARE_EVENT_DATA { pointer });
            }
        }
    }
}
