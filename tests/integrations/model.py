"""A model on localhost that answers Anthropic's Messages API from a script."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def scripted_model(calls):
    """Gives the options of a client, and the tool results that it has sent.

    Each answer is the next of ``calls``, which are pairs of a tool's name and its input. The last is a text.
    """
    results, script = [], list(calls)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            last = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
            results.extend(
                block for block in last if isinstance(block, dict) and block["type"] == "tool_result"
            )
            block = {"type": "text", "text": "Done."}
            if script:
                name, given = script.pop(0)
                block = {"type": "tool_use", "id": f"toolu_{len(results)}", "name": name, "input": given}
            message = {
                "id": f"msg_{len(results)}",
                "type": "message",
                "role": "assistant",
                "model": "scripted",
                "content": [block],
                "stop_reason": "end_turn" if block["type"] == "text" else "tool_use",
                "usage": {"input_tokens": 1, "output_tokens": 1},
            }
            body = json.dumps(message).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        serving = threading.Thread(target=server.serve_forever, args=[0.01])
        serving.start()
        try:
            yield (
                {"base_url": f"http://127.0.0.1:{server.server_port}", "api_key": "none", "max_retries": 0},
                results,
            )
        finally:
            server.shutdown()
            serving.join()
