"""Each operation of the front ends, once: its request, its response and its advice.

An operation is ``async def name(fx, subject, request) -> Answer[Response]``, where the subject is a ``store``, a search
``index``, a journal (``book``) or a path. `requests` says how a request is declared. `operation.tool` also offers an
operation to agents, and `tools` runs those. Import the module that you need: this file imports none, so that a command
loads only its own.
"""
