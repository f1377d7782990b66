"""Input for the commands that read ops."""

import json


def write(title, body=None, **fields):
    return {"op": "write", "title": title, "type": "semantic", "body": body or f"{title} holds.", **fields}


def jsonl(*ops):
    return "".join(json.dumps(op, ensure_ascii=False) + "\n" for op in ops)


def problem(ran):
    """The exit status and code of a run that failed, and said what to do."""
    assert ran.envelope["error"] and ran.envelope["suggestions"]
    return ran.status, ran.envelope["code"]
