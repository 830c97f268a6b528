//! Messages on their way to the IOPub socket, in order.

use crate::base::{Stream, text::byte_size};
use jupyter_protocol::{DisplayData, JupyterMessage, JupyterMessageContent, Media, Stdio, StreamContent};
use parking_lot::{Condvar, Mutex};
use std::time::Duration;
use tokio::sync::Notify;

/// Jupyter drops output that comes in too many messages, so text gathers for this long after each.
const GATHERING: Duration = Duration::from_millis(30);
/// A script that has printed this much more than was sent waits.
const MOST_BYTES_WAITING: usize = 1 << 20;

/// A browser that is sent more than this for one cell is slow to answer the stop button.
const MOST_BYTES_SHOWN: usize = 1 << 20;
const MOST_LINES_SHOWN: usize = 20_000;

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
    /// What the cell has shown of stdout and of stderr.
    shown: [Amount; 2],
    /// The request of the cell that output belongs to, or `None` while it is to be dropped.
    cell: Option<JupyterMessage>,
}

#[derive(Default)]
struct Amount {
    bytes: usize,
    lines: usize,
    is_cut: bool,
}

impl Amount {
    /// Adds as much of `text` as the limits allow, and returns that. `None` once something has been cut off.
    fn add<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let fitting = &text[..text.floor_char_boundary(MOST_BYTES_SHOWN - self.bytes)];
        let length = fitting.split_inclusive('\n').take(MOST_LINES_SHOWN - self.lines).map(str::len).sum();
        let kept = (!self.is_cut).then(|| &text[..length])?;
        (self.bytes, self.lines) = (self.bytes + length, self.lines + kept.matches('\n').count());
        self.is_cut = length < text.len();
        Some(kept)
    }
}

impl Outbox {
    pub fn send_output_to(&self, cell: Option<&JupyterMessage>) {
        let mut queue = self.queue.lock();
        (queue.cell, queue.shown) = (cell.cloned(), Default::default());
    }

    pub fn cell(&self) -> Option<JupyterMessage> {
        self.queue.lock().cell.clone()
    }

    /// Waits until all that was printed is on its way.
    pub fn flush(&self) {
        self.urgent.notify_one();
        self.emptied.wait_while(&mut self.queue.lock(), |queue| !queue.messages.is_empty());
    }

    pub fn publish(&self, content: impl Into<JupyterMessageContent>, request: &JupyterMessage) {
        self.queue.lock().messages.push(broadcast(content, request));
        self.filled.notify_one();
        self.urgent.notify_one();
    }

    pub fn display(&self, data: Media) {
        if let Some(cell) = self.cell() {
            self.publish(DisplayData::new(data), &cell);
        }
    }

    pub fn print(&self, stream: Stream, text: &str) {
        let Some(kept) = self.queue.lock().shown[usize::from(stream == Stream::Err)].add(text) else { return };
        self.send_text(stream, kept);
        if kept.len() < text.len() {
            let limit = format!("{MOST_LINES_SHOWN} lines or {}", byte_size(MOST_BYTES_SHOWN as u64));
            let advice = "capture(|| work) keeps all of it as a string";
            self.send_text(
                Stream::Err,
                &format!("note: a cell shows {limit} of output, and drops the rest; {advice}\n"),
            );
        }
    }

    fn send_text(&self, stream: Stream, text: &str) {
        let mut queue = self.queue.lock();
        self.emptied.wait_while(&mut queue, |queue| queue.text_bytes > MOST_BYTES_WAITING);
        let Queue { messages, text_bytes, cell: Some(cell), .. } = &mut *queue else { return };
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
