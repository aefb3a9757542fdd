//! What the settings mean for a direct transport.

use super::addressing::socket_address;
use crate::transport::seam::Description;
use cm::mailbox::MailboxConfig;
use cm::{Address, Config, Timers, probe_interval, wire};
use fabric::settings::{Protocol, Role, Settings};
use fabric::{DeviceInfo, Route};

pub struct Options<'a> {
    pub protocol: Protocol,
    pub advertises_read: bool,
    pub settings: &'a Settings,
}

impl Options<'_> {
    pub fn describe(&self, info: &DeviceInfo, management_queue_pair: u32) -> Description {
        let cap = |limit: &mut u32, cap: Option<u32>| *limit = cap.unwrap_or(*limit).min(*limit);
        let mut device = info.clone();
        let limits = &mut device.limits;
        cap(&mut limits.queue_depth, self.settings.wr_max);
        if self.protocol == Protocol::Mcm {
            cap(&mut limits.queue_depth, self.settings.mcm_wr_max);
            cap(&mut limits.message_bytes, self.settings.mcm_msg_max);
            // A reliable endpoint takes two.
            limits.queue_pairs /= 2;
        } else if probe_interval(info, self.settings).is_some() {
            // A probe shares the consumer's send queue.
            limits.queue_depth = limits.queue_depth.min(info.limits.queue_depth - 1);
        }
        Description {
            address: socket_address(info, &self.address(info, management_queue_pair)),
            device,
            protocol: match self.protocol {
                Protocol::Mcm => "MCM",
                Protocol::Ucm => "UCM",
            },
            private_data_limit: wire::private_data_limit(self.protocol),
            advertises_read: self.advertises_read,
            datagrams: true,
            proxy: None,
        }
    }

    fn address(&self, info: &DeviceInfo, management_queue_pair: u32) -> Address {
        let route = Route {
            lid: info.lid,
            gid: info.gid,
            management_queue_pair,
        };
        Address::of_port(route, (self.protocol == Protocol::Mcm).then_some(Role::Hst))
    }

    pub(super) fn mailbox(&self) -> MailboxConfig {
        let large = self.protocol == Protocol::Ucm && self.settings.is_large_job();
        let (depth, burst) = if large { (5000, 100) } else { (500, 50) };
        MailboxConfig {
            qkey: wire::qkey(self.protocol),
            depth: self.settings.ucm_qp_size.unwrap_or(depth),
            completion_depth: self.settings.ucm_cq_size.unwrap_or(depth),
            send_burst: self.settings.ucm_tx_burst.unwrap_or(burst),
        }
    }

    pub(super) fn machine(&self, info: &DeviceInfo, management_queue_pair: u32) -> Config {
        let entry_bits = self.settings.ucm_entry_bits.into();
        Config {
            protocol: self.protocol,
            address: self.address(info, management_queue_pair),
            process_id: std::process::id(),
            read_depth: info.limits.reads_in,
            timers: Timers::from_settings(self.protocol, self.settings),
            probe_interval: probe_interval(info, self.settings),
            entry_bits,
            array_bits: entry_bits.max(self.settings.ucm_array_bits.into()),
        }
    }
}
