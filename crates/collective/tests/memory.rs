//! Whole groups in one thread, joined by queues in memory.

use std::collections::{HashSet, VecDeque};

use daplomcm_collective::*;
use dat_abi::*;

/// A group with more ranks on one host is crowded.
const PROCESSORS: usize = 7;
const WORD: usize = size_of::<u64>();

fn lend<T>(items: &mut [T]) -> Buffer {
    // SAFETY: each test keeps its vectors, untouched, until its group has come to rest.
    unsafe { Buffer::lend(items.as_mut_ptr().cast(), size_of_val(items)) }
}

#[derive(Default)]
struct Network {
    hosts: Vec<u64>,
    /// For each rank, the frames that are on their way to it. `None` ends a connection.
    queues: Vec<VecDeque<(Rank, Option<Vec<u8>>)>>,
    exposed: Vec<(Rank, Rank, Buffer)>,
    frames_from: Vec<usize>,
    crossings: usize,
    /// Each sender and receiver that are on different hosts.
    distant_pairs: HashSet<(Rank, Rank)>,
    exposed_at_first_write: Option<usize>,
}

struct Port<'a>(Rank, &'a mut Network);

impl Wire for Port<'_> {
    fn send(
        &mut self,
        to: Rank,
        header: &[u8; HEADER_BYTES],
        payload: Buffer,
    ) -> Result<bool, Fault> {
        assert_ne!(to, self.0);
        let mut bytes = header.to_vec();
        bytes.resize(HEADER_BYTES + payload.length(), 0);
        payload.read(&mut bytes[HEADER_BYTES..]);
        self.1.queues[to].push_back((self.0, Some(bytes)));
        self.1.frames_from[self.0] += 1;
        if self.1.hosts[to] != self.1.hosts[self.0] {
            self.1.crossings += 1;
            self.1.distant_pairs.insert((self.0, to));
        }
        Ok(true)
    }

    fn expose(&mut self, to: Rank, buffer: Buffer) -> Result<u32, Fault> {
        self.1.exposed.push((self.0, to, buffer));
        Ok(0)
    }

    fn conceal(&mut self, from: Rank) {
        self.1.exposed.retain(|it| (it.0, it.1) != (self.0, from));
    }

    fn write(&mut self, to: Rank, buffer: Buffer, address: u64, _: u32) -> Result<bool, Fault> {
        let found = self
            .1
            .exposed
            .iter()
            .find(|it| (it.0, it.1) == (to, self.0));
        let (.., target) = found.ok_or(Fault::Lost(to))?;
        assert_eq!(target.address(), address);
        target.copy_from(buffer);
        (self.1.exposed_at_first_write).get_or_insert(self.1.exposed.len());
        Ok(true)
    }

    fn is_writing(&self, _: Rank) -> bool {
        false
    }

    fn is_idle(&self) -> bool {
        true
    }
}

struct Job {
    engines: Vec<Engine<()>>,
    network: Network,
    faults: Vec<Option<Fault>>,
    /// For each rank, how its operations have ended.
    results: Vec<Vec<bool>>,
}

impl Job {
    fn new(hosts: impl IntoIterator<Item = usize>) -> Self {
        let hosts: Vec<_> = hosts.into_iter().map(|it| it as u64).collect();
        let ranks = hosts.len();
        Self {
            engines: (0..ranks)
                .map(|me| Engine::new(Topology::new(me, &hosts, PROCESSORS)))
                .collect(),
            network: Network {
                hosts,
                queues: vec![VecDeque::new(); ranks],
                frames_from: vec![0; ranks],
                ..Network::default()
            },
            faults: vec![None; ranks],
            results: vec![Vec::new(); ranks],
        }
    }

    fn on_one_host(ranks: usize) -> Self {
        Self::new(vec![0; ranks])
    }

    fn ranks(&self) -> usize {
        self.engines.len()
    }

    fn start(&mut self, rank: Rank, call: Call, source: Option<Buffer>, target: Option<Buffer>) {
        self.engines[rank].start(
            Request {
                call,
                source,
                target,
            },
            (),
        );
    }

    fn fail(&mut self, rank: Rank, fault: Fault) {
        self.faults[rank] = Some(fault);
        self.network.exposed.retain(|it| it.0 != rank);
        self.network
            .queues
            .iter_mut()
            .for_each(|it| it.push_back((rank, None)));
    }

