//! A program's input, which the user types into a box under the cell.

use super::outbox::Outbox;
use super::sockets::Endpoint;
use crate::base::{Interrupt, POLL_INTERVAL, Result};
use jupyter_protocol::{InputRequest, JupyterMessage, JupyterMessageContent};
use std::sync::mpsc::RecvTimeoutError;

/// What a console sends for Ctrl-D.
const END_OF_INPUT: &str = "\x04";

/// One line, or nothing at the end of the input.
pub fn ask(stdin: &Endpoint, outbox: &Outbox, interrupt: &Interrupt) -> Result<Vec<u8>> {
    let may_ask =
        |cell: &JupyterMessage| matches!(&cell.content, JupyterMessageContent::ExecuteRequest(it) if it.allow_stdin);
    let Some(cell) = outbox.cell().filter(may_ask) else { return Ok(Vec::new()) };
    // A reply may have come too late for an earlier, interrupted request.
    stdin.received.try_iter().for_each(drop);
    outbox.flush();
    let _ =
        stdin.to_send.send(JupyterMessage::new(InputRequest { prompt: String::new(), password: false }, Some(&cell)));
    loop {
        interrupt.check()?;
        match stdin.received.recv_timeout(POLL_INTERVAL).map(|message| message.content) {
            Ok(JupyterMessageContent::InputReply(reply)) if reply.value != END_OF_INPUT => {
                return Ok(format!("{}\n", reply.value).into());
            }
            Ok(JupyterMessageContent::InputReply(_)) | Err(RecvTimeoutError::Disconnected) => return Ok(Vec::new()),
            _ => {}
        }
    }
}
