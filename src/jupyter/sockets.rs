//! The five sockets, and the requests that must be answered while a cell runs.

use super::outbox::Outbox;
use crate::base::Interrupt;
use anyhow::{Context, Result};
use jupyter_protocol::{
    CodeMirrorMode, ConnectionInfo, Header, HistoryRequest, InterruptReply, JupyterMessage, JupyterMessageContent,
    KernelInfoReply, LanguageInfo, ReplyStatus, ShutdownReply, Status,
};
use jupyter_zmq_client::{self as zmq, Connection, KernelControlConnection, KernelIoPubConnection, RuntimeError};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use zeromq::{SocketRecv, SocketSend};

/// How long the last messages have to leave before the process ends.
const FAREWELL: Duration = Duration::from_millis(50);

/// The session's end of a socket.
pub struct Endpoint {
    pub received: mpsc::Receiver<JupyterMessage>,
    pub to_send: UnboundedSender<JupyterMessage>,
}

impl Endpoint {
    fn over(socket: Connection<zeromq::RouterSocket>, runtime: &tokio::runtime::Runtime) -> Self {
        let (outgoing, incoming) = socket.split();
        let ((to_session, received), (to_send, from_session)) = (mpsc::channel(), unbounded_channel());
        runtime.spawn(receive_all(incoming, to_session));
        runtime.spawn(send_all(outgoing, from_session));
        Self { received, to_send }
    }
}

pub struct Shell {
    pub socket: Endpoint,
    /// Set by each interrupt. It outlasts one that `tune` has answered by returning its results so far.
    pub was_interrupted: Arc<AtomicBool>,
}

/// Binds the sockets, and serves them on a new thread. Returns the shell and the stdin socket.
pub fn listen(connection: ConnectionInfo, outbox: Arc<Outbox>, interrupt: Interrupt) -> Result<(Shell, Endpoint)> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let id = format!("rhai-cuda-{}", JupyterMessage::from(Status::starting()).header.msg_id);
    let sockets = runtime.block_on(async {
        tokio::try_join!(
            zmq::create_kernel_shell_connection(&connection, &id),
            zmq::create_kernel_control_connection(&connection, &id),
            zmq::create_kernel_iopub_connection(&connection, &id),
            zmq::create_kernel_heartbeat_connection(&connection),
            zmq::create_kernel_stdin_connection(&connection, &id),
        )
    });
    let (shell, control, iopub, heartbeat, stdin) = sockets.context("cannot listen on the kernel's ports")?;
    let (socket, stdin) = (Endpoint::over(shell, &runtime), Endpoint::over(stdin, &runtime));
    runtime.spawn(publish(iopub, outbox.clone()));
    runtime.spawn(echo(heartbeat.socket));
    let was_interrupted = Arc::<AtomicBool>::default();
    let flag = was_interrupted.clone();
    let stop = move || {
        flag.store(true, Relaxed);
        interrupt.raise();
    };
    std::thread::spawn(move || runtime.block_on(serve_control(control, &outbox, stop)));
    Ok((Shell { socket, was_interrupted }, stdin))
}

/// Ends the process soon, whatever its threads are doing. The worker follows by itself.
pub fn shut_down(restart: bool) -> ShutdownReply {
    std::thread::spawn(|| {
        std::thread::sleep(FAREWELL);
        std::process::exit(0)
    });
    ShutdownReply { restart, ..ShutdownReply::default() }
}

/// The next message that is well formed and rightly signed.
async fn next_request(connection: &mut Connection<impl SocketRecv>) -> JupyterMessage {
    loop {
        match read(connection).await {
            Ok(request) => return request,
            // A client has gone.
            Err(RuntimeError::ZmqError(_)) => tokio::task::yield_now().await,
            Err(RuntimeError::VerifyError(_)) => eprintln!("rhai-cuda: ignored a message with a bad signature"),
            Err(error) => eprintln!("rhai-cuda: ignored a message: {error}"),
        }
    }
}

