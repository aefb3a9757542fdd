//! Going into the background. The command returns only when the daemon accepts clients, or has
//! failed to start and said why.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use nix::unistd;

use sys::error::{Error, Result};

/// Runs this program again with one more `option`. True once that copy has called [`let_go`], and
/// false if it has ended instead.
pub fn start_copy(option: &str) -> Result<bool> {
    let start = || -> io::Result<bool> {
        let (mut ours, theirs) = UnixStream::pair()?;
        let mut copy = Command::new(std::env::current_exe()?)
            .args(std::env::args_os().skip(1))
            .arg(option)
            .stdin(OwnedFd::from(theirs))
            .spawn()?;
        let ready = ours.read_exact(&mut [0]).is_ok();
        if !ready {
            copy.wait()?;
        }
        Ok(ready)
    };
    start().map_err(|error| Error::system("detaching", error))
}

/// Leaves the terminal, the working directory and the standard streams.
pub fn let_go() -> Result<()> {
    let let_go = || -> io::Result<()> {
        let null = File::options().read(true).write(true).open("/dev/null")?;
        unistd::setsid()?;
        std::env::set_current_dir("/")?;
        unistd::dup2_stdout(&null)?;
        unistd::dup2_stderr(&null)?;
        rustix::io::write(io::stdin(), &[0])?;
        Ok(unistd::dup2_stdin(&null)?)
    };
    let_go().map_err(|error| Error::system("detaching", error))
}
