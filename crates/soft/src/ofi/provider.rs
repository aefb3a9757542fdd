//! The objects of libfabric, each closed by its drop.
//!
//! The engine's lock covers every call, which is all that `FI_THREAD_DOMAIN` asks. No call blocks, but
//! many are cancellation points. An error is a positive `errno`.

use std::ffi::{CString, c_int, c_void};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{BorrowedFd, RawFd};
use std::ptr::{self, null, null_mut};

use nix::sys::socket::{SockaddrIn, SockaddrLike};
use sys::cancellation::held_off;
use sys::error::{Error, ErrorKind, Result};
use sys::memory::Buffer;

use super::library::{self, *};

pub type Called<T = ()> = std::result::Result<T, c_int>;

/// The providers that put each endpoint on one TCP socket, and hold a message back until it has a
/// receive.
const ON_TCP: [&str; 2] = ["tcp", "net"];
/// More than any provider lets a connection request carry.
const EVENT_BYTES: usize = 512;

/// Calls a function from one of an object's tables. Its first argument is the object, or its `fid`.
macro_rules! call {
    ($object:expr, $table:ident.$function:ident($($argument:expr),*)) => {
        match held_off(|| {
            // With a stale `EAGAIN`, libfabric 1.17 takes a caller's hang-up for silence, and keeps its socket.
            nix::errno::Errno::clear();
            let function = (*(*$object).$table).$function.expect("every provider has it");
            function($object.cast() $(, $argument)*)
        }) as isize {
            error @ ..0 => Err(-error as c_int),
            count => Ok(count as usize),
        }
    };
}

/// Any object. Each begins with a `fid`.
pub struct Object<T>(*mut T);

// SAFETY: libfabric ties no object to a thread.
unsafe impl<T> Send for Object<T> {}

impl<T> Object<T> {
    fn open(open: impl FnOnce(*mut *mut T) -> Called<usize>) -> Called<Self> {
        let mut object = null_mut();
        open(&raw mut object).map(|_| Self(object))
    }

    fn fid(&self) -> *mut fid {
        self.0.cast()
    }

    /// What its events name it by.
    pub fn id(&self) -> usize {
        self.0.addr()
    }

    fn bind<U>(&self, queue: &Object<U>, flags: u64) -> Called<usize> {
        // SAFETY: both are open.
        unsafe { call!(self.fid(), ops.bind(queue.fid(), flags)) }
    }

    fn descriptor(&self) -> Called<RawFd> {
        let mut descriptor: RawFd = -1;
        let out = (&raw mut descriptor).cast();
        // SAFETY: it was opened with `FI_WAIT_FD`, so the answer is one descriptor.
        unsafe { call!(self.fid(), ops.control(FI_GETWAIT as c_int, out)) }?;
        Ok(descriptor)
    }
}

/// The address that `getname` writes, given a place for it and for its length.
fn name(getname: impl FnOnce(*mut c_void, *mut usize) -> Called<usize>) -> Called<SocketAddrV4> {
    let (mut address, mut length) = (SockaddrIn::new(0, 0, 0, 0, 0), size_of::<SockaddrIn>());
    getname((&raw mut address).cast(), &raw mut length)?;
    Ok(address.into())
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: it is open, and its owner drops what is bound to it first.
        let _ = unsafe { call!(self.fid(), ops.close()) };
    }
}

struct Info(*mut fi_info, &'static Functions);

// SAFETY: it is plain data that we own.
unsafe impl Send for Info {}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: libfabric has allocated it.
        unsafe { (self.1.freeinfo)(self.0) };
    }
}