    fn turn(&mut self, rank: Rank) -> Result<(), Fault> {
        let engine = &mut self.engines[rank];
        while let Some((from, frame)) = self.network.queues[rank].pop_front() {
            match frame {
                Some(mut bytes) => engine.receive(from, lend(&mut bytes))?,
                None => engine.lose(from),
            }
        }
        engine.advance(&mut Port(rank, &mut self.network), |it| {
            self.results[rank].push(it.1)
        })
    }

    /// Until no frame is on its way.
    fn run(&mut self) {
        let mut is_first = true;
        while is_first || self.network.queues.iter().any(|it| !it.is_empty()) {
            for rank in 0..self.ranks() {
                let has_news = is_first || !self.network.queues[rank].is_empty();
                if has_news && self.faults[rank].is_none() {
                    self.turn(rank)
                        .unwrap_or_else(|fault| self.fail(rank, fault));
                }
                if self.faults[rank].is_some() {
                    self.network.queues[rank].clear();
                    self.results[rank].extend(self.engines[rank].abandon().map(|it| it.1));
                }
            }
            is_first = false;
        }
    }

    /// As when time passes.
    fn run_with_probes(&mut self) {
        for _ in 0..40 {
            self.run();
            self.engines.iter_mut().for_each(Engine::probe);
        }
    }

    fn succeed(&mut self) {
        self.run();
        assert!(self.faults.iter().all(Option::is_none), "{:?}", self.faults);
        assert!(
            self.results
                .iter_mut()
                .all(|it| std::mem::take(it) == [true])
        );
        assert!(self.network.exposed.is_empty());
    }

    /// Runs one operation. Sources must stay as they are, and targets must end as `expected`.
    fn check<'a>(
        &mut self,
        name: &str,
        prepare: impl Fn(Rank) -> (Call<'a>, Option<Vec<u64>>, Option<Vec<u64>>),
        expected: impl Fn(Rank) -> Vec<u64>,
    ) {
        let mut all: Vec<_> = (0..self.ranks()).map(prepare).collect();
        let sources: Vec<_> = all.iter().map(|it| it.1.clone()).collect();
        for (rank, (call, source, target)) in all.iter_mut().enumerate() {
            self.start(
                rank,
                *call,
                source.as_deref_mut().map(lend),
                target.as_deref_mut().map(lend),
            );
        }
        self.succeed();
        for (rank, (_, source, target)) in all.into_iter().enumerate() {
            let is_right = target.is_none_or(|it| it.starts_with(&expected(rank)));
            assert!(
                is_right && source == sources[rank],
                "{name}, rank {rank} of {:?}",
                self.network.hosts
            );
        }
    }
}

fn sum() -> Reduction {
    Reduction::new(
        DAT_IB_COLLECTIVE_REDUCE_OP_SUM,
        DAT_IB_COLLECTIVE_TYPE_UINT64,
    )
    .unwrap()
}

