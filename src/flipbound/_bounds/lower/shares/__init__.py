"""The prover of share certificates, which carry the lower bound past what conflicts can give on wide rows.

prover.py puts a certificate together, if prospect.py expects it to pay. balance.py gives the rows their first weights,
directions.py finds each row's share, and equalise.py changes the weights until the shares are even. relations.py finds
the columns that follow from others. See docs/reference/methods.md, "`bounds`: shares".
"""
