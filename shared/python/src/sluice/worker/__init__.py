"""The worker. Tasks run in runner processes, and only the supervisor holds their leases.

So nothing that a task does can stop a heartbeat: not holding the GIL, nor blocking the event loop, nor crashing.
"""
