//! Answers to the requests on the shell socket.

use super::outbox::Outbox;
use super::sockets::{Shell, kernel_info, shut_down};
use crate::script::Image;
use crate::session::{Completeness, Ending, Failure, Session, Shown};
use jupyter_protocol::JupyterMessageContent as Content;
use jupyter_protocol::{
    CommClose, CommInfoReply, CompleteReply, ErrorOutput, ExecuteInput, ExecuteReply, ExecuteRequest, ExecuteResult,
    ExecutionCount, ExpressionResult, HistoryReply, InspectReply, IsCompleteReply, JupyterMessage, Media, MediaType,
    Payload, ReplyError, ReplyStatus, Status, UnknownMessage,
};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub struct Kernel<'a> {
    session: &'a mut Session,
    outbox: Arc<Outbox>,
    shell: Shell,
    count: ExecutionCount,
    /// The requests that were waiting when a cell failed or was stopped. Their cells do not run.
    behind_failure: VecDeque<JupyterMessage>,
}

impl<'a> Kernel<'a> {
    pub fn new(session: &'a mut Session, outbox: Arc<Outbox>, shell: Shell) -> Self {
        Self { session, outbox, shell, count: ExecutionCount::new(0), behind_failure: VecDeque::new() }
    }

    pub fn serve(mut self) {
        loop {
            let abandoned = self.behind_failure.pop_front();
            let may_run = abandoned.is_none();
            let Some(request) = abandoned.or_else(|| self.shell.socket.received.recv().ok()) else { return };
            // An interrupt from here on is meant for this request, since the client can now see it running.
            self.session.workspace().environment().interrupt.clear();
            self.shell.was_interrupted.store(false, Relaxed);
            self.outbox.publish(Status::busy(), &request);
            if let Some(reply) = self.answer(&request, may_run) {
                let _ = self.shell.socket.to_send.send(JupyterMessage::new(reply, Some(&request)));
            }
            self.outbox.publish(Status::idle(), &request);
        }
    }

    fn answer(&mut self, request: &JupyterMessage, may_run: bool) -> Option<Content> {
        Some(match &request.content {
            Content::ExecuteRequest(cell) if may_run => self.execute(cell, request).into(),
            // With an execution count in its reply, a cell would look as if it had run.
            Content::ExecuteRequest(_) => {
                UnknownMessage { msg_type: "execute_reply".into(), content: serde_json::json!({"status": "aborted"}) }
                    .into()
            }
            Content::CompleteRequest(asked) => self.complete(&asked.code, asked.cursor_pos).into(),
            Content::InspectRequest(asked) => self.inspect(&asked.code, asked.cursor_pos).into(),
            Content::IsCompleteRequest(asked) => match self.session.completeness(&asked.code) {
                Completeness::Complete => IsCompleteReply::complete().into(),
                Completeness::Incomplete => IsCompleteReply::incomplete(String::new()).into(),
                Completeness::Invalid => IsCompleteReply::invalid().into(),
            },
            Content::KernelInfoRequest(_) => kernel_info().into(),
            Content::HistoryRequest(_) => HistoryReply::default().into(),
            Content::CommInfoRequest(_) => CommInfoReply::default().into(),
            // The protocol has a comm that nobody serves closed at once.
            Content::CommOpen(comm) => {
                self.outbox.publish(CommClose { comm_id: comm.comm_id.clone(), ..CommClose::default() }, request);
                return None;
            }
            Content::ShutdownRequest(shutdown) => shut_down(shutdown.restart).into(),
            _ => return None,
        })
    }

