//! Host functions in streams. They run on a thread of the driver's, never on one of the user's,
//! whose locks and thread-local variables they must not see.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use gompx_sim_core::Rng;
use gompx_sim_core::engine::Step;

use super::{Result, Stream};

/// Other work stands still this long for a callback. That keeps a run repeatable when callbacks
/// are quick, and alive when one waits for the thread that is querying its stream.
const GRACE: Duration = Duration::from_millis(20);

type Task = Box<dyn FnOnce() + Send>;

thread_local! {
    static IS_CALLBACK_THREAD: Cell<bool> = const { Cell::new(false) };
}

static CALLBACK_THREAD: LazyLock<Sender<Task>> = LazyLock::new(|| {
    let (sender, tasks) = mpsc::channel::<Task>();
    let serve = move || {
        IS_CALLBACK_THREAD.set(true);
        tasks.into_iter().for_each(|task| task());
    };
    thread::Builder::new().name("gompx-sim-host".into()).spawn(serve).expect("a thread can be started");
    sender
});

pub fn is_in_callback() -> bool {
    IS_CALLBACK_THREAD.get()
}

impl Stream {
    /// Queues `callback`, which is told whether the context has faulted. Later work waits for it.
    pub fn add_callback(&self, callback: impl FnOnce(Result) + Send + 'static) {
        let (context, (finished, has_finished)) = (self.context.clone(), mpsc::channel());
        let mut task: Option<Task> = Some(Box::new(move || {
            context.flush_output();
            callback(context.check());
            _ = finished.send(());
        }));
        self.enqueue(None, move |_: &mut Rng| {
            let sent = task.take().map(|task| CALLBACK_THREAD.send(task));
            match has_finished.recv_timeout(if sent.is_some() { GRACE } else { Duration::ZERO }) {
                Err(RecvTimeoutError::Timeout) => Step::Stalled,
                _ => Step::Done,
            }
        });
    }
}
