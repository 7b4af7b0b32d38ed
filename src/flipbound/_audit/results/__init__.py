"""What an audit gives back, and all of its wording."""