/// No sum of some of these equals a sum of others.
fn data(seed: usize, words: usize) -> Vec<u64> {
    let mix = |it: u64| (it ^ it >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (0..words)
        .map(|it| mix(mix((seed << 24 | it) as u64 + 1)))
        .collect()
}

/// The sums over the ranks up to each.
fn prefix_sums(ranks: usize, words: usize) -> Vec<Vec<u64>> {
    let add = |total: &mut Vec<u64>, rank| {
        (total.iter_mut().zip(data(rank, words))).for_each(|(a, b)| *a = a.wrapping_add(b));
        Some(total.clone())
    };
    (0..ranks).scan(vec![0; words], add).collect()
}

/// A source and an empty target, or in place only a target.
fn buffers(
    is_in_place: bool,
    input: Vec<u64>,
    target_words: usize,
) -> (Option<Vec<u64>>, Option<Vec<u64>>) {
    match is_in_place {
        true => (None, Some(input)),
        false => (Some(input), Some(vec![0; target_words])),
    }
}

fn check_vectors(job: &mut Job, root: Rank, words: usize, is_in_place: bool) {
    let sums = prefix_sums(job.ranks(), words);
    let total = &sums[job.ranks() - 1];
    let everywhere = |call| {
        move |rank| {
            let (source, target) = buffers(is_in_place, data(rank, words), words);
            (call, source, target)
        }
    };
    let own = |rank| Some(data(rank, words));
    job.check(
        "broadcast",
        |rank| (Call::Broadcast(root), None, own(rank)),
        |_| data(root, words),
    );
    job.check("allreduce", everywhere(Call::Allreduce(sum())), |_| {
        total.clone()
    });
    job.check("scan", everywhere(Call::Scan(sum())), |rank| {
        sums[rank].clone()
    });
    let reduce = Call::Reduce(root, sum());
    let prepare = |rank| {
        if rank == root {
            everywhere(reduce)(rank)
        } else {
            (reduce, own(rank), None)
        }
    };
    job.check("reduce", prepare, |_| total.clone());

    let start = |rank| words * rank * rank / job.ranks().pow(2);
    let cuts: Vec<_> = (0..job.ranks())
        .map(|it| start(it)..start(it + 1))
        .collect();
    let list: Vec<_> = cuts
        .iter()
        .map(|it| (it.start * WORD, it.len() * WORD))
        .collect();
    let prepare = |rank: Rank| {
        let (source, target) = buffers(is_in_place, data(rank, words), cuts[rank].len());
        (
            Call::ReduceScatter(Parts::Listed(&list), sum()),
            source,
            target,
        )
    };
    job.check("reduce_scatter", prepare, |rank| {
        total[cuts[rank].clone()].to_vec()
    });
}

/// Parts of these many words, backwards and with gaps.
fn scattered(words: impl DoubleEndedIterator<Item = usize>) -> Vec<(usize, usize)> {
    let place = |end: &mut usize, words: usize| {
        *end += (words + 1) * WORD;
        Some((*end - words * WORD, words * WORD))
    };
    let mut list: Vec<_> = words.rev().scan(0, place).collect();
    list.reverse();
    list
}

/// A buffer in which the parts that have a seed are filled.
fn laid_out(parts: Parts, ranks: usize, seed: impl Fn(Rank) -> Option<usize>) -> Vec<u64> {
    let mut buffer = vec![0; parts.extent(ranks) / WORD];
    for rank in 0..ranks {
        let (offset, size) = parts.of(rank);
        if let Some(seed) = seed(rank).filter(|_| size > 0) {
            buffer[offset / WORD..][..size / WORD].copy_from_slice(&data(seed, size / WORD));
        }
    }
    buffer
}

fn check_parts(job: &mut Job, root: Rank, parts: Parts, is_in_place: bool) {
    let ranks = job.ranks();
    let all = laid_out(parts, ranks, Some);
    let own = |rank| data(rank, parts.of(rank).1 / WORD);
    let elsewhere = if let Parts::Equal(_) = parts {
        parts
    } else {
        Parts::Listed(&[])
    };
    let room = |rank| Some(vec![0; own(rank).len()]);
    let scatter = |rank| match rank == root {
        true => (
            Call::Scatter(root, parts),
            Some(all.clone()),
            room(rank).filter(|_| !is_in_place),
        ),
        false => (Call::Scatter(root, elsewhere), None, room(rank)),
    };
    job.check("scatter", scatter, own);
    let gathering = |call, rank| {
        let target = laid_out(parts, ranks, |it| (is_in_place && it == rank).then_some(it));
        (call, (!is_in_place).then(|| own(rank)), Some(target))
    };
    let gather = |rank| match rank == root {
        true => gathering(Call::Gather(root, parts), rank),
        false => (Call::Gather(root, elsewhere), Some(own(rank)), None),
    };
    job.check("gather", gather, |_| all.clone());
    job.check(
        "allgather",
        |rank| gathering(Call::Allgather(parts), rank),
        |_| all.clone(),
    );
}

/// Two ranks send each other the same amount.
fn check_alltoall<'a>(job: &mut Job, parts: impl Fn(Rank) -> Parts<'a>, is_in_place: bool) {
    let ranks = job.ranks();
    let prepare = |rank| {
        let input = laid_out(parts(rank), ranks, |to| Some(rank * ranks + to));
        let (source, target) = buffers(is_in_place, input, parts(rank).extent(ranks) / WORD);
        (Call::Alltoall(parts(rank), parts(rank)), source, target)
    };
    job.check("alltoall", prepare, |rank| {
        laid_out(parts(rank), ranks, |from| Some(from * ranks + rank))
    });
}

fn check_all(job: &mut Job, root: Rank, (vector, part): (usize, usize), is_in_place: bool) {
    let ranks = job.ranks();
    check_vectors(job, root, vector, is_in_place);
    check_parts(job, root, Parts::Equal(part * WORD), is_in_place);
    let list = scattered((0..ranks).map(|rank| (rank + 1) % 3 * part));
    check_parts(job, root, Parts::Listed(&list), is_in_place);
    check_alltoall(job, |_| Parts::Equal(part * WORD), is_in_place);
    let row = |rank| scattered((0..ranks).map(|it| (rank + it) % 3 * part));
    let lists: Vec<_> = (0..ranks).map(row).collect();
    check_alltoall(job, |rank| Parts::Listed(&lists[rank]), is_in_place);
}

