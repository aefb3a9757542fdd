//! A client's role and a thread's CPU, from where cards and adapters sit in the machine.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rustix::thread::CpuSet;

use super::config::{Affinity, Config};
use fabric::settings::Role;
use proxy::mix::OLDEST_VERSION;

pub struct Placement {
    config: Config,
    sysfs: PathBuf,
    /// The next free CPU of each NUMA node, or under `None` that of a base given in the file.
    next_cpus: Mutex<HashMap<Option<i32>, usize>>,
}

impl Placement {
    pub fn new(config: &Config, sysfs: &Path) -> Self {
        Self {
            config: config.clone(),
            sysfs: sysfs.into(),
            next_cpus: Mutex::default(),
        }
    }

    /// The role of a client on SCIF node `node`. The host, and so a Unix client, is node 0.
    pub fn role(&self, node: u16, device: &str, asked: Option<Role>, version: u8) -> Role {
        let proxy_in = self.config.mcm_proxy_in && version > OLDEST_VERSION;
        match asked {
            Some(role @ (Role::Mfo | Role::Mss)) => role,
            _ if !proxy_in => Role::Mss,
            Some(Role::Mxs) => Role::Mxs,
            _ if self.shares_socket(node, device) => Role::Mss,
            _ => Role::Mxs,
        }
    }

    /// The CPU for the next thread of a SCIF node, or with `None` of the Unix clients.
    pub fn next_cpu(&self, node: Option<u16>) -> Option<usize> {
        let given_base = self.config.mcm_affinity_base_mic as usize;
        let step = match self.config.mcm_affinity {
            Some(Affinity::None) => return None,
            None if node.is_none() && given_base == 0 => return None,
            None | Some(Affinity::Spread) => 1,
            Some(Affinity::Single) => 0,
        };
        let node = node.unwrap_or(0);
        let (group, base) = match given_base {
            0 => (Some(self.card_numa_node(node)), self.first_local_cpu(node)),
            _ => (None, given_base),
        };
        let mut next_cpus = self.next_cpus.lock();
        let next = next_cpus.entry(group).or_insert(base);
        Some(std::mem::replace(next, *next + step))
    }

    fn shares_socket(&self, node: u16, device: &str) -> bool {
        let card = self.card_numa_node(node);
        match (self.adapter_numa_node(device), node) {
            (Some(-1), 1) => self.config.mcm_mic0_mss,
            (Some(-1), 2) => self.config.mcm_mic1_mss,
            (Some(adapter), _) => adapter == card,
            (None, _) => card == 0 || device.starts_with("scif"),
        }
    }

    fn adapter_numa_node(&self, device: &str) -> Option<i32> {
        // The name comes from a client.
        if device.contains('/') {
            return None;
        }
        let text = ["infiniband", "net"]
            .into_iter()
            .find_map(|class| self.read(&format!("class/{class}/{device}/device/numa_node")))?;
        text.trim().parse().ok()
    }

    fn card_numa_node(&self, node: u16) -> i32 {
        let text = self.read_card(node, "numa_node").unwrap_or_default();
        let number = text.trim().parse().ok();
        number.filter(|it| (0..=8).contains(it)).unwrap_or(0)
    }

    fn first_local_cpu(&self, node: u16) -> usize {
        let list = self.read_card(node, "local_cpulist").unwrap_or_default();
        let first = list.trim().split([',', '-']).next();
        first.and_then(|cpu| cpu.parse().ok()).unwrap_or(0)
    }

    fn read_card(&self, node: u16, file: &str) -> Option<String> {
        let card = node.checked_sub(1)?;
        self.read(&format!("class/mic/mic{card}/device/{file}"))
    }

    fn read(&self, path: &str) -> Option<String> {
        std::fs::read_to_string(self.sysfs.join(path)).ok()
    }
}

