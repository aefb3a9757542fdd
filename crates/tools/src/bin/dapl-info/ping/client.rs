//! `dapl-info ping`.

use std::fmt::{self, Display};
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, ToSocketAddrs};
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::server::Listening;
use super::{BLOCK_LENGTH, DEFAULT_QUALIFIER, GREETING, Question, open, pattern};
use crate::error::Result;
use crate::ffi::{Address, Endpoint, Remote};
use crate::output::{Format, GOOD, Report};

/// Each measurement stops after this time or its most rounds, but not before the fewest.
const MEASURING_TIME: Duration = Duration::from_millis(400);
const FEWEST_ROUNDS: usize = 5;
const MOST_ECHOES: u32 = 20_000;
const MOST_WRITES: u32 = 100;

#[derive(clap::Args)]
pub struct Arguments {
    /// The IA name: the first field of a dat.conf line
    name: String,
    /// Where `dapl-info serve` runs: a name, an IPv4 address, or the address that it printed.
    /// Without it, both ends run here
    host: Option<String>,
    /// The connection qualifier that the server listens on
    #[arg(long, default_value_t = DEFAULT_QUALIFIER, value_parser = super::qualifier, requires = "host")]
    qualifier: u16,
}

#[derive(Serialize)]
struct Figures {
    latency_us: f64,
    round_trips: usize,
    bandwidth_mb_per_s: f64,
    bytes_verified: usize,
}

pub fn run(arguments: &Arguments, format: Format) -> Result<ExitCode> {
    let name = &arguments.name;
    let adapter = open(name)?;
    let mut own_server = None;
    let (host, qualifier) = match &arguments.host {
        Some(host) => (host.trim().to_owned(), arguments.qualifier.into()),
        None => {
            let listening = own_server.insert(OwnServer::start(name)?).listening()?;
            (listening.address, listening.qualifier)
        }
    };
    let endpoint = Endpoint::new(&adapter, BLOCK_LENGTH)?;
    let connected = endpoint.connect(resolve(&host)?, qualifier, GREETING);
    let block = connected.map_err(|error| {
        let advice = format!(
            "is `dapl-info serve {name}` running there, with the same options in its line?"
        );
        format!("cannot connect to {host}, qualifier {qualifier}: {error}; {advice}")
    })?;

    let (round_trip, round_trips) = median(MOST_ECHOES, |round| timed_echo(&endpoint, round))?;
    let (write, writes) = median(MOST_WRITES, |round| timed_write(&endpoint, block, round))?;
    endpoint.send(Question::Goodbye.encode())?;
    endpoint.disconnect()?;
    format.conclude(&Figures {
        latency_us: round_trip.as_secs_f64() * 1e6 / 2.0,
        round_trips,
        bandwidth_mb_per_s: BLOCK_LENGTH as f64 / write.as_secs_f64() / 1e6,
        bytes_verified: writes * BLOCK_LENGTH,
    })
}

fn resolve(host: &str) -> Result<Address> {
    if let Some(address) = Address::from_hex(host) {
        return Ok(address);
    }
    let found = (host, 0).to_socket_addrs();
    let mut found = found.map_err(|error| format!("cannot resolve {host:?}: {error}"))?;
    let address = found.find_map(|socket| match socket.ip() {
        IpAddr::V4(address) => Some(Address::from_ipv4(address)),
        IpAddr::V6(_) => None,
    });
    address.ok_or_else(|| format!("{host:?} has no IPv4 address").into())
}

/// The median time of a round, and how many ran.
fn median(most: u32, round: impl Fn(u32) -> Result<Duration>) -> Result<(Duration, usize)> {
    let start = Instant::now();
    let mut times = Vec::new();
    for number in 1..=most {
        times.push(round(number)?);
        if times.len() >= FEWEST_ROUNDS && start.elapsed() > MEASURING_TIME {
            break;
        }
    }
    times.sort_unstable();
    Ok((times[times.len() / 2], times.len()))
}

fn ask(endpoint: &Endpoint, question: Question) -> Result<u64> {
    endpoint.send(question.encode())?;
    endpoint.receive()
}

fn timed_echo(endpoint: &Endpoint, round: u32) -> Result<Duration> {
    let start = Instant::now();
    match ask(endpoint, Question::Echo(round))? {
        answer if answer == u64::from(round) => Ok(start.elapsed()),
        answer => Err(format!("data was corrupted: sent {round}, and {answer} came back").into()),
    }
}

fn timed_write(endpoint: &Endpoint, block: Remote, round: u32) -> Result<Duration> {
    endpoint.set_block(&pattern(round));
    let start = Instant::now();
    endpoint.write_block(block)?;
    // Through the proxy, a write completes before it has arrived. A send cannot overtake it.
    timed_echo(endpoint, round)?;
    let time = start.elapsed();
    match ask(endpoint, Question::Verify(round))? {
        0 => Ok(time),
        wrong => Err(format!("data was corrupted: {wrong} bytes of write {round} differ").into()),
    }
}

/// A `dapl-info serve` that ends with us.
struct OwnServer(Child);

impl OwnServer {
    fn start(name: &str) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["--json", "serve", "--for-parent", "--qualifier=0"]);
        command.args(["--", name]);
        Ok(Self(command.stdout(Stdio::piped()).spawn()?))
    }

    fn listening(&mut self) -> Result<Listening> {
        let mut line = String::new();
        BufReader::new(self.0.stdout.as_mut().expect("it is piped")).read_line(&mut line)?;
        serde_json::from_str(&line).map_err(|_| "the serving end did not start".into())
    }
}

impl Drop for OwnServer {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Display for Figures {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (latency, bandwidth) = (self.latency_us, self.bandwidth_mb_per_s);
        let (sends, writes) = (self.round_trips, self.bytes_verified / BLOCK_LENGTH);
        writeln!(
            out,
            "latency   {latency:9.2} µs    half the round trip of an 8-byte send, median of {sends}"
        )?;
        writeln!(
            out,
            "bandwidth {bandwidth:9.0} MB/s  one 1 MiB RDMA write at a time, median of {writes}"
        )?;
        writeln!(out, "{GOOD}Every byte was verified.{GOOD:#}")
    }
}

impl Report for Figures {}
