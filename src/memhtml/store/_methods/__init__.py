"""The methods of `Store`, by subject. Each checks its arguments and hands on to the folder of that subject.

A method imports what only it needs, so that a command does not pay for the others as it starts.
"""