/// As `Connection::read`, which refuses requests that leave out a field that the protocol gives a default.
async fn read(connection: &mut Connection<impl SocketRecv>) -> Result<JupyterMessage, RuntimeError> {
    let raw = zmq::RawMessage::from_multipart(connection.socket.recv().await?, &connection.mac)?;
    let header: Header = serde_json::from_slice(&raw.jparts[0])?;
    let mut fields: serde_json::Map<_, _> = serde_json::from_slice(&raw.jparts[3])?;
    if header.msg_type == "execute_request" {
        fields.entry("silent").or_insert(false.into());
        fields.entry("store_history").or_insert(true.into());
    }
    let content = match header.msg_type.as_str() {
        "history_request" => HistoryRequest::default().into(),
        kind => JupyterMessageContent::from_type_and_content(kind, fields.into())?,
    };
    let metadata = serde_json::from_slice(&raw.jparts[2])?;
    Ok(JupyterMessage { header, metadata, ..JupyterMessage::new(content, None) }
        .with_zmq_identities(raw.zmq_identities))
}

async fn receive_all(mut socket: zmq::RouterRecvConnection, session: mpsc::Sender<JupyterMessage>) {
    while session.send(next_request(&mut socket).await).is_ok() {}
}

async fn send_all(mut socket: zmq::RouterSendConnection, mut messages: UnboundedReceiver<JupyterMessage>) {
    while let Some(message) = messages.recv().await {
        let _client_may_be_gone = socket.send(message).await;
    }
}

async fn serve_control(mut control: KernelControlConnection, outbox: &Outbox, stop: impl Fn()) {
    loop {
        let request = next_request(&mut control).await;
        let reply: JupyterMessageContent = match &request.content {
            JupyterMessageContent::InterruptRequest(_) => {
                stop();
                InterruptReply::new().into()
            }
            JupyterMessageContent::ShutdownRequest(shutdown) => shut_down(shutdown.restart).into(),
            JupyterMessageContent::KernelInfoRequest(_) => kernel_info().into(),
            _ => continue,
        };
        outbox.publish(Status::busy(), &request);
        let _client_may_be_gone = control.send(JupyterMessage::new(reply, Some(&request))).await;
        outbox.publish(Status::idle(), &request);
    }
}

async fn publish(mut iopub: KernelIoPubConnection, outbox: Arc<Outbox>) {
    loop {
        let mut ends_with_text = false;
        for message in outbox.take().await {
            ends_with_text = matches!(message.content, JupyterMessageContent::StreamContent(_));
            let _nobody_may_listen = iopub.send(message).await;
            // The socket's own task writes it out; without a turn, its queue would overflow.
            tokio::task::yield_now().await;
        }
        if ends_with_text {
            outbox.gather().await;
        }
    }
}

async fn echo(mut heartbeat: zeromq::RepSocket) {
    loop {
        match heartbeat.recv().await {
            Ok(ping) => _ = heartbeat.send(ping).await,
            Err(_) => tokio::task::yield_now().await,
        }
    }
}

pub fn kernel_info() -> KernelInfoReply {
    let version = env!("CARGO_PKG_VERSION");
    KernelInfoReply {
        status: ReplyStatus::Ok,
        protocol_version: "5.3".into(),
        implementation: "rhai-cuda".into(),
        implementation_version: version.into(),
        // No editor knows Rhai or CUDA. This mode colours C++ and names such as `__global__`, and gets past `#{`.
        language_info: LanguageInfo {
            name: "rhai".into(),
            version: "1".into(),
            mimetype: Some("text/x-objectivec++".into()),
            file_extension: Some(".rhai".into()),
            pygments_lexer: Some("rust".into()),
            codemirror_mode: Some(CodeMirrorMode::Simple("Objective-C++".into())),
            nbconvert_exporter: Some("script".into()),
        },
        banner: format!("rhai-cuda {version}. A cell is Rhai or CUDA C++; :help says more."),
        help_links: Vec::new(),
        debugger: false,
        error: None,
    }
}
