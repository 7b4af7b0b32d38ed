"""Training through tampered rows: the estimators, their guarantees, and two other defences."""

NEIGHBOURS, THRESHOLD = 10, 0.7  # the defaults of `sanitize`, here so that --help does not wait for scikit-learn
