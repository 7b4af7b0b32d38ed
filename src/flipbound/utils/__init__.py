"""Small tools that know nothing of flipbound's questions."""
