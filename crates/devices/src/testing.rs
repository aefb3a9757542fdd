//! A device for tests: it wraps another, fails the call that it is told to, and counts its objects.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use fabric::settings::Settings;
use fabric::*;
use sys::error::{Error, Result};

type Posted<T = ()> = std::result::Result<T, PostError>;

/// How long a test waits for what must happen.
pub const PATIENCE: Duration = Duration::from_secs(20);

thread_local! {
    static COVERING: RefCell<Option<Arc<Plan>>> = const { RefCell::new(None) };
}

static NAMED: Mutex<BTreeMap<String, Weak<Plan>>> = Mutex::new(BTreeMap::new());

/// Runs `scenario` with its first fallible call failing, then its second, and so on until there is
/// none left to fail. The scenario may stop at any error, but must not hang, and must leak nothing.
pub fn with_each_call_failing(scenario: impl Fn(&Arc<Plan>) -> Result<()>) -> Vec<&'static str> {
    for successes in 0.. {
        let plan = Arc::<Plan>::default();
        plan.fail_after(successes, "injected");
        let outcome = scenario(&plan);
        assert_eq!(plan.live_objects(), 0, "after {:?}", plan.calls());
        if !plan.has_failed() {
            outcome.unwrap();
            return plan.calls();
        }
    }
    unreachable!()
}

#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(outcome) = attempt() {
            return outcome;
        }
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_micros(50));
    }
}

/// Memory that is never unmapped or borrowed.
pub fn page() -> Memory {
    static PAGE: LazyLock<Buffer> = LazyLock::new(|| Buffer::new(4096).unwrap());
    // SAFETY: as said above.
    unsafe { Memory::lend(PAGE.address(), PAGE.length() as u64) }
}

/// The device to open inside [`Plan::cover_opens`], or by [`Plan::device_name`].
pub fn planned(name: &str, settings: &Settings) -> Option<Result<Arc<dyn Device>>> {
    let named = || NAMED.lock().get(name)?.upgrade();
    let plan = COVERING.with_borrow(Clone::clone).or_else(named)?;
    Some(
        plan.check("open")
            .and_then(|()| Ok(wrap(soft::open(settings)?, &plan))),
    )
}

#[derive(Default)]
pub struct Plan(Mutex<State>);

#[derive(Default)]
struct State {
    /// How many more fallible calls succeed, and what the next one's error then says.
    fault: Option<(usize, &'static str)>,
    calls: Vec<&'static str>,
    handles: Vec<Weak<AddressHandle>>,
    news: Vec<Event>,
}

impl Plan {
    /// Lets `successes` fallible calls pass, and fails the next as if the system's `call` had.
    pub fn fail_after(&self, successes: usize, call: &'static str) {
        self.0.lock().fault = Some((successes, call));
    }

    /// Every device that `scenario` opens by name on this thread is `shm` under this plan.
    pub fn cover_opens(self: &Arc<Self>, scenario: impl FnOnce()) {
        COVERING.set(Some(self.clone()));
        scenario();
        COVERING.set(None);
    }

    /// A name that means `shm` under this plan on any thread, such as those of a daemon.
    pub fn device_name(self: &Arc<Self>) -> String {
        let mut named = NAMED.lock();
        let name = format!("faulty{}", named.len());
        named.insert(name.clone(), Arc::downgrade(self));
        name
    }

    /// The fallible calls so far.
    pub fn calls(&self) -> Vec<&'static str> {
        self.0.lock().calls.clone()
    }

    pub fn has_failed(&self) -> bool {
        self.0.lock().fault.is_none()
    }

    /// The device gives this at its next service.
    pub fn raise(&self, event: Event) {
        self.0.lock().news.push(event);
    }

    /// The same, with no service between `cause` and the event.
    pub fn raise_after(&self, cause: impl FnOnce(), event: Event) {
        let mut state = self.0.lock();
        cause();
        state.news.push(event);
    }

