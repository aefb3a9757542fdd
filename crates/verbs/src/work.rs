//! Work requests and completions in the form of verbs.

use std::ffi::c_int;
use std::mem::{MaybeUninit, offset_of};
use std::ptr;

use rdma_sys::ibv_wc_status::*;

use super::handle::errno_of;
use super::libraries::*;
use fabric::{Access, Arrival, Completion, PostError, RemoteAddress, Segment, SendFlags, Status};
use sys::cancellation;
use sys::hint::unlikely;

pub type Posted = Result<(), PostError>;
pub type PostReceive<T> =
    unsafe extern "C" fn(*mut T, *mut ibv_recv_wr, *mut *mut ibv_recv_wr) -> c_int;

pub type PostSend =
    unsafe extern "C" fn(*mut ibv_qp, *mut ibv_send_wr, *mut *mut ibv_send_wr) -> c_int;

/// More than any adapter offers.
pub const MOST_SEGMENTS: usize = 128;

/// Mellanox, whose drivers are known to post with no system call.
const DOORBELL_VENDORS: [u32; 2] = [0x02c9, 0x15b3];

const _: () = {
    assert!(size_of::<Segment>() == size_of::<ibv_sge>());
    assert!(offset_of!(Segment, length) == offset_of!(ibv_sge, length));
    assert!(offset_of!(Segment, key) == offset_of!(ibv_sge, lkey));
    assert!(SendFlags::FENCE.bits() == ibv_send_flags::IBV_SEND_FENCE.0);
    assert!(SendFlags::SIGNALLED.bits() == ibv_send_flags::IBV_SEND_SIGNALED.0);
    assert!(SendFlags::SOLICITED.bits() == ibv_send_flags::IBV_SEND_SOLICITED.0);
    assert!(Access::LOCAL_WRITE.bits() == ibv_access_flags::IBV_ACCESS_LOCAL_WRITE.0);
    assert!(Access::REMOTE_WRITE.bits() == ibv_access_flags::IBV_ACCESS_REMOTE_WRITE.0);
    assert!(Access::REMOTE_READ.bits() == ibv_access_flags::IBV_ACCESS_REMOTE_READ.0);
    assert!(Access::REMOTE_ATOMIC.bits() == ibv_access_flags::IBV_ACCESS_REMOTE_ATOMIC.0);
    assert!(Access::BIND.bits() == ibv_access_flags::IBV_ACCESS_MW_BIND.0);
};

/// The drivers of Soft-RoCE, Omni-Path and True Scale post with `write`, which is a cancellation point.
pub fn post_send_of(vendor: u32, of_driver: PostSend) -> PostSend {
    match DOORBELL_VENDORS.contains(&vendor) {
        true => of_driver,
        false => post_uncancelled,
    }
}

unsafe extern "C" fn post_uncancelled(
    qp: *mut ibv_qp,
    work: *mut ibv_send_wr,
    _: *mut *mut ibv_send_wr,
) -> c_int {
    // SAFETY: it is called as a driver's function is, and `post_send_of` was given that one.
    cancellation::held_off(|| unsafe {
        let post = (*(*qp).context).ops.post_send.unwrap_unchecked();
        post(qp, work, MaybeUninit::uninit().as_mut_ptr())
    })
}

#[inline(always)]
pub fn remote(RemoteAddress { address, key }: RemoteAddress) -> rdma_t {
    rdma_t {
        remote_addr: address,
        rkey: key.0,
    }
}

#[inline(always)]
pub fn atomic(word: RemoteAddress, [compare_add, swap]: [u64; 2]) -> atomic_t {
    atomic_t {
        remote_addr: word.address,
        compare_add,
        swap,
        rkey: word.key.0,
    }
}

/// Drivers only read the list. irdma reads the first entry of any that is not null.
#[inline(always)]
pub fn scatter_list(segments: &[Segment]) -> *mut ibv_sge {
    match segments {
        [] => ptr::null_mut(),
        _ => segments.as_ptr().cast_mut().cast(),
    }
}

#[inline(always)]
pub fn posted(status: c_int) -> Posted {
    match status {
        0 => Ok(()),
        _ => Err(refusal(status)),
    }
}

#[cold]
fn refusal(status: c_int) -> PostError {
    match errno_of(status) {
        libc::ENOMEM => PostError::QueueFull,
        errno => PostError::Device(errno),
    }
}

/// # Safety
/// `queue` must be alive, and `post` must be its driver's.
#[inline(always)]
pub unsafe fn post_receive<T>(
    post: PostReceive<T>,
    queue: *mut T,
    id: u64,
    segments: &[Segment],
) -> Posted {
    // SAFETY: the caller's promise.
    posted(unsafe {
        match segments.iter().all(|segment| segment.length != 0) {
            true => post_segments(post, queue, id, segments),
            false => post_without_empty_segments(post, queue, id, segments),
        }
    })
}

