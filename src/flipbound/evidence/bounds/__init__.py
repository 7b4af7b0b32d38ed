"""The checker of `bounds`. It has no solver, and docs/reference/evidence.md is its specification.

| Section of docs/reference/evidence.md | File |
| --- | --- |
| What is proven; Numbers; Identical rows | problem.py |
| Upper bounds: witnesses | witness.py |
| Lower bounds: proofs | conflict.py for the conflicts, proof.py for the steps |
| Lower bounds: shares | shares.py; whitening.py for the residuals |
| The files | bundle.py |
| What `verify` does | bundle.py for its step 2, pooling.py for its step 3 |
"""
