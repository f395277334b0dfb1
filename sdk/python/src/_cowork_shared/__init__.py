"""Private, and on the standard library alone.

This is not inside `cowork_harness`, because a project's own copy of the older `cowork_harness.py` may hide that package.
"""
