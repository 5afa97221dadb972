"""A small job's time goes on Python's calls, so tests count those."""

import sys


def count_calls(job):
    """Those that the package makes, to any function, once kernels are loaded and caches filled."""
    events = []

    def note(frame, event, _):
        caller = frame.f_back if event == "call" else frame
        if event in ("call", "c_call") and caller and "quincunx" in caller.f_globals["__name__"]:
            events.append(event)

    job()
    sys.setprofile(note)
    try:
        job()
    finally:
        sys.setprofile(None)
    return len(events)