/// One host, a host for each, blocks, round-robin, and no pattern.
const PLACEMENTS: [fn(Rank) -> usize; 5] = [
    |_| 0,
    |it| it,
    |it| it / 4,
    |it| it % 3,
    |it| it * it / 7 % 5,
];

#[test]
fn every_operation_is_right_at_1_to_130_ranks() {
    for ranks in 1..=130 {
        let mut job = Job::new((0..ranks).map(PLACEMENTS[ranks % 5]));
        check_all(&mut job, ranks * 2 / 3, (5, 2), ranks % 2 == 0);
    }
}

#[test]
fn every_placement_root_and_size_is_right_in_small_groups() {
    for (ranks, placement) in (1..=9).flat_map(|ranks| PLACEMENTS.map(|it| (ranks, it))) {
        let mut job = Job::new((0..ranks).map(placement));
        for is_in_place in [false, true] {
            (0..ranks).for_each(|root| check_all(&mut job, root, (3, 1), is_in_place));
            for sizes in [
                (0, 0),
                (31, 31),
                (127, 127),
                (513, 513),
                (4097 * ranks, 4097),
            ] {
                check_all(&mut job, ranks / 2, sizes, is_in_place);
            }
        }
    }
}

#[test]
fn long_vectors_are_right_in_large_groups_and_in_several_pieces() {
    for (ranks, words, placement) in [
        (130, 17_000, 0),
        (130, 17_000, 1),
        (33, 140_000, 1),
        (65, 70_000, 2),
        (2, 600_000, 0),
    ] {
        let mut job = Job::new((0..ranks).map(PLACEMENTS[placement]));
        check_vectors(&mut job, ranks - 1, words, false);
    }
}

#[test]
fn a_barrier_holds_everyone_until_the_last_has_come() {
    for ranks in 1..=130 {
        let (mut job, last) = (
            Job::new((0..ranks).map(PLACEMENTS[ranks % 5])),
            ranks * 3 / 7,
        );
        (0..ranks)
            .filter(|it| *it != last)
            .for_each(|it| job.start(it, Call::Barrier, None, None));
        job.run_with_probes();
        assert!(job.results.iter().all(Vec::is_empty));
        job.start(last, Call::Barrier, None, None);
        job.succeed();
    }
}

/// `make bench` prints these lines.
#[test]
fn a_barrier_takes_a_logarithmic_number_of_messages() {
    for ranks in [8_usize, 64, 512] {
        let mut job = Job::on_one_host(ranks);
        job.check("barrier", |_| (Call::Barrier, None, None), |_| Vec::new());
        let most = job.network.frames_from.iter().max().unwrap();
        println!("barrier-messages {ranks} {most}");
        assert_eq!(*most, ranks.ilog2() as usize);
    }
}

#[test]
fn more_ranks_on_a_host_send_no_more_between_hosts() {
    let crossings = |per_host: usize| {
        let mut job = Job::new((0..5 * per_host).map(|it| it / per_host));
        job.check("barrier", |_| (Call::Barrier, None, None), |_| Vec::new());
        check_parts(&mut job, 0, Parts::Equal(WORD), false);
        let so_far = std::mem::take(&mut job.network.crossings);
        // A new job, since a frame of credit would be counted too.
        let mut job = Job::new((0..5 * per_host).map(|it| it / per_host));
        check_vectors(&mut job, 0, 3, false);
        check_alltoall(&mut job, |_| Parts::Equal(WORD), false);
        so_far + job.network.crossings
    };
    assert_eq!(crossings(2), crossings(16));
}

#[test]
fn short_listed_parts_cross_once_for_each_host() {
    // A long message is a write too, so count the pairs of ranks that talk.
    let pairs = |per_host: usize| {
        let ranks = 5 * per_host;
        let mut job = Job::new((0..ranks).map(|it| it / per_host));
        let list = scattered((0..ranks).map(|rank| rank % 3));
        check_parts(&mut job, 0, Parts::Listed(&list), false);
        let row = |rank| scattered((0..ranks).map(|it| (rank + it) % 3));
        let lists: Vec<_> = (0..ranks).map(row).collect();
        check_alltoall(&mut job, |rank| Parts::Listed(&lists[rank]), false);
        job.network.distant_pairs.len()
    };
    assert_eq!((pairs(2), pairs(16)), (5 * 4, 5 * 4));
}

