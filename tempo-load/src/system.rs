//! What the operating system tells and allows. Outside Linux most of it is unknown or does nothing.

use std::collections::HashMap;
use std::net::TcpStream;
use std::time::Duration;
use std::{fs, io};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use thread_priority::{RealtimeThreadSchedulePolicy, ThreadPriority, ThreadSchedulePolicy};

use crate::plan::Urgency;

/// The processor's name.
pub fn cpu_model() -> Option<String> {
    field("/proc/cpuinfo", "model name")
}

/// The congestion control that TCP connections use unless they choose another.
pub fn congestion_control() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/net/ipv4/tcp_congestion_control").ok()?.trim().to_owned())
}

/// The cores that the calling thread may run on.
pub fn cores() -> io::Result<Vec<usize>> {
    cfg_select! {
        target_os = "linux" => {
            let allowed = rustix::thread::sched_getaffinity(None)?;
            Ok((0..rustix::thread::CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect())
        }
        _ => { Ok((0..std::thread::available_parallelism()?.get()).collect()) }
    }
}

/// Confines the calling thread, and the threads and processes it then starts, to some of [`cores`].
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn pin(cores: &[usize]) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        let mut allowed = rustix::thread::CpuSet::new();
        cores.iter().for_each(|&core| allowed.set(core));
        rustix::thread::sched_setaffinity(None, &allowed)?;
    }
    Ok(())
}

/// Raises the limit on open files as far as allowed. Processes started afterwards inherit it.
pub fn allow_many_files() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // If the limit stays too low, connecting will say so.
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// Makes the calling thread wake on time and preempt less urgent ones. Says whether it may.
pub(crate) fn set_urgency(urgency: Urgency) -> bool {
    // By default a sleep may last 50 µs longer than asked, which would count as latency.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_current_timer_slack(std::num::NonZeroU64::new(1));
    // A nice value would not do: the running thread still finishes its time slice.
    let policy = ThreadSchedulePolicy::Realtime(RealtimeThreadSchedulePolicy::Fifo);
    let priority = ThreadPriority::Crossplatform((urgency as u8).try_into().expect("below 100"));
    let thread = thread_priority::thread_native_id();
    urgency == Urgency::Bulk
        || thread_priority::set_thread_priority_and_policy(thread, priority, policy).is_ok()
}

/// Makes sending cheap for the generator. The server's end of the connection is not affected.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) fn tune(socket: &TcpStream) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        let socket = socket2::SockRef::from(socket);
        // Megabytes of a flood piled up in the kernel would go cold, and take long to drain.
        socket.set_tcp_notsent_lowat(2 * crate::frames::WRITE_BYTES as u32)?;
        // Under BBR, pacing timers take much of the generator's core. Every kernel has Reno.
        socket.set_tcp_congestion(b"reno")?;
    }
    Ok(())
}

/// The CPU time of a process's threads, chosen by name. Unlike `stat`, `schedstat` is finer than
/// 10 ms.
pub(crate) fn cpu_by_thread(pid: u32, is_wanted: fn(&str) -> bool) -> HashMap<u32, Duration> {
    let cpu = |thread: fs::DirEntry| {
        let read = |file| fs::read_to_string(thread.path().join(file)).ok();
        read("comm").filter(|name| is_wanted(name.trim_end()))?;
        let stats = read("schedstat")?;
        let nanos = stats.split(' ').next()?.parse().ok()?;
        Some((thread.file_name().to_str()?.parse().ok()?, Duration::from_nanos(nanos)))
    };
    fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(cpu)
        .collect()
}

pub(crate) fn resident_bytes(pid: u32) -> Option<u64> {
    memory(pid, "VmRSS")
}

/// The most that the process has ever had resident.
pub(crate) fn peak_resident_bytes(pid: u32) -> Option<u64> {
    memory(pid, "VmHWM")
}

fn memory(pid: u32, name: &str) -> Option<u64> {
    let kibibytes: u64 =
        field(&format!("/proc/{pid}/status"), name)?.strip_suffix(" kB")?.parse().ok()?;
    Some(kibibytes << 10)
}

/// The value on the first line of the form `name: value`.
fn field(path: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().to_owned())
}
