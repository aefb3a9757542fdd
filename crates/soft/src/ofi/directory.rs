//! Finding a listener on another host from its IPv4 address and its qualifier.
//!
//! A qualifier stands for a few neighbouring ports. Its listener takes the first of them that is free,
//! and a caller asks at each in turn. The answer is the rejection of that call, and names the port.

use std::ffi::c_int;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use fabric::{Event, Route, Token};
use foldhash::HashMap;
use sys::error::{Error, ErrorKind, Result};
use zerocopy::IntoBytes;

use super::greeting::{BadGreeting, Greeting, Purpose};
use super::library;
use super::provider::{Endpoint, Provider};
use crate::local::delivery::OTHER_PROTOCOL;
use crate::local::news::News;

/// Unless `ports=` names others. They lie below those that the kernel hands out.
const PORTS: RangeInclusive<u16> = 20480..=28671;
const PORTS_FOR_EACH: u32 = 8;
/// Servers publish their address before they listen.
const RETRY_FOR: Duration = Duration::from_secs(1);
/// For a listener that is there but stopped, and for a host that does not answer.
const ANSWER_WITHIN: Duration = Duration::from_secs(30);
/// Between two rounds, and before the next port is asked beside one that is slow.
const PAUSE: Duration = Duration::from_millis(100);

pub struct Directory {
    ports: RangeInclusive<u16>,
    /// One for each, however many connects wait for it.
    lookups: HashMap<(Ipv4Addr, u16), Lookup>,
}

struct Lookup {
    tokens: Vec<Token>,
    /// When the latest of them asked.
    since: Instant,
    question: Greeting,
    ports: Vec<u16>,
    /// How many ports it has come to, and when the next is due.
    turns: u32,
    due: Instant,
    asked: Vec<(u16, Endpoint)>,
    outcome: Option<Result<Route>>,
    has_other_protocol: bool,
}

impl Directory {
    pub fn new(ports: Option<RangeInclusive<u16>>) -> Self {
        Self {
            ports: ports.unwrap_or(PORTS),
            lookups: HashMap::default(),
        }
    }

    pub fn ports_for(&self, qualifier: u16) -> impl Iterator<Item = u16> + use<> {
        let (first, count) = (*self.ports.start(), self.ports.len() as u32);
        // Qualifiers often follow each other, and should not share their ports.
        let start = u32::from(qualifier) * 11;
        (0..PORTS_FOR_EACH.min(count)).map(move |nth| first + ((start + nth) % count) as u16)
    }

    pub fn resolve(
        &mut self,
        (ip, qualifier): (Ipv4Addr, u16),
        (own, qkey): (SocketAddrV4, u32),
        token: Token,
    ) {
        let (now, mut question) = (Instant::now(), Greeting::new(Purpose::LookUp, own));
        (question.qualifier, question.wanted) = (qualifier.into(), qkey.into());
        let fresh = Lookup {
            tokens: Vec::new(),
            since: now,
            question,
            ports: self.ports_for(qualifier).collect(),
            turns: 0,
            due: now,
            asked: Vec::new(),
            outcome: None,
            has_other_protocol: false,
        };
        let lookup = self.lookups.entry((ip, qualifier)).or_insert(fresh);
        lookup.tokens.push(token);
        lookup.since = now;
    }

    /// Takes what has become of an endpoint, if that is one of ours.
    pub fn hear(&mut self, endpoint: usize, code: c_int, answer: &[u8]) {
        for (&(ip, _), lookup) in &mut self.lookups {
            let Some(nth) = lookup.asked.iter().position(|(_, it)| it.id() == endpoint) else {
                continue;
            };
            lookup.asked.swap_remove(nth);
            let unreachable = |cause: String| Some(Err(Error::new(ErrorKind::Unreachable, cause)));
            match Greeting::parse(answer) {
                Ok((it, sender)) if it.purpose == Purpose::Found && *sender.ip() == ip => {
                    lookup.outcome = Some(Ok(Route::of_socket(sender)))
                }
                Ok((it, _)) => lookup.has_other_protocol |= it.purpose == Purpose::OtherProtocol,
                Err(BadGreeting::Release(cause)) => {
                    lookup.outcome = unreachable(format!("the peer at {ip} {cause}"))
                }
                Err(_) if matches!(code, libc::EHOSTUNREACH | libc::ENETUNREACH) => {
                    lookup.outcome =
                        unreachable(library::error(&format!("calling {ip}"), code).to_string());
                }
                Err(_) => {}
            }
            if !lookup.is_between_rounds() || lookup.outcome.is_some() {
                lookup.due = Instant::now();
            }
        }
    }

    /// Asks and gives up as is due. Returns when to call it again.
    pub fn continue_lookups(
        &mut self,
        provider: &Provider,
        now: Instant,
        news: &mut News,
    ) -> Option<Instant> {
        self.lookups.retain(|&(ip, qualifier), lookup| {
            while lookup.outcome.is_none() && lookup.due <= now {
                lookup.outcome = lookup.give_up(ip, qualifier, now).map(Err);
                if lookup.outcome.is_none() && lookup.ask_next(ip, provider) {
                    lookup.due = now + PAUSE;
                }
            }
            let Some(outcome) = &lookup.outcome else {
                return true;
            };
            (lookup.tokens.iter())
                .for_each(|&token| news.raise(Event::Resolved(token, outcome.clone())));
            false
        });
        self.lookups.values().map(|lookup| lookup.due).min()
    }
}

impl Lookup {
    fn is_between_rounds(&self) -> bool {
        self.turns.is_multiple_of(PORTS_FOR_EACH)
    }

    /// True if a pause is due: for the answer, or before the next round.
    fn ask_next(&mut self, ip: Ipv4Addr, provider: &Provider) -> bool {
        let port = self.ports.get((self.turns % PORTS_FOR_EACH) as usize);
        self.turns += 1;
        let Some(&port) = port.filter(|&&port| self.asked.iter().all(|it| it.0 != port)) else {
            return self.is_between_rounds();
        };
        let (at, endpoint) = (SocketAddrV4::new(ip, port), provider.endpoint(None));
        match endpoint.and_then(|it| it.connect(at, self.question.as_bytes()).map(|()| it)) {
            Ok(endpoint) => self.asked.push((port, endpoint)),
            Err(libc::ECONNREFUSED) => return self.is_between_rounds(),
            Err(code) => self.outcome = Some(Err(library::call_failed(at, code))),
        }
        true
    }

    fn give_up(&self, ip: Ipv4Addr, qualifier: u16, now: Instant) -> Option<Error> {
        let is_round_over = self.turns > 0 && self.is_between_rounds();
        let patience = if self.asked.is_empty() {
            RETRY_FOR
        } else {
            ANSWER_WITHIN
        };
        (is_round_over && now - self.since > patience).then(|| match self.asked.first() {
            _ if self.has_other_protocol => Error::new(ErrorKind::Unreachable, OTHER_PROTOCOL),
            Some((port, _)) => Error::timed_out(format!("{ip} does not answer at port {port}; a firewall must let ports= through")),
            None => Error::new(
                ErrorKind::BadAddress,
                format!("no process at {ip} listens on qualifier {qualifier}, with the same ofi= and ports= as this IA"),
            ),
        })
    }
}
