"""Compare learners: `stress` by how they hold up under attack, and `tradeoff` by what proven flips cost."""
