"""The energy certificate, for any convex loss and any threat. See "Energy" in docs/reference/audit-evidence.md.

Moving a fit by Δ meets resistance from every row and from the penalty. The *energy* of Δ measures it, and the
changed rows must supply all of that energy. A lemma bounds what each row can supply, which caps the energy under k
changes. A certificate shows that the target's decision cannot change within that cap.
"""