impl Info {
    fn find(name: &str, address: Ipv4Addr) -> Result<Self> {
        let functions = library::load()?;
        let text = |text: &str| {
            CString::new(text).map_err(|it| Error::new(ErrorKind::Invalid, it.to_string()))
        };
        let (provider, node) = (text(name)?, text(&address.to_string())?);
        let mut found = null_mut();
        // SAFETY: a copy of nothing is zeroed and has all its parts, and owns the name from here on.
        let code = unsafe {
            let hints = Self((functions.dupinfo)(null()), functions);
            let no_memory = || library::error("fi_dupinfo", libc::ENOMEM);
            let wish = hints.0.as_mut().ok_or_else(no_memory)?;
            (wish.caps, wish.addr_format) = (FI_MSG.into(), FI_SOCKADDR_IN);
            (*wish.ep_attr).type_ = FI_EP_MSG;
            (*wish.fabric_attr).prov_name = libc::strdup(provider.as_ptr());
            let domain = &mut *wish.domain_attr;
            domain.threading = FI_THREAD_DOMAIN;
            domain.mr_mode =
                (FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY) as c_int;
            if ON_TCP.contains(&name) {
                (domain.control_progress, domain.data_progress) =
                    (FI_PROGRESS_MANUAL, FI_PROGRESS_MANUAL);
            }
            let (node, any_port) = (node.as_ptr(), c"0".as_ptr());
            (functions.getinfo)(API_VERSION, node, any_port, FI_SOURCE, wish, &raw mut found)
        };
        match -code {
            0 => Ok(Self(found, functions)),
            libc::ENODATA => Err(Error::new(
                ErrorKind::Unsupported,
                format!(
                    "libfabric has no provider {name:?} with connections by IPv4 address at {address}; \
                     `fi_info -t FI_EP_MSG -a FI_SOCKADDR_IN` lists those that it has"
                ),
            )),
            code => Err(library::error("fi_getinfo", code)),
        }
    }
}

pub struct Provider {
    completions: Object<fid_cq>,
    events: Object<fid_eq>,
    domain: Object<fid_domain>,
    fabric: Object<fid_fabric>,
    info: Info,
    /// Those of `completions` and of `events`.
    descriptors: [RawFd; 2],
    pub is_on_tcp: bool,
}

#[derive(Clone, Copy)]
pub enum Queue {
    Completions,
    Events,
}

pub type Endpoint = Object<fid_ep>;
pub type Registration = Object<fid_mr>;

pub struct Listener {
    pub endpoint: Object<fid_pep>,
    pub port: u16,
    _info: Info,
}

/// A caller that is yet to be accepted or rejected.
pub struct Request {
    info: Info,
    pub listener: usize,
    pub from: Option<SocketAddrV4>,
}

pub enum Event {
    Request(Request, Vec<u8>),
    Connected(usize),
    /// With an error and the peer's reason if it was rejected, and with 0 if the peer has hung up.
    Ended(usize, c_int, Vec<u8>),
}

impl Provider {
    /// Whether it could be opened. This opens no port.
    pub fn check(name: &str, address: Ipv4Addr) -> Result<()> {
        sys::thread::with_signals_blocked(|| Info::find(name, address).map(drop))
    }

    /// `depth` is the most completions that can be owed.
    pub fn open(name: &str, address: Ipv4Addr, depth: usize) -> Result<Self> {
        // Some providers start threads.
        sys::thread::with_signals_blocked(|| {
            let info = Info::find(name, address)?;
            // SAFETY: libfabric has made the description.
            unsafe { Self::open_described(info, ON_TCP.contains(&name), depth) }.map_err(|code| {
                library::error(&format!("opening libfabric's provider {name}"), code)
            })
        })
    }

    unsafe fn open_described(info: Info, is_on_tcp: bool, depth: usize) -> Called<Self> {
        let mut for_events = fi_eq_attr {
            wait_obj: FI_WAIT_FD,
            ..Default::default()
        };
        // Those on TCP let their queue grow.
        let size = if is_on_tcp { 0 } else { depth };
        let mut for_completions = fi_cq_attr {
            size,
            format: FI_CQ_FORMAT_MSG,
            wait_obj: FI_WAIT_FD,
            ..Default::default()
        };
        // SAFETY: each object is open when the next is made from it.
        unsafe {
            let fabric = Object::open(|out| {
                match (info.1.fabric)((*info.0).fabric_attr, out, null_mut()) {
                    0 => Ok(0),
                    code => Err(-code),
                }
            })?;
            let (for_events, for_completions) = (&raw mut for_events, &raw mut for_completions);
            let domain = Object::open(|out| call!(fabric.0, ops.domain(info.0, out, null_mut())))?;
            let events =
                Object::open(|out| call!(fabric.0, ops.eq_open(for_events, out, null_mut())))?;
            let completions =
                Object::open(|out| call!(domain.0, ops.cq_open(for_completions, out, null_mut())))?;
            let descriptors = [completions.descriptor()?, events.descriptor()?];
            Ok(Self {
                completions,
                events,
                domain,
                fabric,
                info,
                descriptors,
                is_on_tcp,
            })
        }
    }

