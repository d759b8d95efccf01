//! The official JavaScript client, in a page that Chromium loads.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::thread;

use tempfile::TempDir;

use crate::support::{Process, Server, chromium, tool};

/// `page.js` and the client, as one document.
fn page() -> String {
    let bundle = Command::new("node")
        .arg(tool("node/node_modules/esbuild-wasm/bin/esbuild"))
        .args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/page.js"), "--bundle"])
        .env("NODE_PATH", tool("node/node_modules"))
        .output()
        .unwrap();
    assert!(bundle.status.success(), "{}", String::from_utf8_lossy(&bundle.stderr));
    format!("<meta charset=utf-8><script>{}</script>", String::from_utf8(bundle.stdout).unwrap())
}

/// Serves `page` at every path, and returns its origin.
fn host(page: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            _ = write!(stream, "HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{page}");
        }
    });
    origin
}

fn visit(origin: &str, server: &Server) -> String {
    let profile = TempDir::new().unwrap();
    let url = format!("{origin}/#{}", server.websocket_url());
    // Without a debugging port it would leave as soon as the page has loaded.
    Process::spawn(chromium(profile.path()).args(["--remote-debugging-port=0", &url]))
        .wait_for_log("outcome: ")
}

#[test]
#[ignore = "needs Chromium and Node; run scripts/test"]
fn a_page_connects_only_from_an_allowed_origin() {
    let page = page();
    let [allowed, foreign] = [page.clone(), page].map(host);
    let config = format!(
        "websocket = {{ port = -1, handshake_timeout = '30s', allowed_origins = ['{allowed}'] }}
         user = [{{ name = 'page', password = 'secret' }}]"
    );
    let server = Server::tempo().config(&config).start();
    assert!(visit(&allowed, &server).starts_with("all answered"));
    assert!(visit(&foreign, &server).starts_with("failed"));
    server.wait_for_log(&format!("the origin \"{foreign}\" is not in allowed_origins"));
}
