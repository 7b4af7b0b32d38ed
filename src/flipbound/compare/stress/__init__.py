"""`stress`: attack the training rows, and compare learners."""