    /// Readable when the queue may have something.
    pub fn descriptor(&self, queue: Queue) -> BorrowedFd<'_> {
        // SAFETY: it is open while the queue is.
        unsafe { BorrowedFd::borrow_raw(self.descriptors[queue as usize]) }
    }

    /// Readies the descriptor for a sleep. False if the queue must be read first.
    pub fn may_sleep(&self, queue: Queue) -> bool {
        let mut fid = [self.completions.fid(), self.events.fid()][queue as usize];
        // SAFETY: both are open.
        unsafe { call!(self.fabric.0, ops.trywait(&raw mut fid, 1)) }.is_ok()
    }

    /// Port 0 is any free one.
    pub fn listen(&self, port: u16) -> Called<Listener> {
        // SAFETY: the description has a source of the format that we asked for.
        sys::thread::with_signals_blocked(|| unsafe {
            let info = Info((self.info.1.dupinfo)(self.info.0), self.info.1);
            let source = info.0.as_ref().ok_or(libc::ENOMEM)?.src_addr;
            let source = source.cast::<libc::sockaddr_in>();
            source.as_mut().ok_or(libc::EADDRNOTAVAIL)?.sin_port = port.to_be();
            let open = |out| call!(self.fabric.0, ops.passive_ep(info.0, out, null_mut()));
            let endpoint: Object<fid_pep> = Object::open(open)?;
            endpoint.bind(&self.events, 0)?;
            call!(endpoint.0, cm.listen())?;
            let port = name(|at, length| call!(endpoint.0, cm.getname(at, length)))?.port();
            Ok(Listener {
                endpoint,
                port,
                _info: info,
            })
        })
    }

    /// One with which to accept `request`, or else to call.
    pub fn endpoint(&self, request: Option<&Request>) -> Called<Endpoint> {
        let (domain, info) = (self.domain.0, request.map_or(&self.info, |it| &it.info));
        // SAFETY: the domain is open, and so is the endpoint once it is made.
        sys::thread::with_signals_blocked(|| unsafe {
            let endpoint =
                Object::open(|out| call!(domain, ops.endpoint(info.0, out, null_mut())))?;
            endpoint.bind(&self.events, 0)?;
            endpoint.bind(&self.completions, (FI_SEND | FI_RECV).into())?;
            call!(endpoint.fid(), ops.control(FI_ENABLE as c_int, null_mut()))?;
            Ok(endpoint)
        })
    }

    /// `None` if the provider takes memory that is not registered.
    pub fn register(&self, buffer: &Buffer) -> Called<Option<Registration>> {
        let (start, length) = (buffer.address() as *const c_void, buffer.length());
        let (domain, access, key) = (self.domain.0, (FI_SEND | FI_RECV).into(), start as u64);
        // SAFETY: the caller keeps the buffer for as long as the registration.
        unsafe {
            let is_needed = (*(*self.info.0).domain_attr).mr_mode & FI_MR_LOCAL as c_int != 0;
            let register = |out| {
                call!(
                    domain,
                    mr.reg(start, length, access, 0, key, 0, out, null_mut())
                )
            };
            is_needed.then(|| Object::open(register)).transpose()
        }
    }

    pub fn next_event(&self) -> Option<Event> {
        let (queue, mut kind, mut bytes) = (self.events.0, 0, [0u64; EVENT_BYTES / 8]);
        let entry = bytes.as_mut_ptr().cast::<fi_eq_cm_entry>();
        // SAFETY: the buffer has the length that is given, and a request's description becomes ours.
        unsafe {
            let read = call!(queue, ops.read(&raw mut kind, entry.cast(), EVENT_BYTES, 0));
            let length = match read {
                Ok(length) => length.saturating_sub(size_of::<fi_eq_cm_entry>()),
                Err(code) if code == FI_EAVAIL as c_int => return self.next_failure(),
                Err(_) => return None,
            };
            let id = (*entry).fid.addr();
            Some(match kind {
                FI_CONNREQ => {
                    let info = Info((*entry).info, self.info.1);
                    let (from, from_length) = ((*info.0).dest_addr, (*info.0).dest_addrlen as u32);
                    let from = SockaddrIn::from_raw(from.cast(), Some(from_length));
                    let request = Request {
                        info,
                        listener: id,
                        from: from.map(SocketAddrV4::from),
                    };
                    let data = std::slice::from_raw_parts(entry.add(1).cast::<u8>(), length);
                    Event::Request(request, data.to_vec())
                }
                FI_CONNECTED => Event::Connected(id),
                _ => Event::Ended(id, 0, Vec::new()),
            })
        }
    }

    fn next_failure(&self) -> Option<Event> {
        let (queue, mut data) = (self.events.0, vec![0; EVENT_BYTES]);
        let mut entry = fi_eq_err_entry {
            err_data: data.as_mut_ptr().cast(),
            err_data_size: EVENT_BYTES,
            ..Default::default()
        };
        // SAFETY: the buffer has the length that is given.
        unsafe { call!(queue, ops.readerr(&raw mut entry, 0)) }.ok()?;
        data.truncate(entry.err_data_size);
        Some(Event::Ended(entry.fid.addr(), entry.err.abs(), data))
    }

    /// Makes progress, and gives each completion's context with its length or its error.
    pub fn poll(&self) -> impl ExactSizeIterator<Item = (u64, Called<usize>)> + use<> {
        const BATCH: usize = 16;
        let (queue, mut entries, mut error) =
            (self.completions.0, [fi_cq_msg_entry::default(); BATCH], 0);
        // SAFETY: the entries are of the queue's format. Later releases have a longer entry for a
        // failure, but fill in only that of the version which we asked for.
        let count = unsafe {
            match call!(queue, ops.read(entries.as_mut_ptr().cast(), BATCH)) {
                Err(code) if code == FI_EAVAIL as c_int => {
                    let mut failure = fi_cq_err_entry::default();
                    let count = call!(queue, ops.readerr(&raw mut failure, 0));
                    (entries[0].op_context, error) = (failure.op_context, failure.err.abs().max(1));
                    count.unwrap_or(0)
                }
                count => count.unwrap_or(0),
            }
        };
        let outcome = move |length| if error == 0 { Ok(length) } else { Err(error) };
        (entries.into_iter().take(count))
            .map(move |it| (it.op_context.addr() as u64, outcome(it.len)))
    }
}

