"""`audit`: bounds on the changes that tip one trained model. Nothing here is trusted; evidence/audit checks it."""
