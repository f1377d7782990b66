"""Erase records from all of history and from a clone's own files.

What a sync must know of a purge is in `memhtml._core.lineage.purges`, and the calls of git are in
`memhtml._core.git.rewriting`.
"""
