//! What the daemon tells a client about itself and its device, and an administrator about a client.

use once_cell::sync::Lazy;

use super::state::{Client, limit};
use crate::adapter::{Adapter, DREP_TIME, DREQ_RETRIES};
use fabric::DeviceInfo;
use proxy::mix::{
    ClientReport, DeviceAttributes, Flags, Message, PortAttributes, ProviderAttributes, Status,
};

/// The family and the model of the host's processor.
static PROCESSOR: Lazy<[u32; 2]> = Lazy::new(|| {
    let text = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    ["cpu family", "model"].map(|wanted| {
        let mut fields = text.lines().filter_map(|line| line.split_once(':'));
        let field = fields.find(|(name, _)| name.trim() == wanted);
        field.map_or(0, |(_, value)| value.trim().parse().unwrap_or(0))
    })
});

impl Client {
    pub(super) fn describe_provider(&self, request: &Message, adapter: &Adapter) -> Message {
        if request.flags().contains(Flags::SET) {
            return request.answer(Status::Invalid);
        }
        let config = &self.resources.config;
        let segment = 2 * config.buffer_segment_size.ilog2();
        let [cpu_family, cpu_model] = *PROCESSOR;
        request.reply(&ProviderAttributes {
            message_bytes: config.max_message_mb << 20,
            send_depth: config.proxy_tx_depth,
            receive_depth: config.proxy_rx_depth,
            send_pool_bytes: config.buffer_pool_mb << 20,
            receive_pool_bytes: config.buffer_pool_mb << 20,
            send_segment: segment,
            receive_segment: segment,
            tries: config.mcm_retry_count,
            disconnect_retries: DREQ_RETRIES,
            rep_time_ms: config.mcm_req_timeout_ms.as_millis() as u32,
            rtu_time_ms: config.mcm_rep_timeout_ms.as_millis() as u32,
            drep_time_ms: DREP_TIME.as_millis() as u32,
            attributes: self.terms.attributes,
            system_guid: adapter.device.info().node_guid.to_be_bytes(),
            cpu_model,
            cpu_family,
            capabilities: ProviderAttributes::SEND_RING,
            ..ProviderAttributes::default()
        })
    }

    pub(super) fn describe_device(&self, request: &Message, adapter: &Adapter) -> Message {
        let share = share_of(adapter.device.info(), self.resources.link.is_scif);
        request.reply(&DeviceAttributes::of(&share))
    }

    pub(super) fn describe_port(request: &Message, adapter: &Adapter) -> Message {
        let device = adapter.device.info();
        let reply = request.reply(&PortAttributes::of(device));
        match request.id() == u32::from(device.port) {
            true => reply,
            false => reply.with_status(Status::Failed),
        }
    }

    pub fn report(&self) -> ClientReport {
        let (role, queue_pairs) = (self.terms.address.role, self.queue_pairs.values());
        ClientReport {
            process_id: self.terms.process_id,
            role: role.map(|role| role.to_string()).unwrap_or_default(),
            queue_pairs: self.queue_pairs.len() as u32,
            connections: self.connections.len() as u32,
            regions: self.resources.regions.count() as u32,
            send_pool_bytes: self.resources.send_pool.used() as u64,
            receive_pool_bytes: self.resources.receive_pool.used() as u64,
            bytes_out: self.resources.bytes_out,
            bytes_in: self.resources.bytes_in,
            unfinished: queue_pairs
                .filter_map(|it| it.channel.unfinished())
                .collect(),
            stalled_requests: 0,
        }
    }
}

/// The device, with no more objects than one client may have.
fn share_of(device: &DeviceInfo, is_card: bool) -> DeviceInfo {
    let mut share = device.clone();
    let limits = &mut share.limits;
    limits.domains = limit::DOMAINS as u32;
    limits.regions = limit::REGIONS as u32;
    if is_card {
        limits.region_bytes = u32::MAX.into();
    }
    limits.completion_queues = limit::QUEUES as u32;
    limits.queue_pairs = limits.queue_pairs.min(limit::QUEUE_PAIRS as u32);
    share
}