    /// The device, and all that was made from it and is not dropped.
    pub fn live_objects(self: &Arc<Self>) -> usize {
        let state = self.0.lock();
        let handles = state.handles.iter().filter(|it| it.strong_count() > 0);
        Arc::strong_count(self) - 1 + handles.count()
    }

    pub fn check(&self, name: &'static str) -> Result<()> {
        let mut state = self.0.lock();
        // The mailbox posts hundreds of receives in a row. Three stand for all.
        if name == "receive" && state.calls.ends_with(&[name; 3]) {
            return Ok(());
        }
        state.calls.push(name);
        match state.fault.take() {
            Some((0, call)) => {
                return Err(Error::system(
                    call,
                    std::io::Error::from_raw_os_error(libc::ENOMEM),
                ));
            }
            Some((left, call)) => state.fault = Some((left - 1, call)),
            None => {}
        }
        Ok(())
    }

    fn check_post(&self, name: &'static str) -> Posted {
        self.check(name).or(Err(PostError::Device(libc::ENOMEM)))
    }
}

struct Faulty<T> {
    inner: T,
    plan: Arc<Plan>,
}

type FaultyQueue = Faulty<Arc<dyn CompletionQueue>>;

pub fn wrap(inner: Arc<dyn Device>, plan: &Arc<Plan>) -> Arc<dyn Device> {
    let plan = plan.clone();
    Arc::new(Faulty { inner, plan })
}

impl<T> Faulty<T> {
    fn make<U>(&self, name: &'static str, make: impl FnOnce() -> Result<U>) -> Result<Faulty<U>> {
        self.plan.check(name)?;
        let (inner, plan) = (make()?, self.plan.clone());
        Ok(Faulty { inner, plan })
    }
}

impl Device for Faulty<Arc<dyn Device>> {
    fn info(&self) -> &DeviceInfo {
        self.inner.info()
    }

    fn create_domain(&self) -> Result<Arc<dyn ProtectionDomain>> {
        Ok(Arc::new(self.make("protection domain", || {
            self.inner.create_domain()
        })?))
    }

    fn create_completion_queue(
        &self,
        depth: u32,
        token: Token,
    ) -> Result<Arc<dyn CompletionQueue>> {
        let create = || self.inner.create_completion_queue(depth, token);
        Ok(Arc::new(self.make("queue", create)?))
    }

    fn advertise(&self, qualifier: u16) -> Option<Advertisement> {
        Some(Box::new(Faulty {
            inner: self.inner.advertise(qualifier)?,
            plan: self.plan.clone(),
        }))
    }

    fn resolve(&self, address: Ipv4Addr, qualifier: u16, token: Token) -> Result<()> {
        self.plan.check("resolve")?;
        self.inner.resolve(address, qualifier, token)
    }

    fn is_queue_pair_of(&self, process: u32, route: &Route, number: u32) -> Result<bool> {
        self.inner.is_queue_pair_of(process, route, number)
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.inner.descriptor()
    }

    fn service(&self, events: &mut Vec<Event>) -> Option<Duration> {
        events.append(&mut self.plan.0.lock().news);
        self.inner.service(events)
    }
}

impl ProtectionDomain for Faulty<Arc<dyn ProtectionDomain>> {
    fn register(&self, memory: Memory, access: Access) -> Result<Box<dyn Region>> {
        let register = || self.inner.register(memory, access);
        Ok(Box::new(self.make("register", register)?))
    }

    fn create_window(&self) -> Result<Box<dyn Window>> {
        Ok(Box::new(
            self.make("window", || self.inner.create_window())?,
        ))
    }

    fn create_shared_queue(&self, depth: u32, segments: u32) -> Result<Arc<dyn SharedQueue>> {
        let create = || self.inner.create_shared_queue(depth, segments);
        Ok(Arc::new(self.make("shared queue", create)?))
    }

