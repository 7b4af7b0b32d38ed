"""Training through tampered rows: the estimators, their guarantees, the attacks and two other defences."""
