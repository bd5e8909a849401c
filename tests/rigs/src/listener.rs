//! A free loopback port, with a thread for each connection.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

/// Accepts from the moment it exists, so no test has to wait for it.
pub(crate) struct Listener {
    pub(crate) address: SocketAddr,
    stopped: Arc<AtomicBool>,
}

impl Listener {
    /// Errors from `serve` are ignored: the client sees them, and it is the client under test.
    pub(crate) fn start(
        serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let listener = Self { address: socket.local_addr().unwrap(), stopped: Arc::default() };
        let (stopped, serve) = (listener.stopped.clone(), Arc::new(serve));
        thread::spawn(move || {
            for stream in socket.incoming().flatten() {
                if stopped.load(Ordering::SeqCst) {
                    break;
                }
                let serve = serve.clone();
                thread::spawn(move || serve(stream));
            }
        });
        listener
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        // Wakes the accepting thread.
        let _ = TcpStream::connect(self.address);
    }
}

/// Accepts connections, and never answers.
pub struct SilentServer(Listener);

impl SilentServer {
    /// Listens on a free port.
    pub fn start() -> Self {
        Self(Listener::start(|mut stream| io::copy(&mut stream, &mut io::sink()).map(drop)))
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.0.address
    }
}
