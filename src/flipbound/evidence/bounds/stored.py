"""The JSON form of a bundle. See docs/reference/evidence.md, "The files"."""

from __future__ import annotations

import base64
from typing import Any, Literal

import msgspec
import numpy as np

from flipbound.evidence.bounds.bundle import Bundle, LowerBound, OwnResult, Witness
from flipbound.evidence.bounds.proof import Blocks, Branch, ConflictProof, Packing, Step
from flipbound.evidence.bounds.shares import ShareBlock, ShareProof
from flipbound.evidence.records import Numbers, Table, Wholes, in_format, plain, read

HALF = np.dtype("<f2")


class StoredStep(msgspec.Struct):
    """It has the keys of one kind of step."""

    packing: list[int] | None = None
    weights: list[int] | None = None
    scale: int | None = None
    branch: int | None = None
    right: StoredStep | None = None
    wrong: StoredStep | None = None
    blocks: list[StoredStep] | None = None


class StoredShares(msgspec.Struct):
    bound: int
    rows: Wholes
    weights: Numbers
    balance: Numbers
    relations: Table
    directions: str  # half precision, in Base64


class StoredProof(msgspec.Struct):
    target: int | None
    bound: int
    kind: Literal["conflicts", "shares"] = "conflicts"
    conflicts: list[list[int]] | None = None
    step: StoredStep | None = None
    blocks: list[StoredShares] | None = None


class StoredWitness(msgspec.Struct):
    errors: int
    plane: Numbers


class StoredBundle(msgspec.Struct):
    targets: tuple[int, ...]
    complete: bool
    witnesses: list[StoredWitness]
    proofs: list[StoredProof]
    hints: tuple[float, ...] = ()
    own: tuple[OwnResult, ...] = ()


def read_bundle(data: Any) -> Bundle:
    """Build a bundle from parsed JSON. Raises VerificationError, with the place of the fault."""
    stored = read(data, StoredBundle)
    witnesses = tuple(Witness(witness.plane, witness.errors) for witness in stored.witnesses)
    with in_format():
        proofs = tuple(LowerBound(claim.target, claim.bound, _proof(claim)) for claim in stored.proofs)
    return Bundle(witnesses, proofs, stored.targets, stored.complete, stored.hints, stored.own)


def _proof(stored: StoredProof) -> ConflictProof | ShareProof:
    if stored.kind == "shares" and stored.blocks is not None:
        return ShareProof(tuple(map(_share_block, stored.blocks)))
    if stored.kind == "conflicts" and stored.conflicts is not None and stored.step:
        return ConflictProof(tuple(np.array(members, np.int64) for members in stored.conflicts), _step(stored.step))
    raise ValueError("a proof needs conflicts and step or, if its kind is shares, blocks")


def _share_block(block: StoredShares) -> ShareBlock:
    directions = np.frombuffer(base64.b64decode(block.directions, validate=True), HALF).reshape(len(block.rows), -1)
    return ShareBlock(block.rows, block.weights, block.balance, block.relations, directions, block.bound)


def _step(step: StoredStep) -> Step:
    if step.packing is not None and step.weights is not None and step.scale is not None:
        return Packing(np.array(step.packing, np.int64), np.array(step.weights, np.int64), step.scale)
    if step.branch is not None and step.right and step.wrong:
        return Branch(step.branch, _step(step.right), _step(step.wrong))
    if step.blocks is not None:
        return Blocks(tuple(map(_step, step.blocks)))
    raise ValueError("a step needs packing, weights and scale; or branch, right and wrong; or blocks")


def plain_bundle(bundle: Bundle) -> dict[str, Any]:
    """Turn a bundle into what `read_bundle` takes."""
    return {
        "targets": bundle.targets,
        "complete": bundle.complete,
        "hints": bundle.hints,
        "own": plain(bundle.own),
        "witnesses": [{"errors": each.errors, "plane": each.hyperplane.tolist()} for each in bundle.witnesses],
        "proofs": [{"target": each.target, "bound": each.bound, **_plain_proof(each.proof)} for each in bundle.proofs],
    }


def _plain_proof(proof: ConflictProof | ShareProof) -> dict[str, Any]:
    if isinstance(proof, ShareProof):
        return {"kind": "shares", "blocks": list(map(_plain_share_block, proof.blocks))}
    return {"conflicts": [members.tolist() for members in proof.conflicts], "step": _plain_step(proof.step)}


def _plain_share_block(block: ShareBlock) -> dict[str, Any]:
    numbers = {name: plain(getattr(block, name)) for name in ("bound", "rows", "weights", "balance", "relations")}
    return numbers | {"directions": base64.b64encode(block.directions.astype(HALF).tobytes()).decode()}


def _plain_step(step: Step) -> dict[str, Any]:
    if isinstance(step, Packing):
        return {"packing": step.conflicts.tolist(), "weights": step.weights.tolist(), "scale": step.scale}
    if isinstance(step, Branch):
        return {"branch": step.row, "right": _plain_step(step.right), "wrong": _plain_step(step.wrong)}
    return {"blocks": list(map(_plain_step, step.parts))}
