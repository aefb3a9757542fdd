//! SCIF's endpoints and windows, each freed by its drop.

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use rustix::event::PollFlags;

use super::library::{self, Library, PortId};
use crate::link::ends::whole_pages;
use crate::link::waiting::poll;
use fabric::{Buffer, Memory};
use sys::error::{Error, ErrorKind, Result};
use sys::fork::UnsharedFd;
use sys::on_drop::OnDrop;

/// Makes a call that gives -1 and sets `errno` when it fails.
fn call<T: PartialEq + From<i8>>(name: &str, call: impl Fn(&Library) -> T) -> Result<T> {
    loop {
        let outcome = library::with(|scif| (call(scif), io::Error::last_os_error()));
        let missing = || Error::new(ErrorKind::Unreachable, "libscif.so.0 cannot be loaded");
        let (result, error) = outcome.ok_or_else(missing)?;
        match error.raw_os_error() {
            _ if result != T::from(-1) => return Ok(result),
            Some(libc::EINTR) => {}
            Some(libc::ECONNRESET | libc::ECONNREFUSED | libc::EPIPE | libc::ENOTCONN) => {
                return Err(Error::new(ErrorKind::Unreachable, error.to_string()).during(name));
            }
            _ => return Err(Error::system(name, error)),
        }
    }
}

pub struct Endpoint(Option<UnsharedFd>);

impl Endpoint {
    fn adopt(descriptor: c_int) -> Self {
        // SAFETY: an endpoint is a descriptor, and the library has just given us this one.
        Self(Some(unsafe { OwnedFd::from_raw_fd(descriptor) }.into()))
    }

    fn raw(&self) -> c_int {
        self.as_fd().as_raw_fd()
    }

    fn open() -> Result<Self> {
        // SAFETY: it takes no pointer.
        call("scif_open", |scif| unsafe { (scif.open)() }).map(Self::adopt)
    }

    /// With port 0 a free one is chosen. Returns the port too.
    pub fn listen(port: u16, backlog: c_int) -> Result<(Self, u16)> {
        let this = Self::open()?;
        // SAFETY: it takes no pointer.
        let port = call("scif_bind", |scif| unsafe { (scif.bind)(this.raw(), port) })?;
        // SAFETY: it takes no pointer.
        call("scif_listen", |scif| unsafe {
            (scif.listen)(this.raw(), backlog)
        })?;
        Ok((this, port as u16))
    }

    pub fn connect(peer: PortId) -> Result<Self> {
        let this = Self::open()?;
        // SAFETY: the pointer is to a temporary that outlives the call.
        call("scif_connect", |scif| unsafe {
            (scif.connect)(this.raw(), &mut { peer })
        })?;
        Ok(this)
    }

    /// Waits unless the endpoint is readable. Returns the peer's node too.
    pub fn accept_peer(&self) -> Result<(Self, u16)> {
        let (mut peer, mut accepted) = (PortId::default(), 0);
        let (to_peer, to_accepted) = (&raw mut peer, &raw mut accepted);
        // SAFETY: the pointers are to locals.
        call("scif_accept", |scif| unsafe {
            (scif.accept)(self.raw(), to_peer, to_accepted, library::ACCEPT_SYNC)
        })?;
        Ok((Self::adopt(accepted), peer.node))
    }

    /// Without [`BLOCK`](library::BLOCK), this and `receive` never wait.
    pub fn send(&self, bytes: &[u8], flags: c_int) -> Result<usize> {
        let length = c_int::try_from(bytes.len()).unwrap_or(c_int::MAX);
        let sent = call("scif_send", |scif| {
            // SAFETY: the slice has that many bytes.
            match unsafe { (scif.send)(self.raw(), bytes.as_ptr(), length, flags) } {
                -1 if io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock => 0,
                sent => sent,
            }
        });
        Ok(sent? as usize)
    }

    pub fn receive(&self, into: &mut [u8], flags: c_int) -> Result<usize> {
        let length = c_int::try_from(into.len()).unwrap_or(c_int::MAX);
        let into = into.as_mut_ptr();
        // SAFETY: the slice has that many bytes.
        let got = call("scif_recv", |scif| unsafe {
            (scif.recv)(self.raw(), into, length, flags)
        });
        Ok(got? as usize)
    }

    pub fn has_hung_up(&self, within: Duration) -> bool {
        !poll(self.as_fd(), PollFlags::empty(), within).is_empty()
    }