impl Listener {
    pub fn reject(&self, request: Request, reason: &[u8]) {
        let (endpoint, start, length) = (self.endpoint.0, reason.as_ptr().cast(), reason.len());
        // SAFETY: the request came to this listener, and is answered once.
        let _ = unsafe { call!(endpoint, cm.reject((*request.info.0).handle, start, length)) };
    }
}

impl Registration {
    pub fn local_descriptor(&self) -> *mut c_void {
        // SAFETY: it is open.
        unsafe { (*self.0).mem_desc }
    }
}

impl Endpoint {
    pub fn connect(&self, to: SocketAddrV4, data: &[u8]) -> Called {
        let (to, length) = (SockaddrIn::from(to), data.len());
        let (to, data) = (to.as_ptr().cast(), data.as_ptr().cast());
        // SAFETY: it is open, and the provider copies both.
        unsafe { call!(self.0, cm.connect(to, data, length)) }.map(drop)
    }

    pub fn accept(&self) -> Called {
        // SAFETY: it is open.
        unsafe { call!(self.0, cm.accept(null(), 0)) }.map(drop)
    }

    /// A receive that has not begun then completes with `ECANCELED`.
    pub fn cancel(&self, context: u64) {
        // SAFETY: it is open.
        let _ = unsafe { call!(self.0, ops.cancel(as_pointer(context))) };
    }

    pub fn local_address(&self) -> Called<SocketAddrV4> {
        // SAFETY: it is open, and the place has the length that is given.
        name(|at, length| unsafe { call!(self.0, cm.getname(at, length)) })
    }

    /// # Safety
    /// The bytes must stay readable until the completion, or until the endpoint is closed.
    pub unsafe fn send(&self, bytes: *const [u8], descriptor: *mut c_void, context: u64) -> Called {
        let (start, length, context) = (bytes.cast(), bytes.len(), as_pointer(context));
        // SAFETY: the caller's promise.
        unsafe { call!(self.0, msg.send(start, length, descriptor, 0, context)) }.map(drop)
    }

    /// # Safety
    /// As for `send`, and they must be writable.
    pub unsafe fn receive(&self, into: *mut [u8], descriptor: *mut c_void, context: u64) -> Called {
        let (start, length, context) = (into.cast(), into.len(), as_pointer(context));
        // SAFETY: the caller's promise.
        unsafe { call!(self.0, msg.recv(start, length, descriptor, 0, context)) }.map(drop)
    }
}

/// libfabric only hands a context back.
fn as_pointer(context: u64) -> *mut c_void {
    ptr::without_provenance_mut(context as usize)
}
