"""A model on localhost that follows a script, in the wire format of each client's provider."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Call(NamedTuple):
    tool: str
    arguments: dict


class Model(ThreadingHTTPServer):
    """Answers each request that declares tools with the next call of its script, and then with plain text.

    Those requests are kept in ``requests``. The others, such as one for a title, do not move the script on.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.follow()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def follow(self, *calls):
        self.script, self.requests = list(calls), []

    def next_call(self, request):
        if not request.get("tools"):
            return None
        self.requests.append(request)
        return self.script.pop(0) if self.script else None


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        wire = next((wire for ending, wire in _WIRES.items() if path.endswith(ending)), None)
        if wire is None:
            self.send_error(404)
            return
        call = self.server.next_call(request)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in wire(call, f"call_{len(self.server.requests)}"):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        if wire is _chat_completions:
            self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        pass


def _messages(call, id):
    usage = {"input_tokens": 1, "output_tokens": 1}
    if call:
        block = {"type": "tool_use", "id": id, "name": call.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": "scripted", "content": []}
    return [
        {"type": "message_start", "message": message | {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use" if call else "end_turn"},
            "usage": usage,
        },
        {"type": "message_stop"},
    ]


def _responses(call, id):
    if call:
        namespace, _, name = call.tool.partition(".")
        item = {"type": "function_call", "namespace": namespace, "name": name, "call_id": id}
        item["arguments"] = json.dumps(call.arguments)
    else:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    return [
        {"type": "response.created", "response": {"id": id}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": id, "usage": usage}},
    ]


def _generate_content(call, id):
    part = {"functionCall": {"name": call.tool, "args": call.arguments}} if call else {"text": "Done."}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


def _chat_completions(call, id):
    delta = {"content": "Done."}
    if call:
        function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
        delta = {"tool_calls": [{"index": 0, "id": id, "type": "function", "function": function}]}
    return [
        {"id": id, "choices": [{"index": 0, "delta": delta | {"role": "assistant"}}]},
        {"id": id, "choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}]},
    ]


_WIRES = {
    "/v1/messages": _messages,
    "/v1/responses": _responses,
    ":streamGenerateContent": _generate_content,
    "/v1/chat/completions": _chat_completions,
}