    fn execute(&mut self, cell: &ExecuteRequest, request: &JupyterMessage) -> ExecuteReply {
        let is_counted = cell.store_history && !cell.silent;
        if is_counted {
            self.count.increment();
        }
        let (outbox, execution_count) = (self.outbox.clone(), self.count);
        let publish = |content: Content| {
            if !cell.silent {
                outbox.publish(content, request);
            }
        };
        publish(ExecuteInput { code: cell.code.clone(), execution_count }.into());
        outbox.send_output_to((!cell.silent).then_some(request));
        let ending = match is_counted {
            true => self.session.enter_cell(&cell.code, execution_count.value(), cell_id(request)),
            false => self.session.enter(&cell.code),
        };
        let goes_on = matches!(ending, Ending::Done(_)) && !self.shell.was_interrupted.load(Relaxed);
        if !goes_on && cell.stop_on_error && !cell.silent {
            self.behind_failure.extend(self.shell.socket.received.try_iter());
        }
        let failure = match ending {
            Ending::Done(shown) => {
                if let Some(shown) = shown {
                    // Left as `None`, this field would be sent as a null, which the protocol forbids.
                    let transient = Some(Default::default());
                    publish(ExecuteResult { transient, ..ExecuteResult::new(execution_count, bundle(shown)) }.into());
                }
                outbox.send_output_to(None);
                let asked = cell.user_expressions.iter().flatten();
                let user_expressions = Some(asked.map(|(name, code)| (name.clone(), self.evaluate(code))).collect());
                return ExecuteReply { user_expressions, ..self.reply(ReplyStatus::Ok) };
            }
            Ending::Exit(None | Some(0)) => {
                self.session
                    .workspace()
                    .environment()
                    .console
                    .notice("the kernel has ended, and its variables are gone");
                shut_down(false);
                let payload = vec![Payload::AskExit { keepkernel: false }];
                return ExecuteReply { payload, ..self.reply(ReplyStatus::Ok) };
            }
            Ending::Exit(Some(status)) => Failure::new("exit", format!("exit status {status}"), &Default::default()),
            Ending::Failed(failure) => failure,
        };
        let error = reply_error(failure);
        let ReplyError { ename, evalue, traceback } = error.clone();
        publish(ErrorOutput { ename, evalue, traceback }.into());
        ExecuteReply { error: Some(error.into()), ..self.reply(ReplyStatus::Error) }
    }

    /// One of the expressions whose values a client wants with a cell's reply.
    fn evaluate(&mut self, code: &str) -> ExpressionResult {
        let shown = match self.session.enter(code) {
            Ending::Done(shown) => shown,
            Ending::Exit(_) => None,
            Ending::Failed(failure) => {
                let ReplyError { ename, evalue, traceback } = reply_error(failure);
                return ExpressionResult::Error { ename, evalue, traceback };
            }
        };
        ExpressionResult::Ok { data: bundle(shown.unwrap_or_default()), metadata: Default::default() }
    }

    fn reply(&self, status: ReplyStatus) -> ExecuteReply {
        let user_expressions = Some(Default::default());
        ExecuteReply { status, execution_count: self.count, user_expressions, ..ExecuteReply::default() }
    }

    fn complete(&self, code: &str, cursor: usize) -> CompleteReply {
        let before = &code[..byte_offset(code, cursor)];
        let completions = self.session.complete(before);
        CompleteReply {
            cursor_start: before[..completions.start].chars().count(),
            cursor_end: before.chars().count(),
            matches: completions.candidates,
            ..CompleteReply::default()
        }
    }

    fn inspect(&self, code: &str, cursor: usize) -> InspectReply {
        let text = self.session.inspect(code, byte_offset(code, cursor));
        let found = text.is_some();
        InspectReply { found, data: Media::new(text.map(MediaType::Plain).into_iter().collect()), ..Default::default() }
    }
}

/// JupyterLab, Notebook and VS Code name the cell that a request comes from.
fn cell_id(request: &JupyterMessage) -> Option<&str> {
    request.metadata["cellId"].as_str().filter(|id| !id.is_empty())
}

fn reply_error(Failure { kind, report, .. }: Failure) -> ReplyError {
    let traceback = format!("error: {report}").lines().map(String::from).collect();
    ReplyError { ename: kind, evalue: report.lines().next().unwrap_or_default().into(), traceback }
}

/// The protocol counts characters.
fn byte_offset(code: &str, cursor: usize) -> usize {
    code.char_indices().nth(cursor).map_or(code.len(), |(offset, _)| offset)
}

fn bundle(Shown { text, html, image }: Shown) -> Media {
    match image {
        Some(image) => image_bundle(image, &text),
        None => Media::new([MediaType::Plain(text)].into_iter().chain(html.map(MediaType::Html)).collect()),
    }
}

pub fn image_bundle(image: Image, text: &str) -> Media {
    let picture = MediaType::Png(data_encoding::BASE64.encode(&image.png));
    Media::new(vec![MediaType::Plain(text.into()), picture])
}
