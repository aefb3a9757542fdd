//! The log. `DAT_DBG_TYPE` chooses the lines, and `DAT_DBG_DEST` where they go.

use std::ffi::CString;
use std::fmt::Display;
use std::io::Error;
use std::time::SystemTime;
use std::{mem, ptr};

const ERRORS: u64 = 1;
const TO_STDERR: u64 = 1;
const TO_SYSLOG: u64 = 2;

pub fn error(message: impl Display) {
    write(ERRORS, "error", message);
}

/// What is normal while an MPI tries every name.
pub fn step(message: impl Display) {
    write(!ERRORS, "debug", message);
}

fn number(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?.trim().to_ascii_lowercase();
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

fn write(kinds: u64, level: &str, message: impl Display) {
    if number("DAT_DBG_TYPE").unwrap_or(ERRORS) & kinds == 0 {
        return;
    }
    let mut line = format!("libdat2[{}] {level}: ", std::process::id());
    for character in message.to_string().chars() {
        match character.is_control() {
            true => line.extend(character.escape_default()),
            false => line.push(character),
        }
    }
    let destinations = number("DAT_DBG_DEST").unwrap_or(TO_STDERR);
    if destinations & TO_SYSLOG != 0 {
        let line = CString::new(&*line).unwrap_or_default();
        // SAFETY: the format takes one C string.
        unsafe { libc::syslog(libc::LOG_WARNING, c"%s".as_ptr(), line.as_ptr()) };
    }
    if destinations & TO_STDERR != 0 {
        let now = humantime::format_rfc3339_micros(SystemTime::now().max(SystemTime::UNIX_EPOCH));
        write_to_stderr(&format!("{now} {line}\n"));
    }
}

/// In one write and under no lock. A reader that has gone does not end the program.
fn write_to_stderr(line: &str) {
    // SAFETY: zeros are valid for these C structures, and each pointer is to a live value.
    unsafe {
        let (mut pipe, mut before, no_time) = mem::zeroed();
        libc::sigaddset(&mut pipe, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &pipe, &mut before);
        if libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) < 0
            && Error::last_os_error().raw_os_error() == Some(libc::EPIPE)
        {
            libc::sigtimedwait(&pipe, ptr::null_mut(), &no_time);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
    }
}
