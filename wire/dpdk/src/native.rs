//! Safe wrappers around the shim.

mod backlog;
mod eal;
mod sys;

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::tuning::Abilities;
use crate::{BURST, Error, Layout, Link, Options, device_name};

pub use backlog::Backlog;

/// DPDK's control functions are not safe to call from two threads at once.
fn control() -> MutexGuard<'static, ()> {
    static CONTROL: Mutex<()> = Mutex::new(());
    CONTROL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Proof that DPDK runs in this process.
#[derive(Clone, Copy)]
pub struct Dpdk(());

impl Dpdk {
    /// DPDK starts once in a process; later calls get the first one's result.
    pub fn start(options: &Options) -> Result<Self, Error> {
        static STARTED: OnceLock<Result<Dpdk, Error>> = OnceLock::new();
        STARTED.get_or_init(|| eal::start(options).map(Self).map_err(Error::Start)).clone()
    }

    /// The port closes when the last of its queues is dropped.
    pub fn open(self, device: &str, layout: Layout) -> Result<Vec<Queue>, Error> {
        let failed = |cause| Error::Open { device: device.into(), cause };
        let text = |text: &str| CString::new(text).map_err(|error| failed(error.to_string()));
        let (name, arguments) = (text(&device_name(device))?, text(device)?);
        let mut queues = vec![sys::Queue::UNUSED; layout.queues.into()];

        let guard = control();
        // SAFETY: DPDK runs, the lock is held, and both strings outlive the call.
        let id = eal::checked(|| unsafe { sys::weir_probe(name.as_ptr(), arguments.as_ptr()) });
        let id = id.map_err(failed)? as u16;
        // SAFETY: the port exists, the lock is held, and `queues` is as long as `layout` says.
        let opened = unsafe { start_port(id, &device_name(device), layout, &mut queues) };
        drop(guard);

        let port = Arc::new(Port { id, queues, longest: layout.send_buffer.into() });
        opened.map_err(failed)?;
        let queue = |index| Queue { port: Arc::clone(&port), index, gathered: Vec::new() };
        Ok((0..port.queues.len()).map(queue).collect())
    }
}

/// # Safety
/// The port exists, the control lock is held, and there is one of `queues` for each of the layout's.
unsafe fn start_port(
    id: u16,
    name: &str,
    layout: Layout,
    queues: &mut [sys::Queue],
) -> Result<(), String> {
    let mut abilities = Abilities::default();
    // SAFETY: the caller promises the port and the lock, here and below.
    eal::checked(|| unsafe { sys::weir_abilities(id, &mut abilities) })?;
    let tuning = abilities.tune(layout)?;
    // SAFETY: tuning does not change the number of queues.
    eal::checked(|| unsafe { sys::weir_open(id, &tuning, queues.as_mut_ptr()) })?;
    if tuning.layout.mtu < layout.mtu {
        let mtu = tuning.layout.mtu;
        tracing::warn!("{name} has an MTU of at most {mtu}, and drops longer frames");
    }
    if tuning.needs_hash_rules
        // SAFETY: as above.
        && let Err(why) = eal::checked(|| unsafe { sys::weir_hash_by_rules(id) })
    {
        tracing::warn!(
            "{name} cannot spread frames by their addresses ({why}), so one queue may get them \
             all, or a flow's directions different ones; set balancer.input.queues to 1"
        );
    }
    let is_tap = layout.promiscuous && !abilities.is_virtual;
    // SAFETY: as above.
    if is_tap && eal::checked(|| unsafe { sys::weir_promiscuous(id) })? == 0 {
        tracing::warn!(
            "{name} has no promiscuous mode, so it sees only what is sent to its own address, \
             such as a cloud's mirror tunnel"
        );
    }
    Ok(())
}

struct Port {
    id: u16,
    queues: Vec<sys::Queue>,
    longest: usize,
}

// SAFETY: the pointers are to DPDK's pools, which any thread may use. Each of the port's queues is
// reached only through the one `Queue` with its index, by `&mut`.
unsafe impl Send for Port {}
// SAFETY: as above.
unsafe impl Sync for Port {}

