//! The scale set's virtual machines, as threads that really take messages from the queue.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::thread::sleep;
use std::time::Duration;

use stand_ins::azurite::Azurite;

pub const START_UP: Duration = Duration::from_secs(3);
pub const WORK: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Pool {
    pub capacity: AtomicU32,
    pub finished: AtomicU32,
    pub stopping: AtomicBool,
}

impl Pool {
    /// Machine `number` runs while the capacity is above its number.
    pub fn machine(&self, number: u32, azurite: &Azurite, queue: &str) {
        let mut running = false;
        while !self.stopping.load(Relaxed) {
            let wanted = number < self.capacity.load(Relaxed);
            if wanted && !running {
                sleep(START_UP);
            }
            running = wanted;
            match running.then(|| azurite.take(queue)).flatten() {
                Some((message, _)) => {
                    sleep(WORK);
                    if self.stopping.load(Relaxed) {
                        return;
                    }
                    azurite.finish(&message);
                    self.finished.fetch_add(1, Relaxed);
                }
                None => sleep(Duration::from_millis(250)),
            }
        }
    }
}