/// # Safety
/// As for [`post_receive`].
#[inline(always)]
unsafe fn post_segments<T>(
    post: PostReceive<T>,
    queue: *mut T,
    id: u64,
    segments: &[Segment],
) -> c_int {
    let mut request = ibv_recv_wr {
        wr_id: id,
        next: ptr::null_mut(),
        sg_list: scatter_list(segments),
        num_sge: segments.len() as c_int,
    };
    // SAFETY: the caller's promise. The adapter checks the keys.
    unsafe { post(queue, &mut request, MaybeUninit::uninit().as_mut_ptr()) }
}

/// In a receive, mlx4 and mlx5 take a length of 0 for 2 GiB.
///
/// # Safety
/// As for [`post_receive`].
#[cold]
#[inline(never)]
unsafe fn post_without_empty_segments<T>(
    post: PostReceive<T>,
    queue: *mut T,
    id: u64,
    segments: &[Segment],
) -> c_int {
    let (mut kept, mut count) = ([Segment::default(); MOST_SEGMENTS], 0);
    for segment in segments.iter().filter(|segment| segment.length > 0) {
        let Some(place) = kept.get_mut(count) else {
            return libc::EINVAL;
        };
        *place = *segment;
        count += 1;
    }
    // SAFETY: the caller's promise.
    unsafe { post_segments(post, queue, id, &kept[..count]) }
}

/// Has `poll` fill an entry, and passes that on as a completion. A driver sets only the fields that the
/// outcome gives a meaning.
///
/// # Safety
/// `poll` must be true only if a driver has filled the entry.
#[inline(always)]
pub unsafe fn poll_then<T>(
    poll: impl FnOnce(*mut ibv_wc) -> bool,
    take: impl FnOnce(&Completion) -> T,
) -> Option<T> {
    let mut entry = MaybeUninit::<ibv_wc>::uninit();
    let entry = entry.as_mut_ptr();
    // SAFETY: each field is read only where ibv_poll_cq(3) says that it is valid.
    unsafe {
        if !poll(entry) {
            return None;
        }
        let plain = |status| Completion::plain((*entry).wr_id, status, (*entry).qp_num);
        let received = || Completion {
            length: (*entry).byte_len,
            ..plain(Status::Success)
        };
        let other = if unlikely((*entry).status != IBV_WC_SUCCESS) {
            plain(failure((*entry).status))
        } else if (*entry).opcode & ibv_wc_opcode::IBV_WC_RECV == 0 {
            return Some(take(&plain(Status::Success)));
        } else if unlikely((*entry).wc_flags & ibv_wc_flags::IBV_WC_WITH_IMM.0 != 0) {
            Completion {
                arrival: match (*entry).opcode {
                    ibv_wc_opcode::IBV_WC_RECV_RDMA_WITH_IMM => Arrival::WriteWithImmediate,
                    _ => Arrival::MessageWithImmediate,
                },
                immediate: (*entry).imm_data_invalidated_rkey_union.imm_data,
                ..received()
            }
        } else {
            return Some(take(&received()));
        };
        Some(take(&other))
    }
}

#[inline(always)]
fn failure(status: ibv_wc_status::Type) -> Status {
    match status {
        IBV_WC_WR_FLUSH_ERR => Status::Flushed,
        IBV_WC_LOC_LEN_ERR => Status::LocalLength,
        IBV_WC_LOC_PROT_ERR | IBV_WC_LOC_ACCESS_ERR => Status::LocalProtection,
        IBV_WC_LOC_QP_OP_ERR => Status::LocalOperation,
        IBV_WC_REM_ACCESS_ERR => Status::RemoteAccess,
        IBV_WC_REM_INV_REQ_ERR | IBV_WC_REM_OP_ERR | IBV_WC_REM_ABORT_ERR => {
            Status::RemoteResponder
        }
        IBV_WC_BAD_RESP_ERR => Status::BadResponse,
        IBV_WC_RNR_RETRY_EXC_ERR => Status::ReceiverNotReady,
        IBV_WC_MW_BIND_ERR => Status::BindFailed,
        _ => Status::Transport,
    }
}

#[cfg(test)]
mod tests {
    use super::super::handle::blank;
    use super::*;

    #[test]
    fn the_opcode_of_a_failed_completion_is_not_believed() {
        let mut entry = blank!(ibv_wc);
        (entry.wr_id, entry.qp_num, entry.byte_len) = (7, 9, 64);
        entry.opcode = ibv_wc_opcode::IBV_WC_RECV_RDMA_WITH_IMM;
        entry.wc_flags = ibv_wc_flags::IBV_WC_WITH_IMM.0;
        let translate = |entry: &ibv_wc| {
            // SAFETY: every field is set.
            unsafe {
                poll_then(
                    |to| {
                        to.copy_from(entry, 1);
                        true
                    },
                    |it| *it,
                )
            }
            .unwrap()
        };
        assert_eq!(translate(&entry).arrival, Arrival::WriteWithImmediate);
        entry.status = IBV_WC_WR_FLUSH_ERR;
        assert_eq!(translate(&entry), Completion::plain(7, Status::Flushed, 9));
    }
}
