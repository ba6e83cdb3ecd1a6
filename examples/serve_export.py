"""Serving an exported policy over HTTP. This needs TensorFlow, but not graphrl.

    python examples/serve_export.py EXPORT [PORT]
    curl -d '{"obs": [[0.0, 0.1, 0.0, -0.1]]}' http://127.0.0.1:8000

A request has a batch for each input that the export's graphrl.json lists. The response has `action`, and for a
recurrent policy the `state` to send next time.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import tensorflow as tf


def make_server(export: Path, port: int) -> HTTPServer:
    inputs = json.loads((export / "graphrl.json").read_text())["inputs"]
    model = tf.saved_model.load(str(export))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            try:
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                batch = {
                    name: tf.ensure_shape(tf.constant(request[name], spec["dtype"]), spec["shape"])
                    for name, spec in inputs.items()
                }
                outputs = model.signatures["serving_default"](**batch)
                status, answer = 200, {name: value.numpy().tolist() for name, value in outputs.items()}
            except (KeyError, TypeError, ValueError, tf.errors.OpError):
                status, answer = 400, {"error": "Send JSON with these inputs.", "inputs": inputs}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    return HTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    with make_server(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 8000) as server:
        print(f"Serving on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
