//! A plain HTTP proxy in front of a cluster's API server, which can misbehave on cue.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use super::{Cluster, ClusterApi};
use crate::listener::Listener;

/// What becomes of one request.
pub enum Fate {
    /// It is passed on, as an administrator's.
    Pass,
    /// It is answered with 429.
    Throttle,
    /// It takes effect, and the client never hears of that.
    LoseAnswer,
}

/// Needs no credentials.
pub struct Front {
    listener: Listener,
    lost: Arc<AtomicUsize>,
}

impl Front {
    /// `rule` is given each request's method, and its path with the query.
    pub fn start(
        cluster: &Cluster,
        rule: impl Fn(&str, &str) -> Fate + Send + Sync + 'static,
    ) -> Self {
        let (api, lost) = (cluster.api().clone(), Arc::new(AtomicUsize::new(0)));
        let count = Arc::clone(&lost);
        Self { listener: Listener::start(move |stream| serve(stream, &api, &rule, &count)), lost }
    }

    /// Its base URL.
    pub fn url(&self) -> String {
        format!("http://{}", self.listener.address)
    }

    /// How many requests have taken effect unanswered.
    pub fn answers_lost(&self) -> usize {
        self.lost.load(Ordering::SeqCst)
    }
}

fn serve(
    mut stream: TcpStream,
    api: &ClusterApi,
    rule: &impl Fn(&str, &str) -> Fate,
    lost: &AtomicUsize,
) -> io::Result<()> {
    let mut reader = BufReader::new(stream.try_clone()?);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let header =
        |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let first: Vec<_> = head.iter().take(1).flat_map(|line| line.split(' ')).collect();
    let [method, path, _] = first[..] else { return Ok(()) };
    let mut body = vec![0; header("content-length: ").parse().unwrap_or(0)];
    reader.read_exact(&mut body)?;

    let fate = rule(method, path);
    if let Fate::Throttle = fate {
        return stream.write_all(
            b"HTTP/1.1 429 Slow down\r\nconnection: close\r\ncontent-length: 0\r\n\r\n",
        );
    }
    let request = api.request(method.parse().map_err(io::Error::other)?, path).body(body);
    let request = request.header("content-type", header("content-type: "));
    let mut answer = request.send().map_err(io::Error::other)?;
    if let Fate::LoseAnswer = fate {
        lost.fetch_add(1, Ordering::SeqCst);
        return io::copy(&mut reader, &mut io::sink()).map(drop);
    }
    write!(stream, "HTTP/1.1 {}\r\nconnection: close\r\n\r\n", answer.status())?;
    io::copy(&mut answer, &mut stream).map(drop)
}
