//! A queue and a pool of workers, on virtual time. It knows no policy: a controller sees only what a live tick would.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use serde::Serialize;

use crate::scaling::{Observation, PEEK_SIZE};
use crate::time::Time;

/// A replica that is removed while busy runs, and is paid for, until its work ends or this much longer.
const GRACE: f64 = 30.0;
/// A run goes on this long after the last arrival, so that the cost of scaling in late is counted.
const TAIL: f64 = 900.0;
/// Settings that leave messages waiting for ever, such as a pause, end the run after this long.
const MAX_TAIL: f64 = 7.0 * 86_400.0;

/// Times are in seconds.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Workers {
    pub mean_work: f64,
    pub concurrency: u32,
    pub startup: f64,
}

#[derive(Clone, Copy)]
pub struct Message {
    pub arrival: f64,
    pub work: f64,
}

pub struct World<'a> {
    /// In order of arrival.
    pub messages: &'a [Message],
    pub workers: Workers,
    pub tick: f64,
    /// The wall-clock time of second zero, for scheduled floors.
    pub epoch: Time,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Outcome {
    /// Slot-seconds paid over seconds of work. 1 is the limit.
    pub cost: f64,
    pub replica_hours: f64,
    pub wait_p50: f64,
    pub wait_p95: f64,
    pub wait_p99: f64,
    pub wait_max: f64,
    pub interruptions: u64,
    pub changes: u64,
    pub peak_replicas: u32,
    /// Messages still queued when the run was given up. Their wait counts up to then.
    pub unfinished: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Ready { replica: usize },
    Finished { replica: usize, message: usize },
    Reappears { message: usize },
}

#[derive(Default)]
struct Replica {
    ready: bool,
    removed: bool,
    /// Each message in hand, and when it was taken.
    working: Vec<(usize, f64)>,
}

struct Run<'a> {
    world: &'a World<'a>,
    /// Ordered by time, which is kept as the bits of the float, because those of a non-negative float sort as it does.
    events: BinaryHeap<Reverse<(u64, Event)>>,
    replicas: Vec<Replica>,
    /// The replicas asked for, oldest first.
    pool: Vec<usize>,
    ready: u32,
    /// Free slots by replica, longest free first.
    free: VecDeque<usize>,
    visible: VecDeque<usize>,
    arrived: usize,
    waits: Vec<f64>,
    paid_seconds: f64,
    outcome: Outcome,
}

impl World<'_> {
    /// How long a run lasts if the workers keep up.
    pub fn length(&self) -> f64 {
        self.messages.last().map_or(0.0, |message| message.arrival) + TAIL
    }

    pub fn run(&self, mut controller: impl FnMut(&Observation) -> u32) -> Outcome {
        let mut run = Run {
            world: self,
            events: BinaryHeap::new(),
            replicas: Vec::new(),
            pool: Vec::new(),
            ready: 0,
            free: VecDeque::new(),
            visible: VecDeque::new(),
            arrived: 0,
            waits: Vec::with_capacity(self.messages.len()),
            paid_seconds: 0.0,
            outcome: Outcome::default(),
        };
        let (mut seen, mut ticks) = (Observation::default(), 0.0);
        loop {
            let now = ticks * self.tick;
            run.advance_to(now);
            if now >= self.length() + if run.waits.len() == self.messages.len() { 0.0 } else { MAX_TAIL } {
                return run.finish(now);
            }
            run.observe(now, &mut seen);
            run.resize(controller(&seen) as usize, now);
            run.paid_seconds += run.pool.len() as f64 * self.tick;
            ticks += 1.0;
        }
    }
}