    fn create_queue_pair(&self, config: &QueuePairConfig) -> Result<Arc<dyn QueuePair>> {
        let shared = config
            .shared_queue
            .as_deref()
            .map(|it| own::<Faulty<Arc<dyn SharedQueue>>>(it));
        let config = QueuePairConfig {
            shared_queue: shared.transpose()?.map(|it| it.inner.clone()),
            send_queue: own::<FaultyQueue>(&*config.send_queue)?.inner.clone(),
            receive_queue: own::<FaultyQueue>(&*config.receive_queue)?.inner.clone(),
            ..config.clone()
        };
        let create = || self.inner.create_queue_pair(&config);
        Ok(Arc::new(self.make("queue pair", create)?))
    }

    fn create_address_handle(&self, route: &Route) -> Result<Arc<AddressHandle>> {
        self.plan.check("address handle")?;
        let handle = self.inner.create_address_handle(route)?;
        self.plan.0.lock().handles.push(Arc::downgrade(&handle));
        Ok(handle)
    }
}

impl Region for Faulty<Box<dyn Region>> {
    fn local_key(&self) -> Key {
        self.inner.local_key()
    }

    fn remote_key(&self) -> Key {
        self.inner.remote_key()
    }
}

impl Window for Faulty<Box<dyn Window>> {}

impl SharedQueue for Faulty<Arc<dyn SharedQueue>> {
    fn post_receive(&self, id: u64, segments: &[Segment]) -> Posted {
        self.plan.check_post("shared receive")?;
        self.inner.post_receive(id, segments)
    }

    fn resize(&self, depth: u32) -> Result<()> {
        self.plan.check("shared resize")?;
        self.inner.resize(depth)
    }
}

impl CompletionQueue for FaultyQueue {
    fn poll(&self) -> Option<Completion> {
        self.inner.poll()
    }

    fn poll_unasked(&self) -> Option<Completion> {
        self.inner.poll_unasked()
    }

    fn resize(&self, depth: u32) -> Result<()> {
        self.plan.check("resize")?;
        self.inner.resize(depth)
    }

    fn arm(&self) -> Result<Sleep> {
        self.plan.check("arm")?;
        self.inner.arm()
    }

    fn disarm(&self) {
        self.inner.disarm();
    }

    fn wake(&self) {
        self.inner.wake();
    }

    fn watch(&self) {
        self.inner.watch();
    }
}

impl QueuePair for Faulty<Arc<dyn QueuePair>> {
    fn number(&self) -> u32 {
        self.inner.number()
    }

    fn deepen(&self, send_depth: u32, receive_depth: u32) -> Result<()> {
        self.plan.check("deepen")?;
        self.inner.deepen(send_depth, receive_depth)
    }

    fn connect(&self, path: &Path) -> Result<()> {
        self.plan.check("connect")?;
        self.inner.connect(path)
    }

    fn flush(&self) {
        self.inner.flush();
    }

    fn takes_parts(&self) -> bool {
        self.inner.takes_parts()
    }

    fn post_part(&self, request: &Request<'_>, before: u32, after: u32) -> Posted {
        self.plan.check_post("send")?;
        self.inner.post_part(request, before, after)
    }

    fn post_send(&self, request: &Request<'_>) -> Posted {
        self.plan.check_post("send")?;
        self.inner.post_send(request)
    }

    fn post_receive(&self, id: u64, segments: &[Segment]) -> Posted {
        self.plan.check_post("receive")?;
        self.inner.post_receive(id, segments)
    }

    fn bind(
        &self,
        id: u64,
        flags: SendFlags,
        window: &dyn Window,
        binding: Option<Binding<'_>>,
    ) -> Posted<Key> {
        self.plan.check_post("bind")?;
        let window = &own::<Faulty<Box<dyn Window>>>(window).unwrap().inner;
        let binding = binding.map(|binding| Binding {
            region: &*own::<Faulty<Box<dyn Region>>>(binding.region)
                .unwrap()
                .inner,
            ..binding
        });
        self.inner.bind(id, flags, &**window, binding)
    }
}
