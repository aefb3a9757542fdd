//! `dapl-info serve`.

use std::fmt::{self, Display};
use std::process::ExitCode;

use rustix::process::{Signal, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};

use super::{BLOCK_LENGTH, DEFAULT_QUALIFIER, GREETING, Question, open, wrong_bytes};
use crate::error::Result;
use crate::ffi::{Endpoint, Listener};
use crate::output::{Format, Report};

#[derive(clap::Args)]
pub struct Arguments {
    /// The IA name: the first field of a dat.conf line
    name: String,
    /// The connection qualifier to listen on; 0 takes a free one
    #[arg(long, default_value_t = DEFAULT_QUALIFIER, value_parser = super::qualifier)]
    qualifier: u16,
    /// Be the other end of the parent's ping, and end with it
    #[arg(long, hide = true)]
    for_parent: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Listening {
    name: String,
    pub address: String,
    pub qualifier: u64,
}

impl Display for Listening {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            out,
            "Listening. At the other end, give this machine's name or this address:"
        )?;
        writeln!(
            out,
            "    dapl-info ping {} {} --qualifier {}",
            self.name, self.address, self.qualifier
        )
    }
}

impl Report for Listening {}

pub fn run(arguments: &Arguments, format: Format) -> Result<ExitCode> {
    if arguments.for_parent {
        set_parent_process_death_signal(Some(Signal::KILL))?;
    }
    let adapter = open(&arguments.name)?;
    let listener = Listener::new(&adapter, arguments.qualifier.into())?;
    format.print(&Listening {
        name: arguments.name.clone(),
        address: adapter.describe()?.address.to_string(),
        qualifier: listener.qualifier,
    })?;
    loop {
        let request = listener.next(GREETING)?;
        let endpoint = Endpoint::new(&adapter, BLOCK_LENGTH)?;
        if let Err(error) = endpoint.accept(request).and_then(|()| answer(&endpoint)) {
            format.complain(&format_args!("a ping broke off: {error}"));
        }
    }
}

fn answer(endpoint: &Endpoint) -> Result<()> {
    loop {
        match Question::decode(endpoint.receive()?).ok_or("a message was corrupted")? {
            Question::Echo(number) => endpoint.send(number.into())?,
            Question::Verify(round) => endpoint.send(wrong_bytes(&endpoint.block(), round))?,
            Question::Goodbye => return endpoint.await_disconnect(),
        }
    }
}
