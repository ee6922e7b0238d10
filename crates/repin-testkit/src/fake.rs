//! A scripted HTTP server on loopback, for faults and for services that cannot run here.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

/// A request as the server got it.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The target without its query, still percent-encoded.
    pub path: String,
    pub query: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: String,
    /// How many requests came before it.
    pub index: usize,
    pub arrived: Instant,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// A parameter of the query, decoded.
    pub fn param(&self, name: &str) -> Option<String> {
        decoded(&self.query, name)
    }

    /// A field of a form in the body, decoded.
    pub fn field(&self, name: &str) -> Option<String> {
        decoded(&self.body, name)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

fn decoded(pairs: &str, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(pairs.as_bytes());
    pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

#[derive(Clone, Debug)]
pub struct Response {
    status: u16,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
    delay: Duration,
    manner: Manner,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Manner {
    Whole,
    Cut,
    Unsized,
    HangUp,
}

impl Response {
    pub fn status(status: u16) -> Self {
        let (headers, body) = (Vec::new(), Vec::new());
        Self { status, headers, body, delay: Duration::ZERO, manner: Manner::Whole }
    }

    /// Status 200 with this JSON.
    pub fn json(body: &Value) -> Self {
        Self::status(200).with_json(body)
    }

    /// Closes the connection without a word.
    pub fn hang_up() -> Self {
        Self { manner: Manner::HangUp, ..Self::status(0) }
    }

    pub fn with_json(self, body: &Value) -> Self {
        self.header("content-type", "application/json").body(body.to_string())
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Closes the connection half way through the body.
    pub fn cut(self) -> Self {
        Self { manner: Manner::Cut, ..self }
    }

    /// Announces no length, and ends the body by closing the connection.
    pub fn without_length(self) -> Self {
        Self { manner: Manner::Unsized, ..self }
    }
}

/// The server. It stops when dropped.
pub struct Fake {
    address: SocketAddr,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    requests: Mutex<Vec<Request>>,
    busy: AtomicUsize,
    busiest: AtomicUsize,
    stopped: AtomicBool,
}

impl Fake {
    /// Answers each request with `script`, on one thread for each connection.
    pub fn start(script: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::start_over(|socket| socket, script)
    }

    /// As [`Fake::start`], with each connection passed through `wrap`, such as for TLS.
    pub fn start_over<S: Read + Write>(
        wrap: impl Fn(TcpStream) -> S + Send + Sync + 'static,
        script: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Self {
        Self::listen(move |socket, state| serve(wrap(socket), state, &script))
    }

    /// A proxy that joins every `CONNECT` to this port of loopback, whatever host it names.
    pub fn tunnel(port: u16) -> Self {
        Self::listen(move |mut client, state| {
            read_request(&mut BufReader::new(&client), state)?;
            let mut server = TcpStream::connect(("127.0.0.1", port))?;
            server.set_nodelay(true)?;
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
            thread::spawn(move || io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Both)));
            io::copy(&mut server, &mut client).and(client.shutdown(Shutdown::Both))
        })
    }

    fn listen(serve: impl Fn(TcpStream, &State) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let address = listener.local_addr().expect("a bound port");
        let fake = Self { address, state: Arc::default() };
        let (state, serve) = (fake.state.clone(), Arc::new(serve));
        thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !state.stopped.load(SeqCst))
            {
                let (state, serve) = (state.clone(), serve.clone());
                thread::spawn(move || socket.set_nodelay(true).and(serve(socket, &state)));
            }
        });
        fake
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// `127.0.0.1:PORT`.
    pub fn host(&self) -> String {
        self.address.to_string()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.state.requests.lock().expect("no thread failed").clone()
    }

    /// The most requests that awaited their reply at one time.
    pub fn busiest(&self) -> usize {
        self.state.busiest.load(SeqCst)
    }
}

impl Drop for Fake {
    fn drop(&mut self) {
        self.state.stopped.store(true, SeqCst);
        // Wakes the listener, so that it sees the flag.
        let _ = TcpStream::connect(self.address);
    }
}

fn serve(
    stream: impl Read + Write,
    state: &State,
    script: &impl Fn(&Request) -> Response,
) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let request = read_request(&mut stream, state)?;
        state.busiest.fetch_max(state.busy.fetch_add(1, SeqCst) + 1, SeqCst);
        let Response { status, headers, mut body, delay, manner } = script(&request);
        thread::sleep(delay);
        state.busy.fetch_sub(1, SeqCst);
        if manner == Manner::HangUp {
            return Ok(());
        }
        let mut bytes = format!("HTTP/1.1 {status} Scripted\r\n").into_bytes();
        for (name, value) in headers {
            write!(bytes, "{name}: {value}\r\n")?;
        }
        if manner != Manner::Unsized {
            write!(bytes, "content-length: {}\r\n", body.len())?;
        }
        if request.method == "HEAD" {
            body.clear();
        } else if manner == Manner::Cut {
            body.truncate(body.len() / 2);
        }
        stream.get_mut().write_all(&[&bytes, &b"\r\n"[..], &body].concat())?;
        stream.get_mut().flush()?;
        if manner != Manner::Whole {
            return Ok(());
        }
    }
}

fn read_request(stream: &mut impl BufRead, state: &State) -> io::Result<Request> {
    // A TLS greeting has no line end to wait for.
    let is_http = stream.fill_buf()?.first().is_some_and(u8::is_ascii_uppercase);
    if !is_http || state.stopped.load(SeqCst) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut lines = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next().unwrap_or_default();
    let mut words = first.split(' ');
    let (method, target) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let headers = lines.filter_map(|line| {
        line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
    });
    let mut request = Request {
        method: method.to_owned(),
        path: path.to_owned(),
        query: query.to_owned(),
        headers: headers.collect(),
        body: String::new(),
        index: 0,
        arrived: Instant::now(),
    };
    let length = request.header("content-length").and_then(|length| length.parse().ok());
    stream.take(length.unwrap_or(0)).read_to_string(&mut request.body)?;
    let mut requests = state.requests.lock().expect("no thread failed");
    request.index = requests.len();
    requests.push(request.clone());
    Ok(request)
}
