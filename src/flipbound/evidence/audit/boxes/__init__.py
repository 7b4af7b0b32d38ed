"""The box certificate for logistic regression under flips. See "Boxes" in docs/reference/audit-evidence.md.

A lemma shows that no k flips take any training row's score out of a box around its clean value. Within the boxes
the loss is close to quadratic, so a target moves by the flips' first-order influences plus a bounded remainder.
"""
