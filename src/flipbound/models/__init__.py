"""The search for flips and proofs about one model. Nothing here is trusted."""