#[test]
fn a_listed_part_of_another_size_fails_its_receiver() {
    let sizes = [0, 1, 31, 32, 127, 128, 600];
    for (sent, expected) in sizes.iter().flat_map(|a| sizes.map(|b| (*a, b))) {
        for (placement, kind) in (0..3).flat_map(|it| [(0, it), (3, it)]) {
            let (ranks, sender, receiver) = (6, 1, 5);
            let mut job = Job::new((0..ranks).map(PLACEMENTS[placement]));
            let words = |rank, other| match (rank, other) {
                pair if pair == (sender, receiver) => sent,
                pair if pair == (receiver, sender) => expected,
                _ => 2,
            };
            let row = |rank, special| {
                scattered((0..ranks).map(|it| if rank == special { words(rank, it) } else { 2 }))
            };
            let mut vectors = vec![[data(0, 700), data(1, 700)]; ranks];
            for (rank, [source, target]) in vectors.iter_mut().enumerate() {
                let (out, back) = (row(rank, sender), row(rank, receiver));
                let (out, back) = (Parts::Listed(&out), Parts::Listed(&back));
                let (source, target) = (lend(source), lend(target));
                let (call, source, target) = match kind {
                    0 => (Call::Alltoall(out, back), source, target),
                    1 => {
                        let own = target.part(0, back.of(sender).1);
                        (Call::Scatter(sender, out), source, own)
                    }
                    _ => {
                        let own = source.part(0, out.of(receiver).1);
                        (Call::Gather(receiver, back), own, target)
                    }
                };
                job.start(rank, call, Some(source), Some(target));
            }
            job.run_with_probes();
            assert!(job.results.iter().all(|it| it.len() == 1));
            let fault = (sent != expected).then_some(Fault::Mismatch(sender));
            assert_eq!(job.faults[receiver], fault, "{sent} for {expected}");
        }
    }
}

/// On shared memory the write is the copy itself, and two ranks must make theirs at the same time.
#[test]
fn a_rank_says_that_it_is_ready_before_it_writes() {
    let mut job = Job::on_one_host(2);
    let mut vectors = vec![[data(0, 2000), data(1, 2000)]; 2];
    let parts = Parts::Equal(1000 * WORD);
    for (rank, [source, target]) in vectors.iter_mut().enumerate() {
        let call = Call::Alltoall(parts, parts);
        job.start(rank, call, Some(lend(source)), Some(lend(target)));
    }
    job.succeed();
    assert_eq!(job.network.exposed_at_first_write, Some(2));
}

#[test]
fn a_root_may_run_far_ahead() {
    let mut job = Job::on_one_host(3);
    let mut words = [data(0, 200), vec![0; 200], vec![0; 200]];
    for (rank, words) in words.iter_mut().enumerate() {
        for word in words.chunks_mut(1) {
            job.start(rank, Call::Broadcast(0), None, Some(lend(word)));
        }
        job.run_with_probes();
    }
    assert!(job.results.iter().all(|it| *it == [true; 200]));
    assert!(words.iter().all(|it| *it == data(0, 200)));
}

#[test]
fn a_floating_result_has_the_same_bits_everywhere() {
    for (ranks, words) in [(2, 40), (7, 40), (12, 40), (7, 5000)] {
        for operation in DAT_IB_COLLECTIVE_REDUCE_OP_MAX..=DAT_IB_COLLECTIVE_REDUCE_OP_PROD {
            let call =
                Call::Allreduce(Reduction::new(operation, DAT_IB_COLLECTIVE_TYPE_DOUBLE).unwrap());
            let input = |rank: Rank| {
                let nan = f64::NAN.to_bits() + rank as u64;
                let tricky = [nan, (rank as u64) << 63, (0.1 * rank as f64).to_bits()];
                [&tricky[..], &data(rank, words), &tricky].concat()
            };
            let mut job = Job::on_one_host(ranks);
            let mut vectors: Vec<_> = (0..ranks).map(input).collect();
            for (rank, vector) in vectors.iter_mut().enumerate() {
                job.start(rank, call, None, Some(lend(vector)));
            }
            job.succeed();
            assert!(vectors.iter().all(|it| *it == vectors[0]));
            let apart = |rank| (call, Some(input(rank)), Some(vec![0; words + 6]));
            job.check("allreduce", apart, |_| vectors[0].clone());
        }
    }
}