    pub fn send_all(&self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.send(bytes, library::BLOCK)?..];
        }
        Ok(())
    }

    pub fn receive_all(&self, mut into: &mut [u8]) -> Result<()> {
        while !into.is_empty() {
            let length = self.receive(into, library::BLOCK)?;
            into = &mut into[length..];
        }
        Ok(())
    }

    /// Opens the pages of `memory` to the peer, at the offset that it returns.
    pub fn register(self: &Arc<Self>, memory: Memory, rights: c_int) -> Result<(u64, OnDrop)> {
        let pages = whole_pages(memory);
        let (start, length) = (pages.start as *mut _, pages.length as usize);
        // SAFETY: the memory is lent.
        let offset = call("scif_register", |scif| unsafe {
            (scif.register)(self.raw(), start, length, 0, rights, 0)
        })?;
        let this = self.clone();
        let unregister = OnDrop::new(move || {
            // SAFETY: it takes no pointer.
            library::with(|scif| unsafe { (scif.unregister)(this.raw(), offset, length) });
        });
        Ok((offset as u64, unregister))
    }

    pub fn register_buffer(self: &Arc<Self>, buffer: &Buffer) -> Result<(u64, OnDrop)> {
        // SAFETY: a buffer lends no references, and each owner drops the registration first.
        let memory = unsafe { Memory::lend(buffer.address(), buffer.length() as u64) };
        self.register(memory, library::READ_WRITE)
    }

    /// Starts a copy between our window at `local` and the peer's at `remote`.
    pub fn copy(
        &self,
        to_peer: bool,
        (local, remote): (u64, u64),
        length: u32,
        flags: c_int,
    ) -> Result<()> {
        let copied = call("a SCIF copy", |scif| {
            let copy = if to_peer { scif.writeto } else { scif.readfrom };
            // SAFETY: it touches only registered windows.
            unsafe { copy(self.raw(), local as _, length as usize, remote as _, flags) }
        });
        copied.map(drop)
    }

    /// Has `value` stored in our window at `offset`, once all earlier copies have finished.
    pub fn signal(&self, offset: u64, value: u64) -> Result<()> {
        let flags = library::FENCE_INIT_SELF | library::SIGNAL_LOCAL;
        // SAFETY: it touches only registered windows.
        let signalled = call("scif_fence_signal", |scif| unsafe {
            (scif.fence_signal)(self.raw(), offset as _, value, 0, 0, flags)
        });
        signalled.map(drop)
    }

    /// A new page of ours, and its offset for the peer.
    pub fn share_page(self: &Arc<Self>) -> Result<(Page, u64)> {
        let buffer = Buffer::new(rustix::param::page_size())?;
        let (offset, registration) = self.register_buffer(&buffer)?;
        let (start, own) = (buffer.address() as usize, Some((registration, buffer)));
        Ok((Page { start, own }, offset))
    }

    /// The peer's page at `offset`.
    pub fn map_page(&self, offset: u64) -> Result<Page> {
        let (anywhere, length) = (std::ptr::null_mut(), rustix::param::page_size());
        let rights = library::READ_WRITE;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = call("scif_mmap", |scif| unsafe {
            (scif.mmap)(anywhere, length, rights, 0, self.raw(), offset as _) as isize
        })? as usize;
        Ok(Page { start, own: None })
    }
}

impl AsFd for Endpoint {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_ref().expect("only the drop takes it").as_fd()
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        if let Some(descriptor) = self.0.take() {
            // SAFETY: the endpoint is ours, and is not used again.
            library::with(|scif| unsafe { (scif.close)(descriptor.into_raw_fd()) });
        }
    }
}

/// A page that either end may write at any time.
pub struct Page {
    start: usize,
    /// `None` if it is the peer's. The registration is first, so that it ends before the page goes.
    own: Option<(OnDrop, Buffer)>,
}

impl Page {
    pub fn start(&self) -> *mut u8 {
        self.start as *mut u8
    }

    pub fn word(&self, offset: usize) -> &AtomicU32 {
        assert!(offset.is_multiple_of(4) && offset < rustix::param::page_size());
        // SAFETY: the word is aligned, and mapped for as long as `self` lives.
        unsafe { AtomicU32::from_ptr(self.start().add(offset).cast()) }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        if self.own.is_none() {
            let length = rustix::param::page_size();
            // SAFETY: the mapping is ours, and whatever points into it borrows from `self`.
            library::with(|scif| unsafe { (scif.munmap)(self.start().cast(), length) });
        }
    }
}
