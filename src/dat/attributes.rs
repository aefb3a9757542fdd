//! What `dat_ia_query` reports.

use std::collections::VecDeque;
use std::ffi::{CStr, CString, c_char};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ptr;
use std::sync::Arc;

use parking_lot::Mutex;

use super::exposed::Exposed;
use super::refusal::count;
use crate::transport::{Description, ProxyHost};
use dat_abi::*;

/// The event streams, in the order of `evd_stream_merging_supported`.
const STREAMS: [DAT_EVD_FLAGS; 6] = [
    DAT_EVD_SOFTWARE_FLAG,
    DAT_EVD_CR_FLAG,
    DAT_EVD_DTO_FLAG,
    DAT_EVD_CONNECTION_FLAG,
    DAT_EVD_RMR_BIND_FLAG,
    DAT_EVD_ASYNC_FLAG,
];

// DAT gives each feature of these fields a hexadecimal digit.
const LOW_SOFT_AND_HARD_WATERMARKS: DAT_COUNT = 0x111;
const OUTSTANDING_COUNT_ONLY: DAT_COUNT = 0x10;
const BUFFER_COUNT_AND_SPAN: DAT_COUNT = 0x11;

const COLLECTIVES: [&CStr; 16] = [
    DAT_IB_COLL_BARRIER,
    DAT_IB_COLL_BROADCAST,
    DAT_IB_COLL_SCATTER,
    DAT_IB_COLL_SCATTERV,
    DAT_IB_COLL_GATHER,
    DAT_IB_COLL_GATHERV,
    DAT_IB_COLL_ALLGATHER,
    DAT_IB_COLL_ALLGATHERV,
    DAT_IB_COLL_ALLTOALL,
    DAT_IB_COLL_ALLTOALLV,
    DAT_IB_COLL_REDUCE,
    DAT_IB_COLL_ALLREDUCE,
    DAT_IB_COLL_REDUCE_SCATTER,
    DAT_IB_COLL_SCAN,
    DAT_IB_COLL_SET_CLOCK,
    DAT_IB_COLL_READ_CLOCK,
];

/// Consumers read their named attributes after they have closed the IA, so the latest lists outlive it.
const LISTS_KEPT: usize = 64;