/// Binds the calling thread. A failure is only a warning.
pub fn pin(cpu: usize) {
    let mut cpus = CpuSet::new();
    if cpu < CpuSet::MAX_CPU {
        cpus.set(cpu);
    }
    match rustix::thread::sched_setaffinity(None, &cpus) {
        Ok(()) => log::debug!(target: "threads", "bound to CPU {cpu}"),
        Err(error) => log::warn!("cannot bind a thread to CPU {cpu}: {error}; see mcm_affinity"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Role::{Mfo, Mss, Mxs};

    /// Cards on nodes 1 to 5 and three adapters.
    fn machine(settings: &str) -> (Placement, tempfile::TempDir) {
        let sysfs = tempfile::tempdir().unwrap();
        for (device, numa_node, cpus) in [
            ("mic/mic0", "0", "2-7,16-23"),
            ("mic/mic1", "1", "8-15"),
            ("mic/mic2", "1", "8-15"),
            ("mic/mic3", "9", ""),
            ("mic/mic4", "-1", ""),
            ("infiniband/on0", "0", ""),
            ("infiniband/on1", "1", ""),
            ("infiniband/nowhere", "-1", ""),
        ] {
            let directory = sysfs.path().join(format!("class/{device}/device"));
            std::fs::create_dir_all(&directory).unwrap();
            std::fs::write(directory.join("numa_node"), format!("{numa_node}\n")).unwrap();
            std::fs::write(directory.join("local_cpulist"), format!("{cpus}\n")).unwrap();
        }
        let mut config = Config::default();
        config.apply(settings).unwrap();
        (Placement::new(&config, sysfs.path()), sysfs)
    }

    /// The roles of nodes 0 to 5.
    fn roles(settings: &str, device: &str) -> [Role; 6] {
        let (placement, _sysfs) = machine(settings);
        std::array::from_fn(|node| placement.role(node as u16, device, None, 5))
    }

    fn cpus(settings: &str, nodes: [Option<u16>; 4]) -> [Option<usize>; 4] {
        let (placement, _sysfs) = machine(settings);
        nodes.map(|node| placement.next_cpu(node))
    }

    #[test]
    fn a_card_on_the_adapters_numa_node_is_mss() {
        assert_eq!(roles("", "on0"), [Mss, Mss, Mxs, Mxs, Mss, Mss]);
        assert_eq!(roles("", "on1"), [Mxs, Mxs, Mss, Mss, Mxs, Mxs]);
        assert_eq!(roles("", "absent"), roles("", "on0"));
        assert_eq!(roles("", "../mic/mic1"), roles("", "on0"));
        assert_eq!(roles("", "scif0"), [Mss; 6]);
    }

    #[test]
    fn the_file_decides_for_an_adapter_on_node_minus_one() {
        assert_eq!(roles("", "nowhere"), [Mxs, Mss, Mxs, Mxs, Mxs, Mxs]);
        let swapped = "mcm_mic0_mss 0\nmcm_mic1_mss 1";
        assert_eq!(roles(swapped, "nowhere"), [Mxs, Mxs, Mss, Mxs, Mxs, Mxs]);
    }

    #[test]
    fn without_proxy_in_nobody_is_mxs() {
        assert_eq!(roles("mcm_proxy_in 0", "nowhere"), [Mss; 6]);
        assert_eq!(machine("").0.role(1, "absent", Some(Mxs), 4), Mss);
    }

    #[test]
    fn a_role_that_is_asked_for_is_granted() {
        let (placement, _sysfs) = machine("");
        for role in [Mss, Mxs, Mfo] {
            assert_eq!(placement.role(1, "on0", Some(role), 5), role);
            assert_eq!(placement.role(1, "on1", Some(role), 5), role);
        }
        assert_eq!(
            machine("mcm_proxy_in 0").0.role(1, "on0", Some(Mfo), 5),
            Mfo
        );
    }

    #[test]
    fn cards_count_cpus_from_their_numa_node_or_the_given_base() {
        let cards = [1, 2, 3, 1].map(Some);
        assert_eq!(cpus("", cards), [2, 8, 9, 3].map(Some));
        assert_eq!(cpus("mcm_affinity 2", cards), [2, 8, 8, 2].map(Some));
        assert_eq!(cpus("mcm_affinity 0", cards), [None; 4]);
        assert_eq!(
            cpus("mcm_affinity_base_mic 4", cards),
            [4, 5, 6, 7].map(Some)
        );
    }

    #[test]
    fn unix_clients_are_pinned_only_if_the_file_asks() {
        assert_eq!(cpus("", [None; 4]), [None; 4]);
        assert_eq!(cpus("mcm_affinity 1", [None; 4]), [0, 1, 2, 3].map(Some));
        let single = "mcm_affinity 2\nmcm_affinity_base_mic 5";
        assert_eq!(cpus(single, [None; 4]), [Some(5); 4]);
    }

    #[test]
    fn pinning_binds_the_thread_and_survives_an_absent_cpu() {
        let allowed = rustix::thread::sched_getaffinity(None).unwrap();
        let cpu = (0..CpuSet::MAX_CPU)
            .rfind(|&cpu| allowed.is_set(cpu))
            .unwrap();
        let bound = std::thread::spawn(move || {
            pin(cpu);
            pin(65535);
            rustix::thread::sched_getaffinity(None).unwrap()
        });
        let bound = bound.join().unwrap();
        assert!(bound.is_set(cpu) && bound.count() == 1);
    }
}
