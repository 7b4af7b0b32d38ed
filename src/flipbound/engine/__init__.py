"""One target at a time: search and proof, of which only what the checker passed is handed on."""