impl Run<'_> {
    fn schedule(&mut self, time: f64, event: Event) {
        self.events.push(Reverse((time.to_bits(), event)));
    }

    fn advance_to(&mut self, until: f64) {
        loop {
            let arrival = self.world.messages.get(self.arrived).map_or(f64::INFINITY, |message| message.arrival);
            let event = self.events.peek().map_or(f64::INFINITY, |Reverse((time, _))| f64::from_bits(*time));
            let now = arrival.min(event);
            if now > until {
                return;
            } else if arrival < event {
                self.visible.push_back(self.arrived);
                self.arrived += 1;
            } else if let Some(Reverse((_, event))) = self.events.pop() {
                self.happen(event);
            }
            self.dispatch(now);
        }
    }

    fn happen(&mut self, event: Event) {
        match event {
            Event::Ready { replica } if self.replicas[replica].removed => {}
            Event::Ready { replica } => {
                (self.replicas[replica].ready, self.ready) = (true, self.ready + 1);
                self.free.extend(std::iter::repeat_n(replica, self.world.workers.concurrency as usize));
            }
            Event::Finished { replica, message } => {
                let Replica { working, removed, .. } = &mut self.replicas[replica];
                // The replica no longer holds the message if a scale-in interrupted it.
                let Some(index) = working.iter().position(|(held, _)| *held == message) else { return };
                self.waits.push(working.swap_remove(index).1 - self.world.messages[message].arrival);
                self.free.extend((!*removed).then_some(replica));
            }
            Event::Reappears { message } => self.visible.push_back(message),
        }
    }

    fn dispatch(&mut self, now: f64) {
        while let (Some(&replica), Some(&message)) = (self.free.front(), self.visible.front()) {
            self.free.pop_front();
            self.visible.pop_front();
            self.replicas[replica].working.push((message, now));
            self.schedule(now + self.world.messages[message].work, Event::Finished { replica, message });
        }
    }

    fn observe(&self, now: f64, seen: &mut Observation) {
        seen.time = Time(self.world.epoch.0 + (now * 1000.0).round() as i64);
        seen.depth = Some((self.arrived - self.waits.len()) as u64);
        (seen.replicas, seen.ready) = (self.pool.len() as u32, Some(self.ready));
        let ages = seen.peeked_ages.get_or_insert_default();
        ages.clear();
        ages.extend(
            self.visible.iter().take(PEEK_SIZE).map(|message| (now - self.world.messages[*message].arrival) as u32),
        );
    }

    fn resize(&mut self, count: usize, now: f64) {
        self.outcome.changes += u64::from(count != self.pool.len());
        self.outcome.peak_replicas = self.outcome.peak_replicas.max(count as u32);
        while self.pool.len() < count {
            self.pool.push(self.replicas.len());
            self.schedule(now + self.world.workers.startup, Event::Ready { replica: self.replicas.len() });
            self.replicas.push(Replica::default());
        }
        if self.pool.len() > count {
            self.pool.split_off(count).into_iter().for_each(|replica| self.remove(replica, now));
            self.free.retain(|replica| !self.replicas[*replica].removed);
        }
    }

    /// Removes a replica, busy or not. Work that outlasts the grace is lost, and its message becomes visible again later.
    fn remove(&mut self, replica: usize, now: f64) {
        let World { messages, workers, .. } = self.world;
        let Replica { ready, removed, working } = &mut self.replicas[replica];
        (*removed, self.ready) = (true, self.ready - u32::from(*ready));
        self.paid_seconds +=
            working.iter().map(|(message, taken)| taken + messages[*message].work - now).fold(0.0, f64::max).min(GRACE);
        let interrupted: Vec<_> =
            working.extract_if(.., |(message, taken)| *taken + messages[*message].work > now + GRACE).collect();
        for (message, taken) in interrupted {
            self.outcome.interruptions += 1;
            let visibility_timeout = (4.0 * workers.mean_work).max(60.0);
            self.schedule((taken + visibility_timeout).max(now + GRACE), Event::Reappears { message });
        }
    }

    fn finish(mut self, now: f64) -> Outcome {
        let World { messages, workers, .. } = self.world;
        let unfinished = (messages.len() - self.waits.len()) as u64;
        self.waits.extend(self.visible.iter().map(|message| now - messages[*message].arrival));
        self.waits.sort_unstable_by(f64::total_cmp);
        let wait = |share: f64| {
            self.waits
                .get(((self.waits.len() as f64 * share).ceil() as usize).saturating_sub(1))
                .copied()
                .unwrap_or(0.0)
        };
        Outcome {
            cost: self.paid_seconds * f64::from(workers.concurrency)
                / messages.iter().map(|message| message.work).sum::<f64>(),
            replica_hours: self.paid_seconds / 3600.0,
            wait_p50: wait(0.5),
            wait_p95: wait(0.95),
            wait_p99: wait(0.99),
            wait_max: wait(1.0),
            unfinished,
            ..self.outcome
        }
    }
}