#[test]
fn ranks_that_disagree_never_hang() {
    let max = Reduction::new(
        DAT_IB_COLLECTIVE_REDUCE_OP_MAX,
        DAT_IB_COLLECTIVE_TYPE_UINT64,
    )
    .unwrap();
    let calls = [
        (Call::Barrier, 0),
        (Call::Broadcast(0), 1),
        (Call::Broadcast(0), 2),
        (Call::Broadcast(0), 600),
        (Call::Broadcast(1), 1),
        (Call::Broadcast(1), 600),
        (Call::Allreduce(sum()), 1),
        (Call::Allreduce(sum()), 5000),
        (Call::Allreduce(max), 1),
        (Call::Scan(sum()), 1),
    ];
    for (ranks, odd_rank) in [(2, 0), (2, 1), (5, 0), (5, 1), (5, 4), (8, 6)] {
        for (usual, odd) in (0..calls.len()).flat_map(|a| (0..calls.len()).map(move |b| (a, b))) {
            let mut job = Job::on_one_host(ranks);
            let call = |rank| calls[if rank == odd_rank { odd } else { usual }];
            let mut vectors: Vec<_> = (0..ranks).map(|it| data(it, call(it).1)).collect();
            for (rank, vector) in vectors.iter_mut().enumerate() {
                job.start(rank, call(rank).0, None, Some(lend(vector)));
            }
            job.run_with_probes();
            assert!(
                job.results.iter().all(|it| it.len() == 1),
                "{usual} and {odd} hang"
            );
            // Ranks that only had to send learn of it in the next operation.
            (0..ranks).for_each(|rank| job.start(rank, Call::Barrier, None, None));
            job.run_with_probes();
            assert!(job.results.iter().all(|it| it.len() == 2));
            let has_failed = job
                .faults
                .iter()
                .any(|it| matches!(it, Some(Fault::Mismatch(_))));
            assert_eq!(
                has_failed,
                usual != odd,
                "{usual} and {odd} at {ranks} ranks"
            );
        }
    }
}

#[test]
fn a_death_reaches_all_who_wait() {
    for ranks in [2, 3, 8, 21] {
        for dead in 0..ranks {
            let mut job = Job::new((0..ranks).map(PLACEMENTS[dead % 5]));
            job.fail(dead, Fault::Local("killed".into()));
            (0..ranks).for_each(|rank| job.start(rank, Call::Barrier, None, None));
            job.run();
            assert!(job.results.iter().all(|it| *it == [false]));
        }
    }
}

#[test]
fn a_clock_reaches_every_rank_before_its_event() {
    for ranks in 1..=130 {
        let mut job = Job::on_one_host(ranks);
        assert!(job.engines[ranks / 2].set_clock(5, 1000, ()));
        assert!(!job.engines[ranks / 2].set_clock(6, 2000, ()));
        for rank in (0..ranks).cycle() {
            job.turn(rank).unwrap();
            if job.results[ranks / 2] == [true] {
                break;
            }
        }
        assert!(job.engines.iter().all(|it| it.clock() == Some((5, 1000))));
        assert!(job.engines[0].set_clock(4, 3000, ()));
        job.run();
        assert!(job.engines.iter().all(|it| it.clock() == Some((5, 1000))));
    }
}

#[test]
fn a_malformed_frame_is_a_violation() {
    let frame = |kind: u8, credit: u8, number: u8, length: usize| {
        let mut bytes = vec![0; length];
        bytes[..5].copy_from_slice(&[kind, credit, 0, 0, number]);
        bytes
    };
    let too_many = vec![frame(1, 0, 0, HEADER_BYTES); usize::from(WINDOW) + 1];
    let singles = [
        (1, 0, 0, 5),
        (1, 0, 0, HEADER_BYTES + 1),
        (9, 0, 0, HEADER_BYTES),
        (4, 1, 0, HEADER_BYTES),
        (7, 0, 2, HEADER_BYTES),
    ];
    for frames in singles
        .map(|it| vec![frame(it.0, it.1, it.2, it.3)])
        .into_iter()
        .chain([too_many])
    {
        let mut job = Job::on_one_host(2);
        job.network.queues[0].extend(frames.into_iter().map(|it| (1, Some(it))));
        assert_eq!(job.turn(0), Err(Fault::Violation(1)));
    }
}
