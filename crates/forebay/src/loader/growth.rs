//! Noticing that threads wait for storage while the cores idle, which more threads can mend.

use std::time::{Duration, Instant};

/// The caller's wait is judged in stretches of this length.
pub const STRETCH: Duration = Duration::from_millis(10);

/// A sample that takes less has not waited for a device.
pub const SLOW: Duration = Duration::from_micros(40);

/// What the process had used at one moment.
pub struct Usage {
    at: Instant,
    cpu: Duration,
    /// How often a thread had gone to sleep, and how often one had had its core taken away.
    switches: (i64, i64),
    /// Grows with all that is read from a disk or a server.
    pub reads: i64,
}

impl Usage {
    #[allow(unsafe_code)]
    pub fn now() -> Self {
        // SAFETY: the structure holds only integers, and the call writes nothing beyond it.
        let usage = unsafe {
            let mut usage = std::mem::zeroed::<libc::rusage>();
            libc::getrusage(libc::RUSAGE_SELF, &mut usage);
            usage
        };
        let time = |own: libc::timeval| Duration::new(own.tv_sec as u64, own.tv_usec as u32 * 1000);
        let cpu = time(usage.ru_utime) + time(usage.ru_stime);
        let (switches, reads) = ((usage.ru_nvcsw, usage.ru_nivcsw), usage.ru_inblock + usage.ru_majflt);
        Self { at: Instant::now(), cpu, switches, reads }
    }

    /// Once a stretch has passed, begins the next, and says whether under half of `cores` were used in it because threads
    /// slept, rather than because other programs had the cores.
    pub fn was_idle(&mut self, cores: usize) -> bool {
        if self.at.elapsed() < STRETCH {
            return false;
        }
        let before = std::mem::replace(self, Self::now());
        let (slept, displaced) = (self.switches.0 - before.switches.0, self.switches.1 - before.switches.1);
        slept > 2 * displaced && self.cpu.saturating_sub(before.cpu) < (self.at - before.at) * cores as u32 / 2
    }
}
