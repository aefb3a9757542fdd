//! The instance data of a dat.conf line: `DEVICE [PORT] [key=value ...]`.

use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use super::value::Accepts;
use sys::error::{Error, ErrorKind, Result};

pub const DEFAULT_PROXY_SOCKET: &str = "/run/mpxyd.sock";

/// The connection protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Protocol {
    Mcm,
    Ucm,
}

/// How much of a process's work mpxyd does. The numbers are the wire's `ep_map`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// A host: nothing.
    Hst = 1,
    /// On the adapter's socket: it sends.
    Mss,
    /// Across sockets: it sends and receives.
    Mxs,
    /// Full offload: everything, and the process needs no device.
    Mfo,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Hst, Self::Mss, Self::Mxs, Self::Mfo];

    pub fn from_code(code: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|role| role.code() == code)
    }

    pub fn code(self) -> u8 {
        self as u8
    }
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Hst => "HST",
            Self::Mss => "MSS",
            Self::Mxs => "MXS",
            Self::Mfo => "MFO",
        })
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Mcm => "MCM",
            Self::Ucm => "UCM",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InstanceData {
    pub device: String,
    /// 0 follows an interface or an address.
    pub port: u8,
    pub protocol: Protocol,
    pub role: Option<Role>,
    pub read: Option<bool>,
    pub proxy: PathBuf,
    /// The provider of libfabric.
    pub ofi: Option<String>,
    pub ports: Option<RangeInclusive<u16>>,
}

/// A device on libfabric. Its name is `DEVICE/PROVIDER[/FIRST-LAST]`, which is how a client asks `mpxyd`
/// for it. No other device has a slash.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Network<'a> {
    /// An interface, a local address or `auto`.
    pub device: &'a str,
    pub provider: &'a str,
    pub ports: Option<RangeInclusive<u16>>,
}

impl<'a> Network<'a> {
    pub fn named(name: &'a str) -> Option<Self> {
        let (device, rest) = name.split_once('/')?;
        let (provider, ports) = match rest.split_once('/') {
            Some((provider, text)) => (provider, Some(port_range(text)?)),
            None => (rest, None),
        };
        Some(Self {
            device,
            provider,
            ports,
        })
    }
}

impl fmt::Display for Network<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.device, self.provider)?;
        (self.ports.iter())
            .try_for_each(|ports| write!(formatter, "/{}-{}", ports.start(), ports.end()))
    }
}

fn port_range(text: &str) -> Option<RangeInclusive<u16>> {
    let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
    let [first, last] = [first, last].map(|it| Accepts::Number(3, u16::MAX.into()).read(it));
    Some(first? as u16..=last? as u16).filter(|ports| !ports.is_empty())
}

/// One `key=value` option.
pub struct InstanceOption {
    pub key: &'static str,
    pub accepts: &'static str,
    pub default: &'static str,
    pub meaning: &'static str,
    /// `None` if the value is not acceptable.
    set: fn(&mut InstanceData, &str) -> Option<()>,
}

pub static OPTIONS: [InstanceOption; 6] = [
    InstanceOption {
        key: "cm",
        accepts: "mcm or ucm",
        default: "mcm",
        meaning: "The connection protocol. Both ends must use the same.",
        set: |data, text| {
            named([Protocol::Mcm, Protocol::Ucm], text).map(|protocol| data.protocol = protocol)
        },
    },
    InstanceOption {
        key: "role",
        accepts: "hst, mss, mxs or mfo",
        default: "hst, except on a coprocessor card",
        meaning: "How much mpxyd does for the process: nothing, its sends, its sends and \
                  receives, or everything.",
        set: |data, text| named(Role::ALL, text).map(|role| data.role = Some(role)),
    },
    InstanceOption {
        key: "read",
        accepts: "on or off",
        default: "DAPL_MCM_RDMA_READ",
        meaning: "Whether an IA advertises `DAT_IB_RDMA_READ`. Turn it off if a peer is on a card \
                  or runs the original MCM provider. A card's own IA never does.",
        set: |data, text| {
            Accepts::Switch
                .read(text)
                .map(|on| data.read = Some(on != 0))
        },
    },
    InstanceOption {
        key: "proxy",
        accepts: "a path with no spaces",
        default: DEFAULT_PROXY_SOCKET,
        meaning: "The Unix socket of mpxyd. It takes `role=` to use that daemon.",
        set: |data, text| (!text.is_empty()).then(|| data.proxy = text.into()),
    },
    InstanceOption {
        key: "ofi",
        accepts: "the name of one provider of libfabric, such as tcp",
        default: "none",
        meaning: "Reaches other hosts through libfabric, and opens a port to the network. The device \
                  is then an interface, a local IPv4 address, or `auto` for the interface of the \
                  default route.",
        set: |data, text| {
            let is_name = !text.is_empty()
                && text
                    .bytes()
                    .all(|it| it.is_ascii_alphanumeric() || it == b'_');
            is_name.then(|| data.ofi = Some(text.to_ascii_lowercase()))
        },
    },
    InstanceOption {
        key: "ports",
        accepts: "a range of ports, such as 50000-50099",
        default: "any free port, and 20480-28671 for qualifiers",
        meaning: "The only ports at which `ofi=` listens, for a firewall. All hosts must have the same.",
        set: |data, text| port_range(text).map(|ports| data.ports = Some(ports)),
    },
];

fn named<T: ToString, const N: usize>(choices: [T; N], text: &str) -> Option<T> {
    let mut choices = choices.into_iter();
    choices.find(|choice| choice.to_string().eq_ignore_ascii_case(text))
}

impl InstanceData {
    pub fn parse(text: &str) -> Result<Self> {
        Self::from_words(text).map_err(|error| error.during(format_args!("instance data {text:?}")))
    }

