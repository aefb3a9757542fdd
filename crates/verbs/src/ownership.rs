//! Who made a queue pair, as the kernel's resource tracking tells it (`rdma resource show qp`).

use rustix::io::{self, Errno};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};
use zerocopy::{FromBytes, IntoBytes};

use super::context::Context;
use fabric::Route;
use sys::error::{Error, Result};

// From <rdma/rdma_netlink.h>.
const NLDEV_GET: u16 = 5 << 10 | 1;
const NLDEV_RES_QP_GET: u16 = 5 << 10 | 10;
const ATTR_DEV_INDEX: u16 = 1;
const ATTR_DEV_NAME: u16 = 2;
const ATTR_PORT_INDEX: u16 = 3;
const ATTR_RES_LQPN: u16 = 21;
const ATTR_RES_PID: u16 = 28;

const HEADER_BYTES: usize = size_of::<libc::nlmsghdr>();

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
    let thread = maker(&context.choice.device, info.port, number)
        .map_err(|error| Error::system("asking the kernel who made a queue pair", error))?;
    Ok(thread.is_some_and(|thread| has_thread(process, thread)))
}

/// `None` if there is no such queue pair, or its maker is not in our PID namespace.
fn maker(device: &str, port: u8, number: u32) -> io::Result<Option<u32>> {
    let name = [device.as_bytes(), b"\0"].concat();
    let devices = ask(NLDEV_GET, libc::NLM_F_DUMP, &[])?;
    let index = (devices.iter())
        .find(|reply| attribute(reply, ATTR_DEV_NAME) == Some(&name))
        .and_then(|reply| number_in(attribute(reply, ATTR_DEV_INDEX)?));
    let attributes = [
        (ATTR_DEV_INDEX, index.ok_or(Errno::NODEV)?),
        (ATTR_PORT_INDEX, port.into()),
        (ATTR_RES_LQPN, number),
    ];
    match ask(NLDEV_RES_QP_GET, libc::NLM_F_ACK, &attributes) {
        Ok(replies) => Ok((replies.iter()).find_map(|it| number_in(attribute(it, ATTR_RES_PID)?))),
        // The second is for a queue pair of another port.
        Err(Errno::NOENT | Errno::AGAIN) => Ok(None),
        Err(error) => Err(error),
    }
}

/// The bodies of the replies. `flags` must ask for a dump or an acknowledgement, which ends them.
fn ask(kind: u16, flags: i32, attributes: &[(u16, u32)]) -> io::Result<Vec<Vec<u8>>> {
    let length = (HEADER_BYTES + 8 * attributes.len()) as u32;
    let kind_and_flags = [kind, (libc::NLM_F_REQUEST | flags) as u16];
    let mut request = [length.as_bytes(), kind_and_flags.as_bytes(), &[0; 8]].concat();
    for &(kind, value) in attributes {
        request.extend([[8, kind].as_bytes(), value.as_bytes()].concat());
    }
    let (family, flags) = (AddressFamily::NETLINK, SocketFlags::CLOEXEC);
    let socket = net::socket_with(family, SocketType::RAW, flags, Some(netlink::RDMA))?;
    net::send(&socket, &request, SendFlags::empty())?;
    let (mut replies, mut datagram) = (Vec::new(), [0; 8192]);
    loop {
        // The kernel answers within the send, and within each receive.
        let (length, _) = net::recv(&socket, &mut datagram, RecvFlags::DONTWAIT)?;
        let mut rest = &datagram[..length];
        while let Some(length) = number_in(rest).map(|it| it as usize) {
            let body = rest.get(HEADER_BYTES..length).ok_or(Errno::PROTO)?;
            if rest[4..6] != *kind.as_bytes() {
                return match number_in(body).map(u32::wrapping_neg) {
                    Some(0) => Ok(replies),
                    Some(code @ 1..4096) => Err(Errno::from_raw_os_error(code as i32)),
                    _ => Err(Errno::PROTO),
                };
            }
            replies.push(body.to_vec());
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

fn attribute(mut body: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let ([length, kind], _) = <[u16; 2]>::read_from_prefix(body).ok()?;
        let value = body.get(4..length.into())?;
        if kind == wanted {
            return Some(value);
        }
        body = body.get(usize::from(length).next_multiple_of(4)..)?;
    }
}

fn number_in(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().copied().map(u32::from_ne_bytes)
}

fn has_thread(process: u32, thread: u32) -> bool {
    // SAFETY: signal 0 is only a question.
    let asked = unsafe { libc::syscall(libc::SYS_tgkill, process, thread, 0) };
    // The kernel looks for the thread before it asks whether we may signal it.
    asked == 0 || std::io::Error::last_os_error().raw_os_error() == Some(libc::EPERM)
}
