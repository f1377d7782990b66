"""Which files are the same record, and what became of it. No other code decides that.

`ids` gives records their ids. `pairing` has the rule that matches the files before and after one commit, and `trails`
chains its answers through many commits. `tracer` follows a record to the tip, and `deeds` back to where it was written.
`versions` finds the records that are versions of one fact.
"""