type Named = Vec<(&'static CStr, String)>;

struct NamedList {
    values: Vec<(&'static CStr, CString)>,
    /// An array of `DAT_NAMED_ATTR`, as addresses.
    array: Vec<[usize; 2]>,
}

#[derive(Default)]
pub(super) struct NamedLists(Mutex<VecDeque<Arc<NamedList>>>);

impl NamedLists {
    fn keep(&self, named: Named) -> Arc<NamedList> {
        let for_c = |(name, value)| (name, CString::new(value).unwrap_or_default());
        let values: Vec<_> = named.into_iter().map(for_c).collect();
        let mut lists = self.0.lock();
        let same = lists.iter().position(|list| list.values == values);
        let list = same
            .and_then(|index| lists.remove(index))
            .unwrap_or_else(|| {
                let pair = |(name, value): &(&CStr, CString)| {
                    [name.as_ptr() as usize, value.as_ptr() as usize]
                };
                let array = values.iter().map(pair).collect();
                Arc::new(NamedList { values, array })
            });
        lists.truncate(LISTS_KEPT - 1);
        lists.push_front(list.clone());
        list
    }
}

pub struct Profile {
    pub description: Description,
    name: String,
    address: Exposed,
    named: Arc<NamedList>,
}

impl Profile {
    pub(super) fn new(lists: &NamedLists, name: &str, description: Description) -> Self {
        Self {
            name: name.to_owned(),
            address: Exposed::new(0, &description.address),
            named: lists.keep(named(&description)),
            description,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn address(&self) -> DAT_IA_ADDRESS_PTR {
        self.address.address() as DAT_IA_ADDRESS_PTR
    }

    pub fn ia_attributes(&self) -> DAT_IA_ATTR {
        let device = &self.description.device;
        let limits = &device.limits;
        let mut firmware = (device.firmware_version.split('.')).map(|it| it.parse().unwrap_or(0));
        let all_endpoints = |each: u8| count(u64::from(each) * u64::from(limits.queue_pairs));
        let if_any = |objects: u32, value: u64| if objects > 0 { value } else { 0 };
        DAT_IA_ATTR {
            adapter_name: c_name(&device.name),
            vendor_name: c_name(""),
            hardware_version_major: device.hardware_version,
            hardware_version_minor: 0,
            firmware_version_major: firmware.next().unwrap_or(0),
            firmware_version_minor: firmware.next().unwrap_or(0),
            ia_address_ptr: self.address(),
            max_eps: count(limits.queue_pairs),
            max_dto_per_ep: count(limits.queue_depth),
            max_rdma_read_per_ep_in: limits.reads_in.into(),
            max_rdma_read_per_ep_out: limits.reads_out.into(),
            max_evds: count(limits.completion_queues),
            max_evd_qlen: count(limits.completion_depth),
            max_iov_segments_per_dto: count(limits.segments),
            max_lmrs: count(limits.regions),
            max_lmr_block_size: limits.region_bytes.try_into().unwrap_or(u32::MAX),
            max_lmr_virtual_address: u64::MAX,
            max_pzs: count(limits.domains),
            max_message_size: limits.message_bytes,
            max_rdma_size: limits.message_bytes,
            max_rmrs: count(limits.windows),
            max_rmr_target_address: if_any(limits.windows, u64::MAX),
            max_srqs: count(limits.shared_queues),
            max_ep_per_srq: count(if_any(limits.shared_queues, limits.queue_pairs.into())),
            max_recv_per_srq: count(limits.shared_queue_depth),
            max_iov_segments_per_rdma_read: count(limits.read_segments),
            max_iov_segments_per_rdma_write: count(limits.segments),
            max_rdma_read_in: all_endpoints(limits.reads_in),
            max_rdma_read_out: all_endpoints(limits.reads_out),
            max_rdma_read_per_ep_in_guaranteed: DAT_TRUE,
            max_rdma_read_per_ep_out_guaranteed: DAT_TRUE,
            zb_supported: DAT_FALSE,
            extension_supported: DAT_EXTENSION_IB,
            extension_version: count(DAT_IB_EXTENSION_VERSION),
            num_transport_attr: 0,
            transport_attr: ptr::null_mut(),
            num_vendor_attr: 0,
            vendor_attr: ptr::null_mut(),
        }
    }

    pub fn provider_attributes(&self) -> DAT_PROVIDER_ATTR {
        let shares = self.description.device.limits.shared_queues > 0;
        let if_shares = |features| if shares { features } else { 0 };
        let merges = |one, other| (one == other || can_merge(one | other)).into();
        DAT_PROVIDER_ATTR {
            provider_name: c_name(&self.name),
            provider_version_major: DAT_VERSION_MAJOR,
            provider_version_minor: DAT_VERSION_MINOR,
            dapl_version_major: DAT_VERSION_MAJOR,
            dapl_version_minor: DAT_VERSION_MINOR,
            lmr_mem_types_supported: DAT_MEM_TYPE_VIRTUAL | DAT_MEM_TYPE_LMR,
            iov_ownership_on_return: DAT_IOV_CONSUMER,
            dat_qos_supported: DAT_QOS_BEST_EFFORT,
            completion_flags_supported: DAT_COMPLETION_SUPPRESS_FLAG
                | DAT_COMPLETION_SOLICITED_WAIT_FLAG
                | DAT_COMPLETION_BARRIER_FENCE_FLAG,
            // libdat2 finds the dat.conf line again by this field, and the line must say false.
            is_thread_safe: DAT_FALSE,
            max_private_data_size: count(self.description.private_data_limit),
            supports_multipath: DAT_FALSE,
            ep_creator: DAT_PSP_CREATES_EP_IFASKED,
            pz_support: DAT_PZ_UNIQUE,
            optimal_buffer_alignment: DAT_OPTIMAL_ALIGNMENT,
            evd_stream_merging_supported: STREAMS.map(|one| STREAMS.map(|it| merges(one, it))),
            srq_supported: shares.into(),
            srq_watermarks_supported: if_shares(LOW_SOFT_AND_HARD_WATERMARKS),
            srq_ep_pz_difference_supported: DAT_FALSE,
            srq_info_supported: if_shares(OUTSTANDING_COUNT_ONLY),
            ep_recv_info_supported: BUFFER_COUNT_AND_SPAN,
            lmr_sync_req: DAT_FALSE,
            dto_async_return_guaranteed: DAT_FALSE,
            rdma_write_for_rdma_read_req: DAT_FALSE,
            rdma_read_lmr_rmr_context_exposure: DAT_FALSE,
            rmr_scope_supported: DAT_RMR_SCOPE_PZ,
            is_signal_safe: DAT_FALSE,
            ha_supported: DAT_FALSE,
            ha_loadbalancing: 0,
            num_provider_specific_attr: count(self.named.array.len()),
            provider_specific_attr: self.named.array.as_ptr().cast_mut().cast(),
        }
    }
}

/// Whether a consumer may ask for these streams on one EVD.
pub(super) fn can_merge(flags: DAT_EVD_FLAGS) -> bool {
    let clash = DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG;
    flags & DAT_EVD_ASYNC_FLAG == 0 && flags & clash != clash
}

fn c_name<const N: usize>(name: &str) -> [c_char; N] {
    let mut bytes = name.bytes().take(N - 1);
    std::array::from_fn(|_| bytes.next().unwrap_or(0) as c_char)
}

fn named(description: &Description) -> Named {
    let device = &description.device;
    let truth = |value: bool| if value { "TRUE" } else { "FALSE" }.to_owned();
    let mode = description.proxy.map_or("DIRECT", |_| "PROXY");
    let guid = [48, 32, 16, 0].map(|shift| format!("{:04x}", (device.node_guid >> shift) as u16));
    let mut named = vec![
        (c"DAT_IB_PROVIDER_NAME", description.protocol.to_owned()),
        (c"DAT_IB_DEVICE_NAME", device.name.clone()),
        (c"DAT_IB_CONNECTIVITY_MODE", mode.to_owned()),
        (c"DAT_IB_RDMA_READ", truth(description.advertises_read)),
        (c"DAT_IB_NODE_GUID", guid.join(":")),
        (c"DAT_IB_GID", device.gid.to_string()),
        (c"DAT_IB_TRANSPORT_MTU", device.mtu.bytes().to_string()),
        (c"DAT_IB_PORT_STATUS", "ACTIVE".to_owned()),
        (c"DAT_IB_PORT_NUMBER", device.port.to_string()),
        (c"DAT_EXTENSION_INTERFACE", truth(true)),
        (DAT_IB_ATTR_IMMED_DATA, truth(true)),
    ];
    if description.protocol == "MCM" {
        let host = description.proxy.unwrap_or_else(this_host);
        named.extend([
            (c"DAT_IB_PROXY_CPU_FAMILY", host.cpu_family.to_string()),
            (c"DAT_IB_PROXY_CPU_MODEL", host.cpu_model.to_string()),
            (c"DAT_IB_PROXY_VERSION", "5".to_owned()),
        ]);
    }
    let features = [
        (DAT_IB_ATTR_FETCH_AND_ADD, device.limits.atomics),
        (DAT_IB_ATTR_CMP_AND_SWAP, device.limits.atomics),
        (DAT_IB_ATTR_UD, description.datagrams),
        (DAT_IB_ATTR_COUNTERS, true),
    ];
    let present = features.into_iter().filter(|(_, present)| *present);
    named.extend(present.map(|(name, _)| (name, truth(true))));
    named.extend(COLLECTIVES.map(|name| (name, truth(true))));
    named
}

/// Zeros where the kernel knows no family and model, as on anything but x86.
fn this_host() -> ProxyHost {
    let lines = File::open("/proc/cpuinfo").map(|file| BufReader::new(file).lines());
    let lines = lines.into_iter().flatten().map_while(Result::ok);
    let first_cpu: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let field = |wanted: &str| {
        let mut fields = first_cpu.iter().filter_map(|line| line.split_once(':'));
        let (_, value) = fields.find(|(name, _)| name.trim() == wanted)?;
        value.trim().parse().ok()
    };
    ProxyHost {
        cpu_family: field("cpu family").unwrap_or(0),
        cpu_model: field("model").unwrap_or(0),
    }
}
