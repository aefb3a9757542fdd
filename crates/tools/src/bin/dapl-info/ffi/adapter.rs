//! An open IA, its event queues, and a listener on it.

use std::collections::BTreeMap;
use std::ffi::{CString, c_void};
use std::marker::PhantomData;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};
use std::{fmt, mem, ptr, slice};

use dat_abi::*;

use super::libdat::{self, dat, text};
use crate::error::Result;

/// How often a listener looks whether its IA has failed, in microseconds.
const HEALTH_PERIOD: DAT_TIMEOUT = 1_000_000;
const QUEUE_LENGTH: DAT_COUNT = 16;
/// Polling for this long keeps the cost of a wake-up out of the latency.
const POLL_TIME: Duration = Duration::from_micros(50);

/// A `sockaddr_in`, or the provider's own address in the shape of a `sockaddr_in6`.
#[derive(Clone, Copy)]
#[repr(C, align(4))]
pub struct Address([u8; size_of::<libc::sockaddr_in6>()]);

impl Address {
    const INET: [u8; 2] = (libc::AF_INET as u16).to_ne_bytes();

    fn from_bytes(bytes: &[u8]) -> Self {
        Self(std::array::from_fn(|at| *bytes.get(at).unwrap_or(&0)))
    }

    fn length(family: [u8; 2]) -> usize {
        match family {
            Self::INET => size_of::<libc::sockaddr_in>(),
            _ => size_of::<Self>(),
        }
    }

    pub fn from_ipv4(address: Ipv4Addr) -> Self {
        Self::from_bytes(&[&Self::INET[..], &[0; 2], &address.octets()].concat())
    }

    /// The reverse of `Display`.
    pub fn from_hex(text: &str) -> Option<Self> {
        let bytes = hex::decode(text).ok()?;
        (bytes.len() == Self::length(*bytes.first_chunk()?)).then(|| Self::from_bytes(&bytes))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = Self::length([self.0[0], self.0[1]]);
        out.pad(&hex::encode(&self.0[..length]))
    }
}

pub struct Adapter {
    pub(super) ia: DAT_IA_HANDLE,
    pub(super) zone: DAT_PZ_HANDLE,
    errors: DAT_EVD_HANDLE,
}

pub struct Description {
    pub address: Address,
    /// The provider's named attributes.
    pub attributes: BTreeMap<String, String>,
}

fn ia_name(name: &str) -> Result<CString> {
    if name.len() >= DAT_NAME_MAX_LENGTH as usize {
        return Err(format!("an IA name has at most {} bytes", DAT_NAME_MAX_LENGTH - 1).into());
    }
    Ok(CString::new(name)?)
}

/// # Safety
/// The provider must have filled it, for an IA or a query that is still open.
unsafe fn named_attributes(provider: &DAT_PROVIDER_ATTR) -> BTreeMap<String, String> {
    // SAFETY: the caller's promise.
    let named = |index| unsafe {
        let attribute = *provider.provider_specific_attr.add(index);
        (text(attribute.name), text(attribute.value))
    };
    (0..provider.num_provider_specific_attr as usize)
        .map(named)
        .collect()
}

impl Adapter {
    /// The named attributes that an open would give.
    pub fn query(name: &str) -> Result<BTreeMap<String, String>> {
        libdat::load()?;
        let (name, mut query): (_, DAT_HANDLE) = (ia_name(name)?, ptr::null_mut());
        // SAFETY: these are the macros `dat_ib_open_query` and `dat_ib_close_query`.
        unsafe {
            let (mut ia, mut provider): (DAT_IA_ATTR, DAT_PROVIDER_ATTR) = mem::zeroed();
            dat!(dat_extension_op(
                ptr::null_mut(),
                DAT_IB_OPEN_QUERY_OP as DAT_EXTENDED_OP,
                name.as_ptr(),
                &raw mut query,
                DAT_IA_FIELD_ALL,
                &raw mut ia,
                DAT_PROVIDER_FIELD_ALL,
                &raw mut provider
            ))?;
            let attributes = named_attributes(&provider);
            let close = DAT_IB_CLOSE_QUERY_OP as DAT_EXTENDED_OP;
            dat!(dat_extension_op(query, close))?;
            Ok(attributes)
        }
    }

    pub fn open(name: &str) -> Result<Self> {
        libdat::load()?;
        let name = ia_name(name)?;
        let (mut ia, mut errors, zone) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
        // SAFETY: the name is a C string and the rest is written. This is the `dat_ia_open` macro.
        unsafe {
            dat!(dat_ia_openv(
                name.as_ptr().cast_mut(),
                QUEUE_LENGTH,
                &mut errors,
                &mut ia,
                DAT_VERSION_MAJOR,
                DAT_VERSION_MINOR,
                DAT_FALSE
            ))
        }?;
        let mut adapter = Self { ia, zone, errors };
        // SAFETY: the IA is open.
        unsafe { dat!(dat_pz_create(ia, &mut adapter.zone)) }?;
        Ok(adapter)
    }

    /// Fails once the IA can serve nobody any more.
    fn check_health(&self) -> Result<()> {
        // SAFETY: the EVD lives with the IA, and an event is plain C data.
        unsafe {
            let mut event: DAT_EVENT = mem::zeroed();
            while dat!(dat_evd_dequeue(self.errors, &mut event)).is_ok() {
                if event.event_number == DAT_ASYNC_ERROR_IA_CATASTROPHIC {
                    return Err("the IA has lost its port, its device or its daemon".into());
                }
            }
        }
        Ok(())
    }

