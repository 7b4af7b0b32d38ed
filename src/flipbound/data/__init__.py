"""Files, frames and arrays to an encoded problem, and back to the user's rows and labels."""