    fn from_words(text: &str) -> Result<Self> {
        let invalid = |cause: String| Error::new(ErrorKind::Invalid, cause);
        let is_not_option = |word: &&str| !word.contains('=');
        let tight = text.split('=').map(str::trim).collect::<Vec<_>>().join("=");
        let mut words = tight.split_whitespace().peekable();
        let device = words.next_if(is_not_option).ok_or_else(|| {
            invalid("it must start with a device, as in \"auto 1\" or \"mlx5_0 1\"".into())
        })?;
        let mut data = Self {
            device: device.to_owned(),
            port: words.next_if(is_not_option).map_or(Ok(1), port)?,
            protocol: Protocol::Mcm,
            role: None,
            read: None,
            proxy: DEFAULT_PROXY_SOCKET.into(),
            ofi: None,
            ports: None,
        };
        let mut seen = Vec::new();
        for word in words {
            let (option, value) = option_and_value(word).ok_or_else(|| {
                let keys = OPTIONS.each_ref().map(|option| option.key).join("=, ");
                invalid(format!("{word:?} is none of the options {keys}="))
            })?;
            let InstanceOption { key, accepts, .. } = option;
            if seen.contains(&key) {
                return Err(invalid(format!("{key}= is given twice")));
            }
            if option_and_value(value).is_some() {
                return Err(invalid(format!("{key}= has no value")));
            }
            seen.push(key);
            (option.set)(&mut data, value)
                .ok_or_else(|| invalid(format!("{key}={value:?} is not {accepts}")))?;
        }
        if data.ports.is_some() && data.ofi.is_none() {
            return Err(invalid("ports= means nothing without ofi=".into()));
        }
        Ok(data)
    }

    /// The name by which its device is opened.
    pub fn device_name(&self) -> String {
        match &self.ofi {
            Some(provider) => Network {
                device: &self.device,
                provider,
                ports: self.ports.clone(),
            }
            .to_string(),
            None => self.device.clone(),
        }
    }
}

fn option_and_value(word: &str) -> Option<(&'static InstanceOption, &str)> {
    let (key, value) = word.split_once('=')?;
    let option = OPTIONS.iter().find(|it| it.key.eq_ignore_ascii_case(key))?;
    Some((option, value))
}

fn port(word: &str) -> Result<u8> {
    let accepts = Accepts::Number(0, u8::MAX.into());
    let cause = || format!("the port {word:?} is not {accepts}");
    let number = accepts.read(word).map(|number| number as u8);
    number.ok_or_else(|| Error::new(ErrorKind::BadPort, cause()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_alone_gets_the_defaults() {
        let data = InstanceData::parse("mic0:ib").unwrap();
        assert_eq!((data.device.as_str(), data.port), ("mic0:ib", 1));
        assert_eq!(
            (data.protocol, data.role, data.read),
            (Protocol::Mcm, None, None)
        );
        assert_eq!(data.proxy, PathBuf::from("/run/mpxyd.sock"));
    }

    #[test]
    fn options_ignore_case_and_spacing_but_paths_do_not() {
        let data = InstanceData::parse(" mlx5_0\t0x2  CM=Ucm Role=MFO read=OFF proxy=/Run/a=b\r");
        let expected = InstanceData {
            device: "mlx5_0".into(),
            port: 2,
            protocol: Protocol::Ucm,
            role: Some(Role::Mfo),
            read: Some(false),
            proxy: "/Run/a=b".into(),
            ofi: None,
            ports: None,
        };
        assert_eq!(data.unwrap(), expected);
        assert_eq!(InstanceData::parse("shm cm=ucm").unwrap().port, 1);
        let [clean, spaced] =
            ["shm cm=ucm read=on", "shm cm = ucm read= on"].map(InstanceData::parse);
        assert_eq!(spaced.unwrap(), clean.unwrap());
    }

    #[test]
    fn a_network_survives_the_trip_through_its_name() {
        for (text, ports) in [
            ("", None),
            (" Ports=0x1000-5000", Some(4096..=5000)),
            (" ports=7", Some(7..=7)),
        ] {
            let name = InstanceData::parse(&format!("eth0 0 OFI=Tcp{text}"))
                .unwrap()
                .device_name();
            assert_eq!(
                Network::named(&name),
                Some(Network {
                    device: "eth0",
                    provider: "tcp",
                    ports
                })
            );
        }
        assert_eq!(Network::named("mlx5_0"), None);
    }

    #[test]
    fn a_slip_is_named() {
        for (text, kind, cause) in [
            ("", ErrorKind::Invalid, "must start with a device"),
            ("cm=ucm", ErrorKind::Invalid, "must start with a device"),
            ("shm 256", ErrorKind::BadPort, "port \"256\""),
            ("shm 1 ucm", ErrorKind::Invalid, "\"ucm\" is none of"),
            ("shm 1 cm=scm", ErrorKind::Invalid, "not mcm or ucm"),
            ("shm 1 proxy=", ErrorKind::Invalid, "not a path"),
            ("shm proxy= role=mfo", ErrorKind::Invalid, "no value"),
            ("eth0 0 ofi=", ErrorKind::Invalid, "one provider"),
            (
                "eth0 0 ofi=tcp ports=9-8",
                ErrorKind::Invalid,
                "not a range",
            ),
            ("eth0 0 ports=8-9", ErrorKind::Invalid, "without ofi="),
            ("shm 1 cm=mcm cm=ucm", ErrorKind::Invalid, "twice"),
        ] {
            let error = InstanceData::parse(text).unwrap_err();
            assert_eq!(error.kind, kind, "{text}");
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}
