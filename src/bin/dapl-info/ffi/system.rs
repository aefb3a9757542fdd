//! What the kernel lets this process do.

use std::io;

use daplomcm::fabric::remote_memory::piece;

/// Whether `process_vm_readv` may reach our parent. Under Yama that is as hard as reaching a peer.
pub fn may_copy_by_process_id() -> io::Result<()> {
    let mut byte = 0u8;
    let (here, there) = (piece(&raw mut byte as u64, 1), piece(0, 1));
    // SAFETY: at most `byte` is written.
    let moved = unsafe { libc::process_vm_readv(libc::getppid(), &here, 1, &there, 1, 0) };
    let error = io::Error::last_os_error();
    // Rights are checked before the address, so a fault means yes.
    if moved < 0 && error.raw_os_error() != Some(libc::EFAULT) {
        return Err(error);
    }
    Ok(())
}