impl Drop for Port {
    fn drop(&mut self) {
        let _guard = control();
        // SAFETY: no `Queue` is left to use the port or its pools, and the lock is held.
        unsafe { sys::weir_close(self.id, self.queues.as_ptr(), self.queues.len()) }
    }
}

/// One thread's share of a port.
pub struct Queue {
    port: Arc<Port>,
    index: usize,
    /// A frame that came in several buffers.
    gathered: Vec<u8>,
}

impl Queue {
    /// Gives `take` the frames of one burst, and returns their number. It never waits.
    #[inline]
    pub fn receive_burst(&mut self, mut take: impl FnMut(&[&[u8]])) -> usize {
        self.register_thread();
        let mut buffers = [std::ptr::null_mut(); BURST];
        let mut views = [const { MaybeUninit::<sys::View>::uninit() }; BURST];
        let queue = &self.port.queues[self.index];
        // SAFETY: the queue is ours alone, and both arrays have room for a burst.
        let count =
            unsafe { sys::weir_receive(queue, buffers.as_mut_ptr(), views.as_mut_ptr().cast()) };
        let (mut frames, mut given): ([&[u8]; BURST], _) = ([&[]; BURST], 0);
        for (index, view) in views[..count].iter().enumerate() {
            // SAFETY: the shim filled in `count` views, of buffers that are ours until released.
            let (first, length) = unsafe {
                let sys::View { first, length } = view.assume_init_ref();
                (std::slice::from_raw_parts(first.start, first.length), *length)
            };
            frames[index] = first;
            if first.len() < length {
                take(&frames[given..index]);
                self.gathered.resize(length, 0);
                // SAFETY: `gathered` now has the frame's length, which exceeds its first buffer's.
                unsafe { sys::weir_gather(buffers[index], self.gathered.as_mut_ptr()) };
                take(&[&self.gathered]);
                given = index + 1;
            }
        }
        take(&frames[given..count]);
        // SAFETY: these buffers came from this burst, and no borrow of them is left.
        unsafe { sys::weir_release(buffers.as_mut_ptr(), count) };
        count
    }

    #[inline]
    fn register_thread(&self) {
        thread_local! {
            // SAFETY: DPDK runs, since a queue exists.
            static REGISTERED: () = unsafe { sys::weir_register_thread() };
        }
        REGISTERED.with(|()| ());
    }

    /// Sends frames that are each given in two parts, and returns how many the port took: at most
    /// a burst, and none from the first that is longer than the layout's `send_buffer`.
    pub fn send(&mut self, frames: &[(&[u8], &[u8])]) -> usize {
        let fits = |frame: &&(&[u8], &[u8])| frame.0.len() + frame.1.len() <= self.port.longest;
        let mut burst = [sys::Frame::default(); BURST];
        let mut count = 0;
        for (slot, (head, body)) in burst.iter_mut().zip(frames.iter().take_while(fits)) {
            *slot = sys::Frame { head: (*head).into(), body: (*body).into() };
            count += 1;
        }
        if count == 0 || self.port.longest == 0 {
            return 0;
        }
        // SAFETY: the queue is ours alone and can send, and each frame fits a send buffer. The
        // shim lends our memory only to a driver that has copied it before it returns.
        unsafe { sys::weir_send(&self.port.queues[self.index], burst.as_ptr(), count) }
    }

    pub fn mac(&self) -> [u8; 6] {
        let (mut mac, _guard) = ([0; 6], control());
        // SAFETY: the port is open, and `mac` has room for an address.
        unsafe { sys::weir_mac(self.port.id, mac.as_mut_ptr()) };
        mac
    }

    pub fn link(&self) -> Link {
        let _guard = control();
        // SAFETY: the port is open, and the lock is held.
        unsafe { sys::weir_link(self.port.id) }
    }

    /// The frames that the whole port has lost before they could be received.
    pub fn missed(&self) -> u64 {
        let _guard = control();
        // SAFETY: the port is open, and the lock is held.
        unsafe { sys::weir_missed(self.port.id) }
    }
}
