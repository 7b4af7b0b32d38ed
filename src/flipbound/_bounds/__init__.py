"""`bounds`: label-flip robustness over all hyperplanes. Nothing here is trusted; evidence/bounds checks it.

entry.py leads to schedule.py, which runs the units of work in units.py. Those call upper/ for witnesses and
lower/ for proofs. results.py draws each target's interval from the evidence that passed.
"""