    pub fn describe(&self) -> Result<Description> {
        // SAFETY: both structs are plain C data, and what they point to lives while the IA is open.
        unsafe {
            let (mut ia, mut provider): (DAT_IA_ATTR, DAT_PROVIDER_ATTR) = mem::zeroed();
            let (no_evd, all) = (ptr::null_mut(), DAT_PROVIDER_FIELD_ALL);
            dat!(dat_ia_query(
                self.ia,
                no_evd,
                DAT_IA_FIELD_ALL,
                &mut ia,
                all,
                &mut provider
            ))?;
            let length = Address::length(*ia.ia_address_ptr.cast());
            Ok(Description {
                address: Address::from_bytes(&copy(ia.ia_address_ptr.cast(), length as DAT_COUNT)),
                attributes: named_attributes(&provider),
            })
        }
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        // SAFETY: whatever was made on the IA borrowed it, and is gone.
        let _ = unsafe { dat!(dat_ia_close(self.ia, DAT_CLOSE_ABRUPT_FLAG)) };
    }
}

/// # Safety
/// `start` must point to `length` bytes, unless there are none.
pub(super) unsafe fn copy(start: *const c_void, length: DAT_COUNT) -> Vec<u8> {
    match usize::try_from(length) {
        // SAFETY: the caller's promise.
        Ok(length @ 1..) => unsafe { slice::from_raw_parts(start.cast(), length) }.to_vec(),
        _ => Vec::new(),
    }
}

/// An EVD.
pub(super) struct Events<'a>(pub DAT_EVD_HANDLE, PhantomData<&'a Adapter>);

impl<'a> Events<'a> {
    pub fn new(adapter: &'a Adapter, kind: DAT_EVD_FLAGS) -> Result<Self> {
        let (ia, mut evd, no_cno) = (adapter.ia, ptr::null_mut(), ptr::null_mut());
        // SAFETY: the IA is open.
        unsafe { dat!(dat_evd_create(ia, QUEUE_LENGTH, no_cno, kind, &mut evd)) }?;
        Ok(Self(evd, PhantomData))
    }

    pub fn next(&self, timeout: DAT_TIMEOUT) -> Result<DAT_EVENT> {
        let start = Instant::now();
        // SAFETY: the EVD is live, and an event is plain C data.
        unsafe {
            let mut event = mem::zeroed();
            while dat!(dat_evd_dequeue(self.0, &mut event)).is_err() {
                if start.elapsed() > POLL_TIME {
                    return Ok(self.wait(timeout)?);
                }
            }
            Ok(event)
        }
    }

    fn wait(&self, timeout: DAT_TIMEOUT) -> std::result::Result<DAT_EVENT, libdat::Failure> {
        // SAFETY: the EVD is live, and an event is plain C data.
        unsafe {
            let mut event = mem::zeroed();
            dat!(dat_evd_wait(self.0, timeout, 1, &mut event, &mut 0)).map(|()| event)
        }
    }
}

impl Drop for Events<'_> {
    fn drop(&mut self) {
        // SAFETY: the EVD is live, and is not used again.
        let _ = unsafe { dat!(dat_evd_free(self.0)) };
    }
}

pub struct Listener<'a> {
    adapter: &'a Adapter,
    psp: DAT_PSP_HANDLE,
    requests: Events<'a>,
    pub qualifier: DAT_CONN_QUAL,
}

impl<'a> Listener<'a> {
    /// 0 takes any free qualifier.
    pub fn new(adapter: &'a Adapter, mut qualifier: DAT_CONN_QUAL) -> Result<Self> {
        let requests = Events::new(adapter, DAT_EVD_CR_FLAG)?;
        let (ia, evd, flags) = (adapter.ia, requests.0, DAT_PSP_CONSUMER_FLAG);
        let mut psp = ptr::null_mut();
        // SAFETY: the IA and the EVD are live.
        unsafe {
            match qualifier {
                0 => dat!(dat_psp_create_any(ia, &mut qualifier, evd, flags, &mut psp)),
                _ => dat!(dat_psp_create(ia, qualifier, evd, flags, &mut psp)),
            }
        }?;
        Ok(Self {
            adapter,
            psp,
            requests,
            qualifier,
        })
    }

    /// Waits for a caller whose private data starts with `greeting`, and rejects the others.
    pub fn next(&self, greeting: &[u8]) -> Result<Request<'_>> {
        loop {
            self.adapter.check_health()?;
            let event = match self.requests.wait(HEALTH_PERIOD) {
                Err(failure) if failure.kind() == DAT_TIMEOUT_EXPIRED => continue,
                waited => waited?,
            };
            // SAFETY: this EVD gets only requests, whose data lives until they are answered.
            unsafe {
                let request = event.event_data.cr_arrival_event_data.cr_handle;
                let mut about: DAT_CR_PARAM = mem::zeroed();
                dat!(dat_cr_query(request, DAT_CR_FIELD_ALL, &mut about))?;
                if copy(about.private_data, about.private_data_size).starts_with(greeting) {
                    return Ok(Request(request, PhantomData));
                }
                // It fails only if the caller has given up already.
                let _ = dat!(dat_cr_reject(request, 0, ptr::null_mut()));
            }
        }
    }
}

impl Drop for Listener<'_> {
    fn drop(&mut self) {
        // SAFETY: the PSP is live, and is not used again.
        let _ = unsafe { dat!(dat_psp_free(self.psp)) };
    }
}

/// A connection request that has not been answered.
pub struct Request<'a>(pub(super) DAT_CR_HANDLE, PhantomData<&'a Adapter>);
