"""Certificates for models of more than two classes. See "Many classes" in docs/reference/audit-evidence.md.

A class cannot be predicted while some other class, its *keeper*, has a higher score. So each certificate shows, for
every challenger, that one keeper stays ahead of it.
"""
