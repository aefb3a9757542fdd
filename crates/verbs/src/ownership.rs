//! Who made a queue pair, as the kernel's resource tracking tells it (`rdma resource show qp`).

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};
use zerocopy::IntoBytes;

use super::context::Context;
use super::libraries::{ibv_device, symbol};
use fabric::Route;
use sys::error::{Error, Result};

// From <rdma/rdma_netlink.h>.
const NLDEV_RES_QP_GET: u16 = 5 << 10 | 10;
const ATTR_DEV_INDEX: u16 = 1;
const ATTR_PORT_INDEX: u16 = 3;
const ATTR_RES_LQPN: u16 = 21;
const ATTR_RES_PID: u16 = 28;

const HEADER_BYTES: usize = size_of::<libc::nlmsghdr>();

type GetDeviceIndex = unsafe extern "C" fn(*mut ibv_device) -> libc::c_int;

/// As [`Device::is_queue_pair_of`](fabric::Device::is_queue_pair_of).
pub fn is_queue_pair_of(
    context: &Context,
    process: u32,
    route: &Route,
    number: u32,
) -> Result<bool> {
    let (adapter, info) = (&context.adapter, &context.info);
    let has_gid = |index| adapter.gid(info.port, index).ok() == Some(route.gid);
    if route.lid != info.lid || !(route.gid == info.gid || (0..=u8::MAX).any(has_gid)) {
        return Ok(false);
    }
    // SAFETY: the type is the header's. The context is open, and keeps its device.
    let device =
        unsafe { symbol::<GetDeviceIndex>("ibv_get_device_index")?((*adapter.raw()).device) };
    let thread = maker(device as u32, info.port, number)
        .map_err(|error| Error::system("asking the kernel who made a queue pair", error))?;
    Ok(thread.is_some_and(|thread| has_thread(process, thread)))
}

/// `None` if there is no such queue pair, or its maker is not in our PID namespace.
fn maker(device: u32, port: u8, number: u32) -> rustix::io::Result<Option<u32>> {
    let attributes = [
        (ATTR_DEV_INDEX, device),
        (ATTR_PORT_INDEX, port.into()),
        (ATTR_RES_LQPN, number),
    ];
    let length = (HEADER_BYTES + 8 * attributes.len()) as u32;
    let kind_and_flags = [NLDEV_RES_QP_GET, libc::NLM_F_REQUEST as u16];
    let mut request = [length.as_bytes(), kind_and_flags.as_bytes(), &[0; 8]].concat();
    for (kind, value) in attributes {
        request.extend([[8, kind].as_bytes(), value.as_bytes()].concat());
    }
    let (family, flags) = (AddressFamily::NETLINK, SocketFlags::CLOEXEC);
    let socket = net::socket_with(family, SocketType::RAW, flags, Some(netlink::RDMA))?;
    net::send(&socket, &request, SendFlags::empty())?;
    // The kernel answers within the send.
    let mut reply = [0; 8192];
    let (length, _) = net::recv(&socket, &mut reply, RecvFlags::DONTWAIT)?;
    let (header, mut body) =
        (reply[..length].split_at_checked(HEADER_BYTES)).ok_or(Errno::PROTO)?;
    let half = |bytes: &[u8]| u16::from_ne_bytes([bytes[0], bytes[1]]);
    if half(&header[4..]) != NLDEV_RES_QP_GET {
        let code = i32::from_ne_bytes(*body.first_chunk().ok_or(Errno::PROTO)?);
        return match code.wrapping_neg() {
            // The second is for a queue pair of another port.
            libc::ENOENT | libc::EAGAIN => Ok(None),
            code @ 1..4096 => Err(Errno::from_raw_os_error(code)),
            _ => Err(Errno::PROTO),
        };
    }
    while let Some((head, rest)) = body.split_first_chunk::<4>() {
        if half(&head[2..]) == ATTR_RES_PID {
            return Ok(rest.first_chunk().copied().map(u32::from_ne_bytes));
        }
        let length = usize::from(half(head)).max(4).next_multiple_of(4);
        body = body.get(length..).unwrap_or_default();
    }
    Ok(None)
}

fn has_thread(process: u32, thread: u32) -> bool {
    // SAFETY: signal 0 is only a question.
    let asked = unsafe { libc::syscall(libc::SYS_tgkill, process, thread, 0) };
    // The kernel looks for the thread before it asks whether we may signal it.
    asked == 0 || std::io::Error::last_os_error().raw_os_error() == Some(libc::EPERM)
}
