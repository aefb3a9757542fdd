//! `dapl-info proxy`: a running daemon's clients and counters.

mod meanings;

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use fabric::logging::printable;
use fabric::settings::DEFAULT_PROXY_SOCKET;
use proxy::mix::{self, ClientReport, PortReport, Unfinished};
use proxy::{Daemon, link};
use serde::Serialize;
use sys::error;

use crate::error::Result;
use crate::output::{Finding, Format, HEADING, Report};

const PATIENCE: Duration = Duration::from_secs(5);
/// A request is stalled if its queue pair finishes nothing for this long.
const STALL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Arguments {
    /// The daemon's Unix socket
    #[arg(default_value = DEFAULT_PROXY_SOCKET)]
    socket: PathBuf,
}

#[derive(Serialize)]
struct Status(mix::Report);

pub fn run(arguments: &Arguments, format: Format) -> Result<ExitCode> {
    let ask = || -> Result<mix::Report> {
        Ok(status(&arguments.socket).map_err(|it| format!("{}; {}", it.problem, it.fix))??)
    };
    let mut report = ask()?;
    let mut clients = report.ports.iter().flat_map(|port| &port.clients);
    if clients.any(|client| !client.unfinished.is_empty()) {
        std::thread::sleep(STALL);
        let earlier = std::mem::replace(&mut report, ask()?);
        count_stalls(&mut report, &earlier);
    }
    format.conclude(&Status(report))
}

fn count_stalls(report: &mut mix::Report, earlier: &mix::Report) {
    let place = |client: &ClientReport, it: &Unfinished| {
        (client.process_id, it.queue_pair, it.segments_finished)
    };
    let clients = earlier.ports.iter().flat_map(|port| &port.clients);
    let before: HashSet<_> = clients
        .flat_map(|client| client.unfinished.iter().map(|it| place(client, it)))
        .collect();
    for client in report.ports.iter_mut().flat_map(|port| &mut port.clients) {
        let stalled = (client.unfinished.iter()).filter(|it| before.contains(&place(client, it)));
        client.stalled_requests = stalled.map(|it| it.requests).sum();
    }
}

/// The outer error is a daemon that is there and silent, for which a client would wait for ever.
pub fn status(socket: &Path) -> std::result::Result<error::Result<mix::Report>, Finding> {
    let (sender, answer) = mpsc::channel();
    let path = socket.to_owned();
    let ask = move || Daemon::new(link::unix::connect(&path)?)?.report();
    std::thread::spawn(move || sender.send(ask()).is_ok());
    answer.recv_timeout(PATIENCE).map_err(|_| {
        let socket = socket.display();
        let problem = format!("mpxyd at {socket} has not answered for {PATIENCE:?}");
        Finding::new(problem, "restart it with `sudo systemctl restart mpxyd`")
    })
}

impl Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(report) = self;
        let (version, ports) = (printable(&report.version), &report.ports);
        writeln!(
            out,
            "mpxyd {version}, process {}, up for {} s",
            report.process_id, report.uptime_seconds
        )?;
        if ports.is_empty() {
            writeln!(out, "No client has a port open.")?;
        }
        ports.iter().try_for_each(|port| show(port, out))
    }
}

fn show(port: &PortReport, out: &mut fmt::Formatter<'_>) -> fmt::Result {
    let node = port
        .node
        .map_or(String::new(), |it| format!(", SCIF node {it}"));
    let (device, number) = (printable(&port.device), port.port);
    writeln!(out, "\n{HEADING}{device} port {number}{node}{HEADING:#}")?;
    writeln!(
        out,
        "   PROCESS  ROLE  QUEUE PAIRS  CONNECTIONS  REGIONS  SEND POOL  RECEIVE POOL\
         \x20     BYTES OUT       BYTES IN  STALLED"
    )?;
    for client in &port.clients {
        writeln!(
            out,
            "{:10}  {:4}{:13}{:13}{:9}{:11}{:14}{:15}{:15}{:9}",
            client.process_id,
            printable(&client.role),
            client.queue_pairs,
            client.connections,
            client.regions,
            client.send_pool_bytes,
            client.receive_pool_bytes,
            client.bytes_out,
            client.bytes_in,
            client.stalled_requests,
        )?;
    }
    let applies = |name: &str| port.node.is_some() || !meanings::is_about_cards(name);
    let mut counted = (port.counters.iter()).filter(|(name, count)| *count != 0 && applies(name));
    counted.try_for_each(|(name, count)| {
        let meaning = meanings::meaning(name).unwrap_or_default();
        writeln!(out, "  {:28}{count:12}  {meaning}", printable(name))
    })
}

impl Report for Status {}
