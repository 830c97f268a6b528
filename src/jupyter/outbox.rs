//! Messages on their way to the IOPub socket, in order.

use crate::base::Stream;
use jupyter_protocol::{DisplayData, JupyterMessage, JupyterMessageContent, Media, Stdio, StreamContent};
use parking_lot::{Condvar, Mutex};
use std::time::Duration;
use tokio::sync::Notify;

/// Jupyter drops output that comes in too many messages, so text gathers for this long after each.
const GATHERING: Duration = Duration::from_millis(30);
/// A script that has printed this much more than was sent waits.
const MOST_BYTES_WAITING: usize = 1 << 20;

#[derive(Default)]
pub struct Outbox {
    queue: Mutex<Queue>,
    filled: Notify,
    /// Something other than text is waiting, which ends the gathering.
    urgent: Notify,
    emptied: Condvar,
}

#[derive(Default)]
struct Queue {
    messages: Vec<JupyterMessage>,
    text_bytes: usize,
    /// The request of the cell that output belongs to, or `None` while it is to be dropped.
    cell: Option<JupyterMessage>,
}

impl Outbox {
    pub fn send_output_to(&self, cell: Option<&JupyterMessage>) {
        self.queue.lock().cell = cell.cloned();
    }

    pub fn publish(&self, content: impl Into<JupyterMessageContent>, request: &JupyterMessage) {
        self.queue.lock().messages.push(broadcast(content, request));
        self.filled.notify_one();
        self.urgent.notify_one();
    }

    pub fn display(&self, data: Media) {
        let cell = self.queue.lock().cell.clone();
        if let Some(cell) = cell {
            self.publish(DisplayData::new(data), &cell);
        }
    }

    pub fn print(&self, stream: Stream, text: &str) {
        let mut queue = self.queue.lock();
        self.emptied.wait_while(&mut queue, |queue| queue.text_bytes > MOST_BYTES_WAITING);
        let Queue { messages, text_bytes, cell: Some(cell) } = &mut *queue else { return };
        *text_bytes += text.len();
        let (is_stdout, content) = match stream {
            Stream::Out => (true, StreamContent::stdout as fn(&str) -> StreamContent),
            Stream::Err => (false, StreamContent::stderr as _),
        };
        match messages.last_mut().map(|message| &mut message.content) {
            Some(JupyterMessageContent::StreamContent(last)) if matches!(last.name, Stdio::Stdout) == is_stdout => {
                last.text.push_str(text);
            }
            _ => messages.push(broadcast(content(text), cell)),
        }
        self.filled.notify_one();
    }

    /// Waits for messages, and takes them all.
    pub async fn take(&self) -> Vec<JupyterMessage> {
        self.filled.notified().await;
        let mut queue = self.queue.lock();
        queue.text_bytes = 0;
        self.emptied.notify_all();
        std::mem::take(&mut queue.messages)
    }

    /// Lets more text arrive.
    pub async fn gather(&self) {
        let _either_way = tokio::time::timeout(GATHERING, self.urgent.notified()).await;
    }
}

/// A reply's routing frames would be a broadcast's topic.
fn broadcast(content: impl Into<JupyterMessageContent>, request: &JupyterMessage) -> JupyterMessage {
    JupyterMessage::new(content, Some(request)).with_zmq_identities(Vec::new())
}
